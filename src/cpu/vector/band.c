/* GN_OP_BAND, a line (one row of one sample) at a time. */
#include <string.h>

#include "cpu/vector/ops.h"

static int64_t row_bytes(gn_type type)
{
    return type.shape.d[GN_W] * type.shape.d[GN_C] * gn_dtype_bytes(type.dtype);
}

static void *source_row(const gn_job *job, int64_t sample, int64_t row)
{
    const gn_kernel *kernel = job->kernel;
    int64_t rows = kernel->in[0].shape.d[GN_H];
    int input = row >= 0 && row < rows ? 0 : 2;
    if (input == 2)
        row += kernel->attrs.band.above - (row < 0 ? 0 : rows);
    return (char *)job->in[input] +
           (sample * kernel->in[input].shape.d[GN_H] + row) * row_bytes(kernel->in[0]);
}

/* Copies a row with its margins mirrored on, or adds it with them folded back. */
static void add_mirrored(const gn_kernel *kernel, const float *x, float *y)
{
    int64_t margin = abs(kernel->attrs.band.margin), channels = kernel->in[0].shape.d[GN_C];
    bool folds = kernel->attrs.band.margin < 0;
    int64_t width = (folds ? kernel->out[0] : kernel->in[0]).shape.d[GN_W];
    for (int64_t wide = 0, run; wide < width + 2 * margin; wide += run) {
        int64_t i = wide - margin, narrow = i < 0 ? -i : i < width ? i : 2 * (width - 1) - i;
        run = i == 0 ? width : 1;
        if (folds)
            add_run(y + narrow * channels, x + wide * channels, run * channels);
        else
            copy_run(y + wide * channels, x + narrow * channels, run * channels);
    }
}

static void fill_lines(const void *context, gn_range lines, int thread)
{
    (void)thread;
    const gn_job *job = context;
    gn_band_attrs attrs = job->kernel->attrs.band;
    int64_t height = job->kernel->out[0].shape.d[GN_H], bytes = row_bytes(job->kernel->out[0]);
    int band = (int)*(const float *)job->in[1], rows[3];
    for (int64_t line = lines.first; line < lines.end; line++) {
        void *y = (char *)job->out[0] + line * bytes;
        int count = gn_band_sources(attrs, band, (int)(line % height), rows);
        if (count == 0 && attrs.fill != 0)
            fill_run(y, attrs.fill, bytes / (int64_t)sizeof(float));
        else if (count == 0 || attrs.margin < 0)
            memset(y, 0, (size_t)bytes);
        for (int i = 0; i < count; i++) {
            const void *x = source_row(job, line / height, rows[i]);
            if (attrs.margin == 0)
                memcpy(y, x, (size_t)bytes);
            else
                add_mirrored(job->kernel, x, y);
        }
    }
}

static void run_band(const gn_job *job)
{
    gn_shape y = job->kernel->out[0].shape;
    gn_parallel(job, y.d[GN_N] * y.d[GN_H], gn_elements(y), fill_lines, job);
}

const gn_cpu_op PER_ISA(gn_cpu_band) = {run_band, NULL};
