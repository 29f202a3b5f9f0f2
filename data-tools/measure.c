#include "data-tools/measure.h"

#include <math.h>

/* Of one picture. All doubles, which the ranks merge by adding. */
typedef struct {
    gn_spread spread;
    double missing;
    double own_mark, has_own_mark; /* that its file declares */
    double suspect, suspects;      /* a customary mark that is left out of `spread`; how often */
    double seen;
} finding;

typedef struct {
    gn_source *source;
    const gn_fit *fit;
    bool suspicious;
    finding *findings;
} measuring;

static void measure_picture(const measuring *m, gn_image *image, finding *found)
{
    const gn_fit *fit = m->fit;
    int64_t missing = 0;
    *found = (finding){.own_mark = isfinite(image->meaning.no_data) ? image->meaning.no_data : 0,
                       .has_own_mark = image->meaning.has_no_data && !isnan(image->meaning.no_data),
                       .seen = 1};
    if (image->depth == 8 && fit->depth == 16 && !fit->label_map)
        gn_image_convert(image, image->channels, 16);
    found->missing =
        (double)gn_image_fill_missing(image, fit->has_no_data ? &fit->no_data : NULL, NAN);
    gn_image_convert(image, fit->channels, image->depth);
    gn_image part = gn_image_crop(image, gn_fit_part_box(fit->part, image->width, image->height));
    found->spread = gn_image_spread(&part, &missing);
    if (m->suspicious && gn_is_customary_mark(found->spread.least)) {
        float mark = (float)found->spread.least;
        found->suspect = mark;
        found->suspects = (double)(gn_image_fill_missing(&part, &mark, NAN) - missing);
        found->spread = gn_image_spread(&part, &missing);
    }
    gn_image_free(&part);
}

static void measure_file(void *context, const gn_errand *errand, const void *bytes, size_t size,
                         gn_error *err)
{
    const measuring *m = context;
    gn_image image = {0};
    if (bytes && gn_image_decode(bytes, size, &image, err))
        measure_picture(m, &image, &m->findings[errand->item]);
    else
        gn_blame_file(m->source, errand->entry, err);
    gn_image_free(&image);
}

/* With `suspects`, but for the fit's own mark, as values like any other. */
static gn_spread spread_of(const finding *findings, int count, const gn_fit *fit, bool suspects)
{
    gn_spread *spreads = GN_NEW(gn_spread, count);
    int seen = 0;
    for (const finding *f = findings; f < findings + count; f++) {
        gn_spread spread = f->spread;
        if (suspects && f->suspects > 0 && !(fit->has_no_data && f->suspect == fit->no_data)) {
            spread.least = fmin(spread.least, f->suspect);
            spread.most = fmax(spread.most, f->suspect);
        }
        if (f->seen > 0)
            spreads[seen++] = spread;
    }
    gn_spread set = gn_spread_of_set(spreads, seen);
    free(spreads);
    return set;
}

static void choose_mark(const finding *findings, int count, gn_fit *fit)
{
    gn_spread rest = spread_of(findings, count, fit, false);
    for (const finding *f = findings; f < findings + count && !fit->has_no_data; f++) {
        if (f->suspects > 0 && 4 * (rest.least - f->suspect) > rest.most - rest.least) {
            fit->has_no_data = true;
            fit->no_data = (float)f->suspect;
        }
    }
}

static void count_missing(const finding *findings, const gn_items *items, const gn_fit *fit,
                          gn_measurement *result)
{
    for (int i = 0; i < items->count; i++) {
        const finding *f = &findings[i];
        bool marked = fit->has_no_data && f->suspects > 0 && f->suspect == fit->no_data;
        int64_t missing = (int64_t)(f->missing + (marked ? f->suspects : 0));
        result->missing += missing;
        if (missing == 0 || result->with_missing++ > 0)
            continue;
        result->first_missing = items->at[i].entry;
        result->marks = fit->has_no_data || f->has_own_mark > 0
                            ? gn_textf("NaN, or the no-data value %g",
                                       fit->has_no_data ? fit->no_data : f->own_mark)
                            : gn_textf("NaN, infinity, or a no-data value beyond 1e30");
    }
}

bool gn_measure(gn_source *source, gn_comm *comm, const gn_items *items, const gn_pack_spec *spec,
                bool deep_only, gn_fit *fit, gn_measurement *result, gn_error *err)
{
    measuring m = {.source = source,
                   .fit = fit,
                   .suspicious = !spec->no_data_settled,
                   .findings = GN_NEW(finding, items->count)};
    GN_LIST(gn_errand) errands = {0};
    for (int i = 0; i < items->count; i++)
        if (!deep_only || items->at[i].entry->header.depth > 8)
            GN_PUSH(errands, (gn_errand){items->at[i].entry, .item = i});
    gn_visit visit = {"measuring", spec->threads, .each = measure_file, .context = &m};
    *result = (gn_measurement){0};
    if (gn_source_visit(source, comm, errands.at, errands.count, &visit, err)) {
        gn_comm_reduce_reals(comm, (double *)m.findings,
                             items->count * (int)(sizeof(finding) / sizeof(double)), GN_COMM_SUM);
        choose_mark(m.findings, items->count, fit);
        result->spread = spread_of(m.findings, items->count, fit, true);
        count_missing(m.findings, items, fit, result);
    }
    free(errands.at);
    free(m.findings);
    return !gn_failed(err);
}
