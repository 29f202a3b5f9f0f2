/* gn_draw, with a counter in each lane. */
#include "cpu/vector/functions.h"
#include "cpu/vector/ops.h"

enum { DRAWS = 4 * LANES };

INLINE void philox(uint32_t key0, uint32_t key1, uvec word[4])
{
    for (int round = 0; round < 10; round++, key0 += 0x9E3779B9U, key1 += 0xBB67AE85U) {
        uvec a = word[0], b = word[2];
        word[0] = multiply_high(b, 0xCD9E8D57U) ^ word[1] ^ key0;
        word[1] = b * 0xCD9E8D57U;
        word[2] = multiply_high(a, 0xD2511F53U) ^ word[3] ^ key1;
        word[3] = a * 0xD2511F53U;
    }
}

#define ZIP(i, half) ((i) % 2 * LANES + (half)*LANES / 2 + (i) / 2)

/* From a vector for each of the four draws to the order of memory. */
INLINE void interleave(vec x[4])
{
    for (int round = 0; round < 2; round++) {
        vec a = x[0], b = x[1], c = x[2], d = x[3];
        x[0] = SHUFFLE(a, c, ZIP, 0);
        x[1] = SHUFFLE(a, c, ZIP, 1);
        x[2] = SHUFFLE(b, d, ZIP, 0);
        x[3] = SHUFFLE(b, d, ZIP, 1);
    }
}

static void draw(const uint32_t *clock, gn_random_attrs attrs, uint32_t place, uint32_t quad,
                 vec out[4])
{
    uvec zero = {0};
    uvec word[4] = {(uvec)LANE_NUMBERS + quad, zero + place, zero + clock[1], zero + clock[2]};
    philox(clock[0], attrs.stream, word);
    for (int i = 0; i < 4; i++)
        out[i] = __builtin_convertvector((ivec)(word[i] >> 8), vec) * 0x1p-24F;
    for (int i = 0; attrs.normal && i < 4; i += 2) {
        vec radius = square_root(-2 * vec_log(1 - out[i])), angle = 6.2831853F * out[i + 1];
        out[i] = radius * vec_sin(angle, 1);
        out[i + 1] = radius * vec_sin(angle, 0);
    }
    interleave(out);
}

static int64_t sample_floats(const gn_kernel *kernel)
{
    return gn_elements(gn_with_axis(kernel->out[0].shape, GN_N, 1));
}

static void draw_tasks(const void *context, gn_range tasks, int thread)
{
    (void)thread;
    const gn_job *job = context;
    const float *places = job->in[0];
    int64_t floats = sample_floats(job->kernel), pieces = gn_ceil_div(floats, DRAWS);
    gn_random_attrs attrs = job->kernel->attrs.random;
    uint32_t quad = attrs.band_quads ? attrs.band_quads * (uint32_t) * (float *)job->in[2] : 0;
    for (int64_t task = tasks.first; task < tasks.end; task++) {
        int64_t sample = task / pieces;
        gn_range piece = gn_piece(floats, DRAWS, task % pieces);
        vec values[4];
        draw(job->in[1], attrs, (uint32_t)places[sample], quad + (uint32_t)(piece.first / 4),
             values);
        copy_run((float *)job->out[0] + sample * floats + piece.first, (const float *)values,
                 gn_length(piece));
    }
}

static void run_random(const gn_job *job)
{
    int64_t tasks =
        job->kernel->out[0].shape.d[GN_N] * gn_ceil_div(sample_floats(job->kernel), DRAWS);
    gn_parallel(job, tasks, 4 * tasks * DRAWS, draw_tasks, job);
}

const gn_cpu_op PER_ISA(gn_cpu_random) = {run_random, NULL};
