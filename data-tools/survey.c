/* survey.c: looks at every picture before any is written. The data set is one contiguous array, so
 * its count, size and channels must be known first; and most damage shows in the header. */
#include "base/log.h"
#include "data-tools/catalogue.h"

/* What is known of an entry, as one number that the ranks can merge by its maximum. */
enum { UNSEEN = 0, FIELDS = 8 };
static const int field_bits[FIELDS] = {15, 15, 13, 6, 3, 4, 1, 1};
static const int64_t damaged = INT64_MAX;

typedef struct {
    gn_catalogue *catalogue;
    gn_source *source;
    gn_comm *comm;
    const gn_pack_spec *spec;
    int64_t *findings; /* for each entry */
} survey;

static int64_t finding_of(const gn_image *header)
{
    const gn_meaning *meaning = &header->meaning;
    int field[FIELDS] = {header->width,  header->height,        header->channels,
                         header->depth,  (int)meaning->integer, meaning->bits,
                         meaning->bands, meaning->has_no_data};
    int64_t finding = 0;
    for (int i = 0; i < FIELDS; i++)
        finding = finding << field_bits[i] | field[i];
    return finding;
}

static gn_image header_of(int64_t finding)
{
    int field[FIELDS];
    for (int i = FIELDS - 1; i >= 0; finding >>= field_bits[i--])
        field[i] = (int)(finding & ((1 << field_bits[i]) - 1));
    return (gn_image){.width = field[0],
                      .height = field[1],
                      .channels = field[2],
                      .depth = field[3],
                      .meaning = {.integer = (gn_integer)field[4],
                                  .bits = field[5],
                                  .bands = field[6],
                                  .has_no_data = field[7]}};
}

static int64_t *finding(const survey *s, const gn_entry *entry)
{
    return &s->findings[entry - s->source->entries.at];
}

void gn_blame_file(const gn_source *source, const gn_entry *entry, gn_error *err)
{
    gn_error cause = *err;
    char *file = gn_source_locate(source, entry);
    *err = (gn_error){0};
    gn_fail(err,
            "%s: %s. Remove or replace it, or leave such files out with --skip-bad, which `pack`, "
            "`translate` and `classify` have.",
            file, cause.message);
    free(file);
}

/* A failure means nothing yet: the header may lie further on. */
static void glance(void *context, const gn_errand *errand, const void *bytes, size_t size,
                   gn_error *err)
{
    gn_image header;
    if (bytes && gn_image_probe(bytes, size, &header, err))
        *finding(context, errand->entry) = finding_of(&header);
    err->status = GN_EXIT_DONE;
}

static void probe(void *context, const gn_errand *errand, const void *bytes, size_t size,
                  gn_error *err)
{
    const survey *s = context;
    gn_image header;
    if (bytes && gn_image_probe(bytes, size, &header, err))
        *finding(s, errand->entry) = finding_of(&header);
    else
        gn_blame_file(s->source, errand->entry, err);
}

static void try_decoding(void *context, const gn_errand *errand, const void *bytes, size_t size,
                         gn_error *err)
{
    gn_image image = {0};
    bool sound = bytes && gn_image_decode(bytes, size, &image, err);
    *finding(context, errand->entry) = sound ? finding_of(&image) : damaged;
    gn_image_free(&image);
    err->status = GN_EXIT_DONE;
}

/* Rank 0 reads the file again, which is simpler than sending it the reason. */
static void warn_of(void *context, const gn_errand *errand, const void *bytes, size_t size,
                    gn_error *err)
{
    const survey *s = context;
    gn_image image = {0};
    if (bytes && gn_image_decode(bytes, size, &image, err))
        gn_fail(err, "another rank could not read it");
    char *file = gn_source_locate(s->source, errand->entry);
    gn_warn("skipping %s: %s.", file, err->message);
    free(file);
    gn_image_free(&image);
    err->status = GN_EXIT_DONE;
}

static int wanted(const survey *s, const gn_items *list)
{
    return s->spec->max_images ? (int)GN_MIN(list->count, s->spec->max_images) : list->count;
}

/* Visits the wanted items of which just this much is `known`. Returns their count, or 0. */
static int visit_all(survey *s, gn_comm *comm, int64_t known, gn_visit visit, gn_error *err)
{
    GN_LIST(gn_errand) errands = {0};
    for (int d = 0; d < gn_catalogue_lists(s->catalogue); d++) {
        const gn_items *list = &s->catalogue->lists[d];
        for (int i = 0; i < wanted(s, list); i++)
            if (*finding(s, list->at[i].entry) == known)
                GN_PUSH(errands, (gn_errand){list->at[i].entry, d, i});
    }
    visit.context = s;
    if (gn_source_visit(s->source, comm, errands.at, errands.count, &visit, err))
        gn_comm_reduce_ints(comm, s->findings, s->source->entries.count, GN_COMM_MAX);
    free(errands.at);
    return gn_failed(err) ? 0 : errands.count;
}

static void drop_damaged(survey *s)
{
    gn_catalogue *c = s->catalogue;
    bool paired = c->layout == GN_LAYOUT_PAIRED;
    for (int d = 0; d < (paired ? 1 : gn_catalogue_lists(c)); d++) {
        gn_items *list = &c->lists[d], *partners = paired ? &c->lists[1] : list;
        int kept = 0;
        for (int i = 0; i < list->count; i++) {
            if (*finding(s, list->at[i].entry) == damaged ||
                *finding(s, partners->at[i].entry) == damaged)
                continue;
            list->at[kept] = list->at[i];
            partners->at[kept++] = partners->at[i];
        }
        c->skipped += (list->count - kept) * (paired ? 2 : 1);
        list->count = partners->count = kept;
    }
}

/* Only decoding finds all damage. Each file that is left out may let another under the limit. */
static void sift(survey *s, gn_error *err)
{
    gn_comm alone = GN_COMM_ALONE;
    gn_visit decoding = {"checking", s->spec->threads, .each = try_decoding};
    while (visit_all(s, s->comm, UNSEEN, decoding, err) > 0) {
        if (s->comm->rank == 0)
            visit_all(s, &alone, damaged, (gn_visit){"checking", 1, .each = warn_of}, err);
        drop_damaged(s);
    }
}

static void read_headers(survey *s, gn_error *err)
{
    GN_EACH (entry, s->source->entries)
        *finding(s, entry) = finding_of(&entry->header);
    visit_all(s, s->comm, UNSEEN, (gn_visit){"checking", s->spec->threads, true, glance}, err);
    visit_all(s, s->comm, UNSEEN, (gn_visit){"checking", s->spec->threads, false, probe}, err);
}

bool gn_catalogue_survey(gn_catalogue *catalogue, gn_source *source, gn_comm *comm,
                         const gn_pack_spec *spec, gn_error *err)
{
    survey s = {catalogue, source, comm, spec, GN_NEW(int64_t, source->entries.count)};
    (spec->skip_bad ? sift : read_headers)(&s, err);
    for (int d = 0; d < gn_catalogue_lists(catalogue); d++) {
        gn_items *list = &catalogue->lists[d];
        list->count = wanted(&s, list);
        if (list->count == 0)
            gn_fail(err, "no usable image is left in %s.", source->path);
        GN_EACH (item, *list)
            item->entry->header = header_of(*finding(&s, item->entry));
    }
    free(s.findings);
    return !gn_failed(err);
}
