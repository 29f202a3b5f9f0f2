/* pack_arrays.c: each rank copies one range of the items, so a chunk is expanded about once. */
#include "base/log.h"
#include "cluster/stop.h"
#include "data-tools/packing.h"
#include "store/dataset_writer.h"

static void *copy_labels(const gn_dataset *data, int64_t count)
{
    const gn_dataset_info *info = gn_dataset_about(data);
    int64_t each = info->label_vectors ? info->label_width : 1;
    void *labels = gn_alloc((size_t)(count * each), sizeof(float));
    for (int64_t i = 0; info->label_width > 0 && i < count; i++) {
        if (info->label_vectors)
            gn_dataset_label(data, i, (float *)labels + i * each);
        else
            ((int32_t *)labels)[i] = gn_dataset_class(data, i);
    }
    return labels;
}

static void copy_items(const gn_dataset *data, const gn_comm *comm, int d, int64_t count,
                       const gn_pack_spec *spec, gn_dataset_writer *writer, gn_error *err)
{
    int64_t first = count * comm->rank / comm->size, end = count * (comm->rank + 1) / comm->size;
    gn_image shape = gn_dataset_shape(data, d, 0);
    void *pixels = shape.pixels = gn_alloc(gn_image_bytes(&shape), 1);
    float black = (float)gn_dataset_about(data)->domain[d].values.range.black;
    for (int64_t i = first; i < end && !gn_failed(err) && gn_stop_check("packing", err); i++) {
        if (!gn_dataset_read(data, d, i, pixels, err))
            break;
        if (spec->has_no_data)
            gn_image_fill_missing(&shape, &spec->no_data, black);
        gn_dataset_put(writer, d, i, pixels, err);
        gn_progress((double)(i - first) / (double)(end - first), "copying");
    }
    gn_progress_end();
    free(pixels);
}

static bool copy(const gn_dataset *data, gn_comm *comm, const gn_pack_spec *spec, gn_origin origin,
                 gn_error *err)
{
    gn_dataset_plan plan = {*gn_dataset_about(data)};
    plan.info.origin = origin;
    for (int d = 0; spec->max_images && d < plan.info.domains; d++)
        plan.info.domain[d].count = GN_MIN(plan.info.domain[d].count, spec->max_images);
    void *labels = copy_labels(data, plan.info.domain[0].count);
    const char **names = GN_NEW(const char *, plan.info.label_width);
    for (int k = 0; !plan.info.label_vectors && k < plan.info.label_width; k++)
        names[k] = gn_dataset_class_name(data, k);
    plan.labels = labels;
    plan.class_names = names;

    gn_dataset_writer *writer = gn_dataset_create(comm, spec->out, &plan, err);
    for (int d = 0; writer && d < plan.info.domains; d++)
        copy_items(data, comm, d, plan.info.domain[d].count, spec, writer, err);
    bool copied = writer && gn_dataset_finish(writer, err);
    free((void *)names);
    free(labels);
    return copied;
}

bool gn_pack_arrays(gn_comm *comm, const gn_pack_spec *spec, gn_origin origin, gn_error *err)
{
    gn_gaps gaps = {&spec->no_data};
    gn_dataset *data =
        gn_dataset_open_with_gaps(comm, spec->source, spec->has_no_data ? &gaps : NULL, err);
    if (!data)
        return false;
    gn_pack_apply(spec, data);
    if (gn_dataset_about(data)->encoded || spec->width || spec->domain[0].channels ||
        spec->domain[0].depth || spec->folder_labels || spec->layout || spec->split ||
        spec->encoded || spec->skip_bad || *spec->axes.s)
        gn_fail_usage(
            err,
            "%s is an HDF5 file. `pack` only copies such arrays as they are, and "
            "takes no flags but --max-images, --range, --no-data and --label-maps. Pack from the "
            "images themselves.",
            spec->source);
    else if (copy(data, comm, spec, origin, err) && gaps.count > 0)
        gn_warn("%s missing values (NaN, or the no-data value %g) in %s are left out of the range "
                "and stored as its black.",
                gn_count_text(gaps.count).s, (double)spec->no_data, spec->source);
    gn_dataset_close(data);
    return !gn_failed(err);
}
