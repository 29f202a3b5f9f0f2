/* Parallel HDF5 lays the file out. The data of all tensors then go in one collective MPI-IO call:
 * with a call per tensor, the ranks would write in turn, each waiting while another has its part.
 */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/draft.h"
#include "base/files.h"
#include "cluster/comm_mpi.h"
#include "cluster/watchdog.h"
#include "store/checkpoint_file.h"
#include "store/h5.h"

enum {
    METADATA_BYTES = 1 << 16, /* an upper bound for the file, and next for each tensor */
    TENSOR_METADATA_BYTES = 1 << 10,
    MOST_BYTES_A_CALL = 1 << 30,
};

struct gn_checkpoint_draft {
    char *path, *temporary;
    gn_checkpoint_tensor *tensors; /* the last is the JSON text */
    int count;
};

/* Bytes of this rank, and their place in the file. */
typedef struct {
    const char *bytes;
    int64_t offset, size;
} extent;

typedef struct {
    gn_comm *comm;
    gn_checkpoint_draft *draft;
    gn_checkpoint_part *parts; /* one for each of the draft's tensors */
    char *text;
    int64_t data_bytes, metadata_bytes;
} writer;

static void free_draft(gn_checkpoint_draft *draft)
{
    free(draft->path);
    free(draft->temporary);
    free(draft->tensors);
    free(draft);
}

/* Rank 0 holds the JSON text, padded with blanks to whole words. */
static gn_checkpoint_part text_part(writer *w, const json_t *run)
{
    int64_t words = 0;
    if (w->comm->rank == 0) {
        char *text = json_dumps(run, JSON_COMPACT);
        GN_ASSERT(text);
        words = gn_ceil_div((int64_t)strlen(text), 4);
        w->text = gn_format("%-*s", (int)words * 4, text);
        free(text);
    }
    int64_t mine = words;
    gn_comm_broadcast(w->comm, &words, sizeof words, 0);
    return (gn_checkpoint_part){GN_CHECKPOINT_RUN, {1, {words}}, 0, mine, (const void *)w->text};
}

/* A rank that holds nothing of a tensor has no values. */
static const float *strip_of(const gn_checkpoint_part *part, int64_t k)
{
    return part->values ? part->values + k * part->spacing : NULL;
}

/* Lists the tensors, and adds up their checksums over the ranks. */
static void describe(writer *w)
{
    int count = w->draft->count;
    int64_t *sums = GN_NEW(int64_t, 2 * count), *held = sums + count;
#pragma omp parallel for schedule(dynamic)
    for (int i = 0; i < count; i++) {
        const gn_checkpoint_part *part = &w->parts[i];
        uint64_t sum = 0;
        for (int64_t k = 0; k <= part->repeats; k++)
            sum += gn_checksum_words(strip_of(part, k), part->begin + k * part->stride,
                                     part->end + k * part->stride);
        sums[i] = (int64_t)sum;
        held[i] = (part->repeats + 1) * (part->end - part->begin);
    }
    gn_comm_reduce_ints(w->comm, sums, 2 * count, GN_COMM_SUM);
    for (int i = 0; i < count; i++) {
        const gn_checkpoint_part *part = &w->parts[i];
        GN_ASSERT(strlen(part->name) < sizeof(gn_text) && held[i] == gn_dims_count(part->shape));
        w->draft->tensors[i] = (gn_checkpoint_tensor){gn_textf("%s", part->name), part->shape,
                                                      held[i], .checksum = (uint64_t)sums[i]};
        w->data_bytes += held[i] * 4;
    }
    w->metadata_bytes = METADATA_BYTES + (int64_t)count * TENSOR_METADATA_BYTES;
    free(sums);
}

/* Where the file system cannot reserve, its count of free blocks has to do. */
static bool allocate(int fd, int64_t bytes)
{
    struct statvfs disk;
    if (fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, bytes) == 0)
        return true;
    if (errno == ENOSPC || errno == EDQUOT || errno == EFBIG) /* others mean "cannot tell" */
        return false;
    bool fits = fstatvfs(fd, &disk) != 0 || disk.f_blocks == 0 ||
                disk.f_bavail >= (uint64_t)bytes / disk.f_frsize;
    errno = ENOSPC;
    return fits;
}

/* Collective. On a full disk MPI-IO loses data or hangs, and HDF5 cannot close the file. */
static bool reserve(writer *w, int64_t bytes, gn_error *err)
{
    if (w->comm->rank == 0) {
        int fd = open(w->draft->temporary, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
        if (fd < 0 || !allocate(fd, bytes))
            gn_fail(err, "cannot write %s (%s): %s.", w->draft->path,
                    gn_bytes_text(w->data_bytes).s, strerror(errno));
        if (fd >= 0)
            close(fd);
    }
    return gn_comm_agree(w->comm, err);
}

/* Sets the tensor's offset. */
static bool place_tensor(hid_t file, gn_checkpoint_tensor *tensor)
{
    bool is_text = strcmp(tensor->name.s, GN_CHECKPOINT_RUN) == 0;
    hid_t type = is_text ? gn_h5_text_type((size_t)tensor->count * 4) : H5Tcopy(H5T_IEEE_F32LE);
    hid_t array =
        gn_h5_new_array(file, tensor->name.s, type, is_text ? (gn_dims){0} : tensor->shape, NULL);
    bool placed =
        gn_h5_put_numbers(array, GN_CHECKPOINT_SUM, H5T_NATIVE_UINT64, 1, &tensor->checksum);
    tensor->offset = (int64_t)H5Dget_offset(array);
    H5Dclose(array);
    H5Tclose(type);
    return placed;
}

/* Strings have a fixed length here: HDF5 keeps the others in a heap without checksums. */
static bool lay_out(hid_t file, gn_checkpoint_draft *draft)
{
    const int version = GN_CHECKPOINT_VERSION;
    hid_t format = gn_h5_text_type(strlen(GN_CHECKPOINT_FORMAT));
    bool placed = gn_h5_put_numbers(file, "format", format, 1, GN_CHECKPOINT_FORMAT) &&
                  gn_h5_put_numbers(file, "version", H5T_NATIVE_INT, 1, &version);
    H5Tclose(format);
    for (int i = 0; placed && i < draft->count; i++)
        placed = place_tensor(file, &draft->tensors[i]);
    return placed;
}

static int by_offset(const void *a, const void *b)
{
    int64_t first = ((const extent *)a)->offset, second = ((const extent *)b)->offset;
    return (first > second) - (first < second);
}

/* Collective. Writes whatever of the sorted `extents` lies in the file's bytes [from, to). */
static bool write_window(MPI_File file, const extent *extents, int count, int64_t from, int64_t to)
{
    int *sizes = GN_NEW(int, count), used = 0;
    MPI_Aint *addresses = GN_NEW(MPI_Aint, count), *offsets = GN_NEW(MPI_Aint, count);
    for (const extent *e = extents; e < extents + count; e++) {
        int64_t begin = GN_MAX(e->offset, from), end = GN_MIN(e->offset + e->size, to);
        if (begin >= end)
            continue;
        MPI_Get_address(e->bytes + (begin - e->offset), &addresses[used]);
        offsets[used] = begin;
        sizes[used++] = (int)(end - begin);
    }
    MPI_Datatype in_memory = MPI_DATATYPE_NULL, in_file = MPI_DATATYPE_NULL;
    MPI_Type_create_hindexed(used, sizes, addresses, MPI_BYTE, &in_memory);
    MPI_Type_create_hindexed(used, sizes, offsets, MPI_BYTE, &in_file);
    MPI_Type_commit(&in_memory);
    MPI_Type_commit(&in_file);
    int failed =
        MPI_File_set_view(file, 0, MPI_BYTE, used ? in_file : MPI_BYTE, "native", MPI_INFO_NULL);
    failed |= MPI_File_write_at_all(file, 0, MPI_BOTTOM, used > 0, used ? in_memory : MPI_BYTE,
                                    MPI_STATUS_IGNORE);
    failed |= MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
    MPI_Type_free(&in_file);
    MPI_Type_free(&in_memory);
    free(offsets);
    free(addresses);
    free(sizes);
    return !failed;
}

/* Points at an MPI_File if there are several ranks, and else at a descriptor. */
static void *driver_handle(hid_t file)
{
    void *handle = NULL;
    GN_ASSERT(H5Fget_vfd_handle(file, H5P_DEFAULT, &handle) >= 0);
    return handle;
}

static bool write_data(const writer *w, hid_t file)
{
    int count = 0;
    for (int i = 0; i < w->draft->count; i++)
        count += (int)w->parts[i].repeats + 1;
    extent *extents = GN_NEW(extent, count), *next = extents;
    for (int i = 0; i < w->draft->count; i++) {
        const gn_checkpoint_part *part = &w->parts[i];
        for (int64_t k = 0; k <= part->repeats; k++)
            *next++ = (extent){.bytes = (const char *)strip_of(part, k),
                               .offset = w->draft->tensors[i].offset +
                                         (part->begin + k * part->stride) * 4,
                               .size = (part->end - part->begin) * 4};
    }
    qsort(extents, (size_t)count, sizeof *extents, by_offset);

    void *handle = driver_handle(file);
    bool written = true;
    if (w->comm->size > 1) {
        for (int64_t from = 0; from < w->data_bytes + w->metadata_bytes; from += MOST_BYTES_A_CALL)
            written &=
                write_window(*(MPI_File *)handle, extents, count, from, from + MOST_BYTES_A_CALL);
    } else {
        for (const extent *e = extents; written && e < extents + count; e++)
            written = gn_write_at(*(int *)handle, e->bytes, (size_t)e->size, e->offset);
    }
    free(extents);
    return written;
}

/* Collective. */
static bool all_did(writer *w, bool done, gn_error *err)
{
    if (!done)
        gn_fail(err, "cannot write %s (%s): the file system reports an error, or is full.",
                w->draft->path, gn_bytes_text(w->data_bytes).s);
    return gn_comm_agree(w->comm, err);
}

/* Lets the metadata of a lost draft go to memory, so that closing it needs no room on the disk. */
static void divert(int fd)
{
    int sink = memfd_create("draft", MFD_CLOEXEC);
    if (sink < 0)
        return;
    dup3(sink, fd, O_CLOEXEC);
    close(sink);
}

/* The first reservation lets HDF5 close the file whatever follows. It survives the file's creation
 * through MPI-IO, but a lone process truncates the file and gives it back. */
static bool write_file(writer *w, gn_error *err)
{
    if (!reserve(w, w->metadata_bytes, err))
        return false;
    hid_t file = gn_h5_create(w->comm, w->draft->temporary);
    bool written = all_did(w, file >= 0 && lay_out(file, w->draft), err) &&
                   reserve(w, w->metadata_bytes + w->data_bytes, err) &&
                   all_did(w, write_data(w, file), err);
    if (file >= 0 && !written && w->comm->size == 1)
        divert(*(int *)driver_handle(file));
    if (file >= 0 && H5Fclose(file) < 0) /* HDF5 is then beyond repair, and crashes later */
        gn_die("cannot finish %s: the disk filled up or failed while it was written. The earlier "
               "checkpoints are sound; make room and run the same command again.",
               w->draft->path);
    gn_comm_barrier(w->comm); /* every rank has closed it */
    return written;
}

bool gn_checkpoint_write(gn_comm *comm, const char *path, gn_checkpoint_state state,
                         gn_checkpoint_draft **draft, gn_error *err)
{
    writer w = {comm, GN_NEW(gn_checkpoint_draft, 1), GN_NEW(gn_checkpoint_part, state.count + 1)};
    *w.draft =
        (gn_checkpoint_draft){gn_strdup(path), gn_draft_name(path),
                              GN_NEW(gn_checkpoint_tensor, state.count + 1), state.count + 1};
    gn_comm_broadcast(comm, w.draft->temporary, strlen(w.draft->temporary), 0);
    for (int i = 0; i < state.count; i++)
        w.parts[i] = state.parts[i];
    w.parts[state.count] = text_part(&w, state.run);
    describe(&w);

    gn_watchdog_wait_begin();
    bool written = write_file(&w, err);
    gn_watchdog_wait_end();

    if (!written && comm->rank == 0)
        unlink(w.draft->temporary);
    *draft = written && comm->rank == 0 ? w.draft : NULL;
    if (!*draft)
        free_draft(w.draft);
    free(w.parts);
    free(w.text);
    return written;
}

/* Dropping the cached pages makes the check read what the disk has. Reading also draws the other
 * nodes' writes out of their caches, ahead of the last sync. */
static bool read_back(const gn_checkpoint_draft *draft, gn_error *err)
{
    int fd = open(draft->temporary, O_RDONLY | O_CLOEXEC);
    bool sound = (fd >= 0 && (fdatasync(fd) == 0 || errno == EINVAL)) ||
                 gn_fail(err, "%s.", strerror(errno));
    if (sound)
        posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    for (int i = 0; sound && i < draft->count; i++)
        sound = gn_checkpoint_check_tensor(fd, &draft->tensors[i], err) == GN_TENSOR_SOUND;
    if (fd >= 0)
        close(fd);
    return sound || gn_error_prefix(err, "%s did not reach the disk whole", draft->path);
}

bool gn_checkpoint_commit(gn_checkpoint_draft *draft, gn_error *err)
{
    bool committed = read_back(draft, err) && gn_commit_file(draft->temporary, draft->path, err);
    if (!committed)
        unlink(draft->temporary);
    free_draft(draft);
    return committed;
}

bool gn_checkpoint_save(gn_comm *comm, const char *path, gn_checkpoint_state state, gn_error *err)
{
    gn_checkpoint_draft *draft = NULL;
    if (gn_checkpoint_write(comm, path, state, &draft, err) && draft)
        gn_checkpoint_commit(draft, err);
    return gn_comm_agree(comm, err);
}
