#include "cuda/digests.h"

#include <math.h>

#include "base/memory.h"

static const double negligible = 1e-3; /* gaps that are not worth sorting */

bool gn_digests_finite(gn_digests found)
{
    for (int i = 0; i < found.count; i++)
        if (found.at[i].not_finite > 0)
            return false;
    return true;
}

bool gn_digests_equal(gn_digests found, const gn_digest *expected)
{
    for (int i = 0; i < found.count; i++)
        if (found.at[i].hash != expected[i].hash)
            return false;
    return true;
}

static double share(double difference, double energy)
{
    return difference == 0 || isinf(energy) ? 0
           : isnan(difference)              ? INFINITY
                                            : fabs(difference) / sqrt(energy);
}

static int descending(const void *a, const void *b)
{
    return (*(const double *)a < *(const double *)b) - (*(const double *)a > *(const double *)b);
}

double gn_digests_gap(gn_digests found, const gn_digest *expected, int spared)
{
    double mean = 0, widest = 0, *gaps = GN_NEW(double, found.count);
    int differing = 0;
    for (int i = 0; i < found.count; i++)
        mean += (double)expected[i].energy / found.count;
    for (int i = 0; i < found.count; i++) {
        double difference = (double)found.at[i].projection - expected[i].projection;
        double gap = found.at[i].not_finite == expected[i].not_finite
                         ? share(difference, mean + expected[i].energy)
                         : INFINITY;
        widest = fmax(widest, gap);
        if (gap > 0)
            gaps[differing++] = gap;
    }
    if (spared > 0 && widest > negligible) {
        qsort(gaps, (size_t)differing, sizeof *gaps, descending);
        widest = gaps[spared];
    }
    free(gaps);
    return widest;
}

double gn_digests_total_gap(gn_digests a, gn_digests b)
{
    double difference = 0, energy = 0;
    for (int i = 0; i < a.count + b.count; i++) {
        const gn_digest *digest = i < a.count ? &a.at[i] : &b.at[i - a.count];
        difference += i < a.count ? digest->projection : -digest->projection;
        energy += digest->energy;
    }
    return gn_digests_finite(a) && gn_digests_finite(b) ? share(difference, energy) : INFINITY;
}
