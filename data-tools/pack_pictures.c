/* pack_pictures.c: catalogue, survey, lay the file out, then decode and write on every core. */
#include "data-tools/labels.h"
#include "data-tools/look.h"
#include "data-tools/packing.h"
#include "store/dataset_writer.h"

enum { LARGE_PIXELS = 512 * 512 };

static const int64_t most_image_bytes = (int64_t)1 << 31;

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
    return gn_catalogue_items(&p->catalogue, d);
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
    gn_fit_part part = gn_catalogue_part(&p->catalogue, d);
    plan->fit = (gn_fit){
        .part = part, .width = spec->width, .height = spec->height, .transform = spec->transform};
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
    p->plan.info.domain[d] =
        (gn_domain_info){.count = items->count, .width = plan->sizes[1], .height = plan->sizes[0]};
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
    info->side_by_side = side_by_side(p);
    info->held_out = p->spec->earlier && !p->spec->held_out && p->catalogue.has_held_out;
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
            /* Fitting converts in place, and the other half may have another type. */
            bool last = d == errand->domain + side_by_side(p);
            gn_image copy = last ? (gn_image){0} : gn_image_crop(&image, gn_image_box(&image));
            gn_image fitted = gn_image_fit(last ? &image : &copy, &p->plan.domain[d].fit);
            gn_dataset_put(p->writer, d, errand->item, fitted.pixels, err);
            gn_image_free(&fitted);
            gn_image_free(&copy);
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

/* What can be refused from the headers is, before every picture is decoded. */
static bool finish_plan(packer *p, gn_comm *comm, gn_error *err)
{
    const gn_pack_spec *spec = p->spec;
    gn_comm_broadcast(comm, &p->plan.info.label_width, sizeof(int), 0);
    if (spec->layout == GN_LAYOUT_ANY_PAIRED && side_by_side(p) && !spec->trust_halves &&
        !gn_look_for_halves(p->source, comm, &p->catalogue, spec->threads, err))
        return false;
    if (spec->check && !spec->check(&p->plan.info, spec->context, err))
        return false;
    if (!gn_pack_choose_values(comm, p->source, &p->catalogue, spec, &p->plan, err))
        return false;
    for (int d = 0; d < p->plan.info.domains; d++) {
        const gn_domain_plan *plan = &p->plan.domain[d];
        for (int64_t i = 0; i < p->plan.info.domain[d].count; i++)
            if ((int64_t)plan->sizes[2 * i] * plan->sizes[2 * i + 1] * plan->fit.channels *
                    (plan->fit.depth / 8) >
                most_image_bytes)
                return gn_fail(
                    err,
                    "%s of %s would take over %s, which is the limit. Give a lower --resolution.",
                    plan->names[i], p->source->path, gn_bytes_text(most_image_bytes).s);
    }
    return true;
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
    if (gn_comm_agree(comm, err) && finish_plan(&p, comm, err))
        write_file(&p, comm, err);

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
