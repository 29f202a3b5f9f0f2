#include "data/moments.h"

#include <math.h>

#include "base/log.h"
#include "base/memory.h"
#include "cluster/launch.h"
#include "data/loader.h"

static void add_moments(const gn_image *image, double *means, double *deviations)
{
    int64_t pixels = (int64_t)image->width * image->height;
    for (int c = 0; c < image->channels; c++) {
        double sum = 0, squares = 0, count = (double)pixels;
        for (int64_t i = 0; i < pixels; i++) {
            double x = gn_value_at(image->pixels, image->depth, (size_t)(i * image->channels + c));
            sum += x;
            squares += x * x;
        }
        means[c] += sum / count;
        deviations[c] += sqrt(fmax(squares - sum * sum / count, 0) / fmax(count - 1, 1));
    }
}

bool gn_sampler_moments(const gn_sampler *sampler, gn_comm *comm, int64_t count, double *mean,
                        double *deviation, gn_error *err)
{
    gn_image image = gn_sampler_shape(sampler, 0);
    int channels = image.channels;
    double *sums = GN_NEW(double, 2 * channels);
    gn_loader_spec spec = {comm->size, comm->rank, 1, .threads = gn_launch_cores(comm)};
    gn_loader *loader = gn_loader_new(sampler, &spec);
    gn_samples samples;
    for (int64_t at = comm->rank; at < count && gn_loader_next(loader, &samples, NULL, err);
         at += comm->size) {
        image.pixels = samples.images[0];
        add_moments(&image, sums, sums + channels);
        gn_progress((double)at / (double)count, "measuring the pictures' colours");
    }
    gn_progress_end();
    gn_loader_free(loader);
    gn_comm_reduce_reals(comm, sums, 2 * channels, GN_COMM_SUM);

    gn_range range = gn_sampler_values(sampler, 0)->range;
    for (int c = 0; c < channels; c++) {
        mean[c] = (sums[c] / (double)count - range.black) / (range.white - range.black);
        deviation[c] = sums[channels + c] / (double)count / (range.white - range.black);
    }
    free(sums);
    return gn_comm_agree(comm, err);
}
