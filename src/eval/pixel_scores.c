#include "eval/pixel_scores.h"

#include <math.h>

#include "base/log.h"
#include "base/memory.h"

bool gn_collect_patches(gn_comm *comm, const gn_pictures *pictures, int64_t count,
                        gn_patches *patches, gn_error *err)
{
    *patches = gn_patches_new(comm, count, &pictures->shape);
    gn_span mine = patches->level[0].mine;
    for (int64_t done = 0; done < mine.count; done += pictures->batch) {
        int now = (int)GN_MIN(pictures->batch, mine.count - done);
        uint8_t *pixels = gn_pictures_read(pictures, count, mine.first + done, now, err);
        if (!pixels)
            break;
#pragma omp parallel for
        for (int i = 0; i < now; i++) {
            gn_image picture = gn_picture_at(pictures, pixels, i);
            gn_patches_add(patches, mine.first + done + i, &picture);
        }
        free(pixels);
        gn_progress((double)(done + now) / (double)mine.count, "swd");
    }
    gn_progress_end();
    if (!gn_comm_agree(comm, err))
        gn_patches_free(patches);
    return !gn_failed(err);
}

gn_pair_scores gn_score_pair(const gn_image *a, const gn_image *b)
{
    size_t size = gn_image_bytes(a);
    int64_t absolute = 0, square = 0;
    for (size_t i = 0; i < size; i++) {
        int difference = ((const uint8_t *)a->pixels)[i] - ((const uint8_t *)b->pixels)[i];
        absolute += abs(difference);
        square += difference * difference;
    }
    return (gn_pair_scores){(double)absolute / 255 / (double)size,
                            -10 * log10(fmax((double)square / (255 * 255) / (double)size, 1e-10))};
}

bool gn_compare_pairs(gn_comm *comm, const gn_pictures *real, const gn_pictures *fake,
                      gn_pair_scores *scores, gn_error *err)
{
    gn_span mine = gn_span_of(real->count, comm->rank, comm->size);
    double sums[2] = {0};
    for (int64_t done = 0; done < mine.count && !gn_failed(err); done += fake->batch) {
        int now = (int)GN_MIN(fake->batch, mine.count - done);
        uint8_t *a = gn_pictures_read(real, real->count, mine.first + done, now, err);
        uint8_t *b = gn_pictures_read(fake, real->count, mine.first + done, now, err);
        for (int i = 0; a && b && i < now; i++) {
            gn_image left = gn_picture_at(real, a, i), right = gn_picture_at(fake, b, i);
            gn_pair_scores pair = gn_score_pair(&left, &right);
            sums[0] += pair.l1;
            sums[1] += pair.psnr;
        }
        free(a);
        free(b);
        gn_progress((double)(done + now) / (double)mine.count, "l1 and psnr");
    }
    gn_progress_end();
    gn_comm_reduce_reals(comm, sums, 2, GN_COMM_SUM);
    *scores = (gn_pair_scores){sums[0] / (double)real->count, sums[1] / (double)real->count};
    return gn_comm_agree(comm, err);
}
