#include "infer/latents.h"

#include <archive.h>
#include <archive_entry.h>
#include <string.h>

#include "base/files.h"
#include "image/npy.h"
#include "weights/safetensors.h"

enum { LARGEST_ARRAY = 1 << 30 };

static bool add_npy(gn_tensors *arrays, const char *name, const void *bytes, size_t size,
                    gn_error *err)
{
    gn_npy array;
    if (!gn_npy_parse(bytes, size, (int64_t)size, &array, err))
        return false;
    float *values = gn_tensors_add(arrays, name, GN_STORED_F32, array.shape, NULL);
    for (int64_t i = 0, count = gn_dims_count(array.shape); i < count; i++)
        values[i] = (float)gn_npy_at(&array, bytes, i);
    return true;
}

/* Members that are no arrays of numbers, such as a note, are passed over. */
static bool add_npz(gn_tensors *arrays, const void *bytes, size_t size, gn_error *err)
{
    struct archive *zip = archive_read_new();
    struct archive_entry *entry = NULL;
    archive_read_support_format_zip_seekable(zip);
    int status = archive_read_open_memory(zip, bytes, size);
    while (status == ARCHIVE_OK && (status = archive_read_next_header(zip, &entry)) == ARCHIVE_OK) {
        const char *name = archive_entry_pathname(entry);
        int64_t length = archive_entry_size(entry);
        if (!name || !gn_ends_with(name, ".npy") || length <= 0 || length > LARGEST_ARRAY)
            continue;
        char *member = gn_alloc((size_t)length, 1);
        if (archive_read_data(zip, member, (size_t)length) != length)
            status = ARCHIVE_FATAL;
        else
            add_npy(arrays, gn_textf("%.*s", (int)strlen(name) - 4, name).s, member, (size_t)length,
                    &(gn_error){0});
        free(member);
    }
    archive_read_free(zip);
    return status == ARCHIVE_EOF || gn_fail(err, "it is cut short or damaged.");
}

static bool read_arrays(const char *path, gn_tensors *arrays, gn_error *err)
{
    size_t size = 0;
    char *bytes = gn_read_file(path, &size, err);
    if (!bytes)
        return false;
    bool read = gn_starts_with(bytes, GN_NPY_MAGIC) ? add_npy(arrays, "w", bytes, size, err)
                : gn_starts_with(bytes, "PK\3\4")   ? add_npz(arrays, bytes, size, err)
                                                  : gn_safetensors_parse(bytes, size, arrays, err);
    free(bytes);
    return read ||
           gn_error_prefix(err, "%s is no .npy, .npz or .safetensors file of latents", path);
}

/* A lone array counts under any name but z, which has not been through the mapping network. */
static gn_host_tensor *find_w(const gn_tensors *arrays, const gn_uses *uses)
{
    static const char *const names[] = {"w", "ws", "dlatents", "latents", "latent"};
    for (size_t i = 0; i < GN_COUNT(names); i++)
        if (gn_tensors_find(arrays, names[i]))
            return gn_tensors_find(arrays, names[i]);
    bool lone = arrays->list.count == 1 && (uses->ws == 1 || !gn_tensors_find(arrays, "z"));
    return lone ? arrays->list.at : NULL;
}

/* How many rows of the array make one latent, or 0. */
static int64_t rows_of(gn_dims shape, const gn_uses *uses)
{
    if (shape.rank < 1 || shape.rank > 3 || shape.dim[shape.rank - 1] != uses->w_dim ||
        gn_dims_count(shape) == 0)
        return 0;
    int64_t rows = shape.rank > 1 ? shape.dim[shape.rank - 2] : 1;
    return rows == uses->ws ? rows : rows == 1 || shape.rank == 2;
}

static bool append(gn_latents *latents, gn_host_tensor *w, int64_t rows, const gn_uses *uses)
{
    const float *values = gn_host_tensor_floats(w);
    int64_t count = gn_dims_count(w->shape) / (rows * uses->w_dim),
            each = (int64_t)uses->ws * uses->w_dim;
    latents->ws = gn_realloc(latents->ws, latents->count + count, each * sizeof(float));
    float *to = latents->ws + latents->count * each;
    latents->count += count;
    bool finite = true;
    for (int64_t i = 0; i < count * each; i++) {
        to[i] = values[rows == 1 ? i / each * uses->w_dim + i % uses->w_dim : i];
        finite &= isfinite(to[i]) != 0;
    }
    return finite;
}

bool gn_latents_read(gn_latents *latents, const char *path, const gn_uses *uses, gn_error *err)
{
    gn_tensors arrays = {0};
    if (read_arrays(path, &arrays, err)) {
        gn_host_tensor *w = find_w(&arrays, uses);
        int64_t rows = w ? rows_of(w->shape, uses) : 0;
        if (rows == 0)
            gn_fail(err,
                    "%s holds no latent of this network, which is an array w of [N, %d, %d]%s%s. "
                    "`ganglion project` and `generate --save-w` make one.",
                    path, uses->ws, uses->w_dim, w ? "; it has " : "",
                    w ? gn_dims_text(w->shape).s : "");
        else if (!append(latents, w, rows, uses))
            gn_fail(err, "the latent in %s holds NaN or infinity. Make it again.", path);
    }
    gn_tensors_free(&arrays);
    return !gn_failed(err);
}
