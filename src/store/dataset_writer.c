#include "store/dataset_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/draft.h"
#include "base/files.h"
#include "store/dataset_file.h"

struct gn_dataset_writer {
    gn_comm *comm;
    const gn_dataset_plan *plan;
    char *path, *draft;
    int fd;
    int claim; /* on rank 0, keeps other writers from taking the draft for abandoned */
    struct {
        int64_t items, checksums;
    } place[2];            /* in the file */
    int64_t *checksums[2]; /* 0 for the items of other ranks */
};

static bool borrows_bytes(const gn_dataset_plan *plan, int d)
{
    return plan->info.encoded && !plan->domain[d].offsets;
}

static int64_t offset_of(const gn_dataset_plan *plan, int d, int64_t item)
{
    const gn_domain_info *domain = &plan->info.domain[d];
    if (plan->info.encoded)
        return borrows_bytes(plan, d) ? 0 : plan->domain[d].offsets[item];
    return item * domain->width * domain->height * domain->channels * (domain->values.depth / 8);
}

static bool fail_to_write(const gn_dataset_writer *w, gn_error *err)
{
    int64_t bytes = 0;
    for (int d = 0; d < w->plan->info.domains; d++)
        bytes += offset_of(w->plan, d, w->plan->info.domain[d].count);
    return gn_fail(err, "cannot write %s (%s): %s.", w->path, gn_bytes_text(bytes).s,
                   strerror(errno ? errno : EIO));
}

/* Closes `array`, and notes where its bytes will lie. */
static bool locate(hid_t array, int64_t *offset)
{
    *offset = (int64_t)H5Dget_offset(array);
    return H5Dclose(array) >= 0 && *offset > 0;
}

static bool put_switch(hid_t object, const char *name, bool on)
{
    return !on || gn_h5_put_numbers(object, name, H5T_NATIVE_INT, 1, &(int){1});
}

/* Ordinary pictures need none of these attributes. */
static bool put_values(hid_t object, const gn_domain_info *domain)
{
    const gn_values *values = &domain->values;
    return ((values->depth == 8 && gn_values_span_type(values)) ||
            gn_h5_put_numbers(object, "range", H5T_NATIVE_DOUBLE, 2, &values->range)) &&
           (domain->spread.least == domain->spread.most ||
            gn_h5_put_numbers(object, "spread", H5T_NATIVE_DOUBLE, 4, &domain->spread)) &&
           (domain->cut_from.black == domain->cut_from.white ||
            gn_h5_put_numbers(object, "from", H5T_NATIVE_DOUBLE, 2, &domain->cut_from)) &&
           (!values->integer || gn_h5_put_text(object, "type", gn_values_type_name(values))) &&
           put_switch(object, "range_measured", domain->range_measured) &&
           put_switch(object, "bands", values->bands) &&
           put_switch(object, "label_map", values->label_map);
}

static bool lay_out_raw(gn_dataset_writer *w, int d, hid_t group)
{
    const gn_domain_info *domain = &w->plan->info.domain[d];
    gn_dims shape = {4, {domain->count, domain->height, domain->width, domain->channels}};
    hid_t array =
        gn_h5_new_array(group, "images", gn_element_type(domain->values.depth), shape, NULL);
    bool made = put_values(array, domain);
    return locate(array, &w->place[d].items) && made;
}

static bool lay_out_encoded(gn_dataset_writer *w, int d, hid_t group)
{
    const gn_domain_plan *domain = &w->plan->domain[d];
    const int64_t *offsets = w->plan->domain[borrows_bytes(w->plan, d) ? 0 : d].offsets;
    const gn_fit *fit = &domain->fit;
    int64_t count = w->plan->info.domain[d].count;
    hid_t number = H5T_NATIVE_INT;
    bool made =
        gn_h5_put_array(group, "offsets", H5T_NATIVE_INT64, (gn_dims){1, {count + 1}}, offsets) &&
        gn_h5_put_array(group, "sizes", H5T_NATIVE_INT32, (gn_dims){2, {count, 2}},
                        domain->sizes) &&
        gn_h5_put_numbers(group, "part", number, 1, &(int){(int)fit->part}) &&
        gn_h5_put_numbers(group, "transform", number, 1, &(int){(int)fit->transform}) &&
        gn_h5_put_numbers(group, "size", number, 2, (int[]){fit->height, fit->width}) &&
        gn_h5_put_numbers(group, "channels", number, 1, &fit->channels) &&
        gn_h5_put_numbers(group, "depth", number, 1, &fit->depth) &&
        (!fit->has_no_data ||
         gn_h5_put_numbers(group, "no_data", H5T_NATIVE_FLOAT, 1, &fit->no_data)) &&
        (fit->fill == 0 || gn_h5_put_numbers(group, "fill", H5T_NATIVE_FLOAT, 1, &fit->fill)) &&
        put_values(group, &w->plan->info.domain[d]);
    if (borrows_bytes(w->plan, d))
        return made &&
               H5Lcreate_hard(group, "/A/encoded", group, "encoded", H5P_DEFAULT, H5P_DEFAULT) >= 0;
    gn_dims shape = {1, {offsets[count]}};
    return made && locate(gn_h5_new_array(group, "encoded", H5T_NATIVE_UINT8, shape, NULL),
                          &w->place[d].items);
}

static bool lay_out_domain(gn_dataset_writer *w, int d, hid_t file)
{
    const gn_dataset_info *info = &w->plan->info;
    const char *name = gn_domain_group(info->domains, d), **names = w->plan->domain[d].names;
    gn_dims list = {1, {info->domain[d].count}};
    hid_t group =
        info->domains == 1 ? H5Gopen2(file, name, H5P_DEFAULT) : gn_h5_new_group(file, name);
    bool made = (!names || gn_h5_put_strings(group, "names", names, list.dim[0])) &&
                locate(gn_h5_new_array(group, "checksums", H5T_NATIVE_UINT64, list, NULL),
                       &w->place[d].checksums) &&
                (info->encoded ? lay_out_encoded : lay_out_raw)(w, d, group);
    H5Gclose(group);
    return made;
}

static bool put_labels(const gn_dataset_plan *plan, hid_t file)
{
    const gn_dataset_info *info = &plan->info;
    int64_t count = info->domain[0].count, width = info->label_width;
    if (info->label_vectors)
        return gn_h5_put_array(file, "labels", H5T_NATIVE_FLOAT, (gn_dims){2, {count, width}},
                               plan->labels);
    return gn_h5_put_array(file, "labels", H5T_NATIVE_INT32, (gn_dims){1, {count}}, plan->labels) &&
           gn_h5_put_strings(file, "classes", plan->class_names, width);
}

static bool lay_out(gn_dataset_writer *w)
{
    const gn_dataset_info *info = &w->plan->info;
    errno = 0;
    hid_t file = gn_h5_create(NULL, w->draft);
    bool made = file >= 0 && gn_h5_put_text(file, "format", GN_DATASET_FORMAT) &&
                gn_h5_put_numbers(file, "version", H5T_NATIVE_INT, 1, &(int){GN_DATASET_VERSION}) &&
                (!info->origin.files ||
                 gn_h5_put_numbers(file, "origin", H5T_NATIVE_UINT64, 2, &info->origin)) &&
                (info->domains == 1 ||
                 gn_h5_put_numbers(file, "paired", H5T_NATIVE_INT, 1, &(int){info->paired})) &&
                put_switch(file, "side_by_side", info->side_by_side) &&
                put_switch(file, "held_out", info->held_out) &&
                (info->label_width == 0 || put_labels(w->plan, file));
    for (int d = 0; made && d < info->domains; d++)
        made = lay_out_domain(w, d, file);
    return file >= 0 && H5Fclose(file) >= 0 && made;
}

static bool open_draft(gn_dataset_writer *w)
{
    w->fd = open(w->draft, O_WRONLY | O_CLOEXEC);
    return w->fd >= 0;
}

static bool reserve(const gn_dataset_writer *w)
{
    return fallocate(w->fd, 0, 0, lseek(w->fd, 0, SEEK_END)) == 0 ||
           (errno != ENOSPC && errno != EDQUOT && errno != EFBIG);
}

static char current_draft[PATH_MAX];

void gn_dataset_remove_draft(void)
{
    unlink(current_draft);
}

/* Collective. Rank 0 chooses the name, and makes the file. */
static void create_draft(gn_dataset_writer *w, gn_error *err)
{
    if (w->comm->rank > 0)
        w->draft = gn_draft_name(w->path);
    else if ((w->claim = gn_draft_create(w->path, &w->draft)) < 0)
        fail_to_write(w, err);
    gn_comm_broadcast(w->comm, w->draft, strlen(w->draft), 0);
    snprintf(current_draft, sizeof current_draft, "%s", w->draft);
}

gn_dataset_writer *gn_dataset_create(gn_comm *comm, const char *path, const gn_dataset_plan *plan,
                                     gn_error *err)
{
    gn_dataset_writer *w = GN_NEW(gn_dataset_writer, 1);
    *w = (gn_dataset_writer){comm, plan, .path = gn_strdup(path), .fd = -1, .claim = -1};
    create_draft(w, err);
    for (int d = 0; d < plan->info.domains; d++)
        w->checksums[d] = GN_NEW(int64_t, plan->info.domain[d].count);
    if (w->claim >= 0 && !(lay_out(w) && open_draft(w) && reserve(w)))
        fail_to_write(w, err);
    if (gn_comm_agree(comm, err)) {
        gn_comm_broadcast(comm, w->place, sizeof w->place, 0);
        if (comm->rank > 0 && !open_draft(w))
            gn_fail(err, "rank %d cannot open %s: %s. Pack to a folder that all nodes share.",
                    comm->rank, w->draft, strerror(errno));
    }
    if (gn_comm_agree(comm, err))
        return w;
    gn_dataset_finish(w, err);
    return NULL;
}

bool gn_dataset_put(gn_dataset_writer *w, int domain, int64_t item, const void *bytes,
                    gn_error *err)
{
    int64_t offset = offset_of(w->plan, domain, item);
    size_t size = (size_t)(offset_of(w->plan, domain, item + 1) - offset);
    w->checksums[domain][item] = (int64_t)gn_item_checksum(bytes, size);
    return gn_write_at(w->fd, bytes, size, w->place[domain].items + offset) ||
           fail_to_write(w, err);
}

/* Collective. */
static bool put_checksums(gn_dataset_writer *w)
{
    bool put = true;
    for (int d = 0; d < w->plan->info.domains; d++) {
        int64_t count = w->plan->info.domain[d].count;
        gn_comm_reduce_ints(w->comm, w->checksums[d], (int)count, GN_COMM_SUM);
        if (w->comm->rank == 0)
            put &= gn_write_at(w->fd, w->checksums[borrows_bytes(w->plan, d) ? 0 : d],
                               (size_t)count * sizeof(int64_t), w->place[d].checksums);
    }
    return put;
}

bool gn_dataset_finish(gn_dataset_writer *w, gn_error *err)
{
    gn_comm *comm = w->comm;
    if (gn_comm_agree(comm, err) && !(put_checksums(w) && (fsync(w->fd) == 0 || errno == EINVAL)))
        fail_to_write(w, err);
    if (w->fd >= 0 && close(w->fd) != 0)
        fail_to_write(w, err);
    if (gn_comm_agree(comm, err) && comm->rank == 0)
        gn_commit_file(w->draft, w->path, err);
    if (gn_failed(err) && comm->rank == 0)
        unlink(w->draft);
    if (w->claim >= 0)
        close(w->claim);
    free(w->checksums[0]);
    free(w->checksums[1]);
    free(w->draft);
    free(w->path);
    free(w);
    return gn_comm_agree(comm, err);
}
