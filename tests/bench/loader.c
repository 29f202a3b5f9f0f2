/* The loader alone, against plain reads of the same file.
 *   cmake --build build --target bench_loader && build/bench_loader DATA.h5 */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "data/loader.h"

enum { BATCH = 32, ROUNDS = 7, BLOCK_BYTES = 1 << 20 };

static const double bytes_a_round = 1e9;

/* In order, into one buffer, as `dd bs=1M` does. */
static void read_plainly(const char *path)
{
    char *block = GN_NEW(char, BLOCK_BYTES);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    for (double done = 0; done < bytes_a_round;) {
        ssize_t got = read(fd, block, BLOCK_BYTES);
        GN_ASSERT(got > 0 || (got == 0 && lseek(fd, 0, SEEK_SET) == 0));
        done += (double)got;
    }
    close(fd);
    free(block);
}

static void load(const gn_sampler *sampler, int round, gn_error *err)
{
    gn_image shape = gn_sampler_shape(sampler, 0);
    int64_t draws = (int64_t)(bytes_a_round / (double)gn_image_bytes(&shape) / BATCH) + 1;
    gn_loader *loader =
        gn_loader_new(sampler, &(gn_loader_spec){BATCH, 0, BATCH, round * draws, 2});
    gn_samples samples;
    while (draws > 0 && gn_loader_next(loader, &samples, NULL, err))
        draws--;
    gn_loader_free(loader);
}

static int by_size(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Of each round, on the wall's clock and on the processors'. */
typedef struct {
    double wall[ROUNDS], cpu[ROUNDS];
} seconds;

/* Call it with -1 before the work, and with 1 after it. */
static void clock_round(seconds *s, int round, int sign)
{
    s->wall[round] += sign * gn_now();
    s->cpu[round] += sign * (double)clock() / CLOCKS_PER_SEC;
}

static double median_rate(double *rounds)
{
    qsort(rounds, ROUNDS, sizeof *rounds, by_size);
    return bytes_a_round / rounds[ROUNDS / 2] / 1e9;
}

static void compare(const gn_dataset *data, gn_feed_flip flip, gn_error *err)
{
    gn_image shape = gn_dataset_shape(data, 0, 0);
    gn_feed feed = {shape.width, shape.height, .flip = flip};
    gn_sampler *sampler = gn_sampler_new(data, &feed, 0, err);
    seconds plain = {0}, loaded = {0};
    for (int round = 0; sampler && round < ROUNDS; round++) {
        clock_round(&plain, round, -1);
        read_plainly(gn_dataset_path(data));
        clock_round(&plain, round, 1);
        clock_round(&loaded, round, -1);
        load(sampler, round, err);
        clock_round(&loaded, round, 1);
    }
    if (!gn_failed(err))
        gn_info("%-6s %-9s GB/s: plain %5.2f, loader %5.2f; GB per CPU second: %5.2f, %5.2f",
                gn_dataset_held(data) ? "memory" : "file", flip ? "mirrored" : "as stored",
                median_rate(plain.wall), median_rate(loaded.wall), median_rate(plain.cpu),
                median_rate(loaded.cpu));
    gn_sampler_free(sampler);
}

int main(int argc, char **argv)
{
    gn_comm alone = GN_COMM_ALONE;
    gn_error err = {0};
    if (argc != 2)
        gn_die("usage: bench_loader DATA.h5");
    gn_dataset *data = gn_dataset_open(&alone, argv[1], &err);
    for (int held = 0; held < 2 && !gn_failed(&err); held++) {
        gn_dataset_hold(data, &alone, held ? INT64_MAX : 0, &err);
        compare(data, GN_FLIP_NEVER, &err);
        compare(data, GN_FLIP_DOUBLE, &err);
    }
    gn_dataset_close(data);
    if (gn_failed(&err))
        gn_log_error(&err);
    return (int)err.status;
}
