/* pack_pictures.c: catalogue, survey, lay the file out, then decode and write on every core. */
#include "base/log.h"
#include "data-tools/labels.h"
#include "data-tools/packing.h"
#include "store/dataset_writer.h"

enum { LARGE_PIXELS = 512 * 512 };

typedef struct {
    gn_source *source;
    const gn_pack_spec *spec;
    gn_catalogue catalogue;
    gn_dataset_plan plan;
    gn_dataset_writer *writer;
} packer;

static bool side_by_side(const packer *p)
{
    return p->catalogue.layout == GN_LAYOUT_SIDE_BY_SIDE;
}

static const gn_items *items_of(const packer *p, int d)
{
    return &p->catalogue.lists[side_by_side(p) ? 0 : d];
}

static gn_box fitted_size(const gn_fit *fit, const gn_image *header)
{
    return fit->width ? (gn_box){0, 0, fit->width, fit->height}
                      : gn_fit_part_box(fit->part, header->width, header->height);
}

static void plan_domain(packer *p, int d)
{
    const gn_pack_spec *spec = p->spec;
    const gn_items *items = items_of(p, d);
    gn_domain_plan *plan = &p->plan.domain[d];
    bool colour = false;
    GN_EACH (item, *items)
        colour |= item->entry->header.channels >= 3;
    gn_fit_part part = !side_by_side(p) ? GN_WHOLE : d == 0 ? GN_LEFT_HALF : GN_RIGHT_HALF;
    int channels = spec->channels ? spec->channels : colour ? 3 : 1;
    plan->fit = (gn_fit){
        part, spec->width, spec->height, spec->transform, channels, spec->depth ? spec->depth : 8};
    plan->names = GN_NEW(const char *, items->count);
    plan->sizes = GN_NEW(int32_t, 2 * (int64_t)items->count);
    plan->offsets = part == GN_RIGHT_HALF ? NULL : GN_NEW(int64_t, items->count + 1);
    for (int64_t i = 0; i < items->count; i++) {
        const gn_entry *entry = items->at[i].entry;
        gn_box size = fitted_size(&plan->fit, &entry->header);
        plan->names[i] = items->at[i].name;
        plan->sizes[2 * i] = size.height;
        plan->sizes[2 * i + 1] = size.width;
        if (plan->offsets)
            plan->offsets[i + 1] = plan->offsets[i] + entry->size;
    }
    p->plan.info.domain[d] = (gn_domain_info){items->count, plan->sizes[1], plan->sizes[0],
                                              channels, gn_plain_values(plan->fit.depth)};
}

/* The first picture that would come out in another size than the very first, or NULL. */
static const gn_entry *odd_one_out(const packer *p)
{
    const gn_domain_info *first = &p->plan.info.domain[0];
    for (int d = 0; d < p->plan.info.domains; d++) {
        GN_EACH (item, *items_of(p, d)) {
            gn_box size = fitted_size(&p->plan.domain[d].fit, &item->entry->header);
            if (size.width != first->width || size.height != first->height)
                return item->entry;
        }
    }
    return NULL;
}

static bool make_plan(packer *p, gn_error *err)
{
    gn_dataset_info *info = &p->plan.info;
    info->domains = p->catalogue.layout == GN_LAYOUT_SINGLE ? 1 : 2;
    info->paired = info->domains == 2 && p->catalogue.layout != GN_LAYOUT_UNPAIRED;
    for (int d = 0; d < info->domains; d++)
        plan_domain(p, d);

    const gn_entry *first = items_of(p, 0)->at[0].entry, *odd = odd_one_out(p);
    bool large = info->domain[0].width * info->domain[0].height > LARGE_PIXELS;
    info->encoded = p->spec->encoded || (p->spec->encode_if_large && (odd || large));
    if (odd && !info->encoded)
        return gn_fail(err,
                       "the images of %s differ in size: %s is %dx%d, and %s is %dx%d. Choose "
                       "one size for all, such as --resolution=256.",
                       p->source->path, first->name, first->header.width, first->header.height,
                       odd->name, odd->header.width, odd->header.height);
    return true;
}

static void store(void *context, const gn_errand *errand, const void *bytes, size_t size,
                  gn_error *err)
{
    const packer *p = context;
    const gn_image *header = &errand->entry->header;
    gn_image image = {0};
    if (bytes && gn_image_decode(bytes, size, &image, err) &&
        (image.width != header->width || image.height != header->height))
        gn_fail(err, "it changed while it was being packed");
    if (gn_failed(err)) {
        gn_blame_file(p->source, errand->entry, err);
    } else if (p->plan.info.encoded) {
        gn_dataset_put(p->writer, errand->domain, errand->item, bytes, err);
    } else {
        for (int d = errand->domain; d <= errand->domain + side_by_side(p); d++) {
            gn_image fitted = gn_image_fit(&image, &p->plan.domain[d].fit);
            gn_dataset_put(p->writer, d, errand->item, fitted.pixels, err);
            gn_image_free(&fitted);
        }
    }
    gn_image_free(&image);
}

static bool write_file(packer *p, gn_comm *comm, gn_error *err)
{
    p->writer = gn_dataset_create(comm, p->spec->out, &p->plan, err);
    if (!p->writer)
        return false;
    GN_LIST(gn_errand) errands = {0};
    for (int d = 0; d < gn_catalogue_lists(&p->catalogue); d++)
        for (int i = 0; i < items_of(p, d)->count; i++)
            GN_PUSH(errands, (gn_errand){items_of(p, d)->at[i].entry, d, i});
    gn_visit visit = {"packing", p->spec->threads, .each = store, .context = p};
    gn_source_visit(p->source, comm, errands.at, errands.count, &visit, err);
    free(errands.at);
    return gn_dataset_finish(p->writer, err);
}

/* Says what the defaults throw away. */
static void mention_losses(const packer *p)
{
    int deep = 0, clear = 0;
    for (int d = 0; d < gn_catalogue_lists(&p->catalogue); d++) {
        GN_EACH (item, *items_of(p, d)) {
            deep += item->entry->header.depth == 16;
            clear += item->entry->header.channels % 2 == 0;
        }
    }
    if (deep > 0 && p->plan.domain[0].fit.depth == 8)
        gn_info("Images with 16 bits (%d) are scaled to 8; `pack --depth=16` keeps them.", deep);
    if (clear > 0 && p->spec->channels != 4)
        gn_info("Images with transparency (%d) are laid over white; --channels=4 keeps it.", clear);
}

bool gn_pack_pictures(gn_comm *comm, gn_source *source, const gn_pack_spec *spec, gn_origin origin,
                      int *skipped, gn_error *err)
{
    packer p = {source, spec, .plan.info.origin = origin};
    gn_labels labels = {0};
    if (gn_catalogue_make(&p.catalogue, source, spec, err) && comm->rank == 0)
        gn_labels_find(&labels, source, &p.catalogue, spec, err);
    if (gn_comm_agree(comm, err) && gn_catalogue_survey(&p.catalogue, source, comm, spec, err) &&
        make_plan(&p, err))
        gn_labels_select(&labels, source, items_of(&p, 0), err);
    p.plan.info.label_width = labels.width;
    p.plan.info.label_vectors = labels.vectors;
    p.plan.labels = labels.values;
    p.plan.class_names = (const char *const *)labels.class_names.at;
    if (gn_comm_agree(comm, err) && write_file(&p, comm, err))
        mention_losses(&p);

    *skipped = p.catalogue.skipped;
    for (gn_domain_plan *domain = p.plan.domain; domain < p.plan.domain + 2; domain++) {
        free((void *)domain->names);
        free(domain->sizes);
        free(domain->offsets);
    }
    gn_labels_free(&labels);
    gn_catalogue_free(&p.catalogue);
    return !gn_failed(err);
}
