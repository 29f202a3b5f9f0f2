#include "eval/metric.h"

#include <ctype.h>
#include <string.h>

#define ALL INT64_MAX

/* A name is the prefix, a count or nothing, and the suffix. */
static const struct {
    const char *prefix, *suffix;
    gn_measure measure;
    const gn_feature_net *net;
    int64_t generated; /* where the name has no count */
    int64_t real;      /* 0: as many as are generated */
} families[] = {
    {"swd", "", GN_SLICED_WASSERSTEIN, NULL, GN_BY_SIZE, 0},
    {"fid", "_full", GN_FRECHET, &gn_inception, 50000, ALL},
    {"fid", "", GN_FRECHET, &gn_inception, 50000, 0},
    {"kid", "_full", GN_KERNEL, &gn_inception, 50000, 1000000},
    {"kid", "", GN_KERNEL, &gn_inception, 50000, 0},
    {"pr", "3_full", GN_PRECISION_RECALL, &gn_inception, 50000, 200000},
    {"pr", "3", GN_PRECISION_RECALL, &gn_inception, 50000, 0},
    {"fd", "_dinov2", GN_FRECHET, &gn_dinov2, 50000, ALL},
    {"kd", "_dinov2", GN_KERNEL, &gn_dinov2, 50000, 1000000},
    {"pr", "_dinov2", GN_PRECISION_RECALL, &gn_dinov2, 50000, 200000},
    {"eqt", "_int", GN_WHOLE_TRANSLATION, NULL, 50000, 0},
    {"eqt", "_frac", GN_ANY_TRANSLATION, NULL, 50000, 0},
    {"eqr", "", GN_ROTATION, NULL, 50000, 0},
    {"l1", "", GN_L1, NULL, ALL, ALL},
    {"psnr", "", GN_PSNR, NULL, ALL, ALL},
};

/* No default, so that the compiler asks of each new measure. */
static bool higher_is_better(gn_measure measure)
{
    switch (measure) {
    case GN_PRECISION_RECALL:
    case GN_PSNR:
    case GN_WHOLE_TRANSLATION:
    case GN_ANY_TRANSLATION:
    case GN_ROTATION:
        return true;
    case GN_SLICED_WASSERSTEIN:
    case GN_FRECHET:
    case GN_KERNEL:
    case GN_L1:
        return false;
    }
    GN_UNREACHABLE();
}

/* "500" or "50k", in exactly `length` characters; else -1. */
static int64_t read_count(const char *text, size_t length)
{
    int64_t count = 0;
    size_t i = 0;
    for (; i < length && i < 9 && isdigit((unsigned char)text[i]); i++)
        count = 10 * count + (text[i] - '0');
    return i == length ? count : i > 0 && i + 1 == length && text[i] == 'k' ? 1000 * count : -1;
}

bool gn_metric_parse(const char *name, gn_metric *metric, gn_error *err)
{
    for (size_t i = 0; i < GN_COUNT(families); i++) {
        size_t before = strlen(families[i].prefix), fixed = before + strlen(families[i].suffix);
        if (strlen(name) < fixed || !gn_starts_with(name, families[i].prefix) ||
            !gn_ends_with(name, families[i].suffix))
            continue;
        int64_t count = families[i].generated;
        if (strlen(name) > fixed)
            count = count == ALL ? -1 : read_count(name + before, strlen(name) - fixed);
        if (count < 0)
            continue;
        if (strlen(name) > fixed && (count < 4 || count > 1000000))
            return gn_fail_usage(err, "--metrics=%s: the count must be from 4 to 1000k", name);
        *metric = (gn_metric){.name = gn_textf("%s", name),
                              .measure = families[i].measure,
                              .net = families[i].net,
                              .higher_is_better = higher_is_better(families[i].measure),
                              .generated = count,
                              .real = families[i].real ? families[i].real : count};
        return true;
    }
    return gn_fail_usage(err,
                         "unknown metric '%s'. There are swd, fid50k_full, kid50k_full, "
                         "pr50k3_full, fd_dinov2, kd_dinov2, pr_dinov2, for StyleGAN3 eqt50k_int, "
                         "eqt50k_frac and eqr50k, and for paired data l1 and "
                         "psnr. A count may be changed, as in fid5k_full or fd500_dinov2.",
                         name);
}
