/* A program with settings of its own, which ganglion.h must leave alone. It prints nothing unless a
 * check fails. Arguments: a generator with classes, a CycleGAN, a classifier, and bad files. */
#include <ganglion.h>
#include <hdf5.h>
#include <mpi.h>
#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum { LZF_FILTER = 32000, HOST_THREADS = 7, SEEDS = 3, MOST = 4096 };

static void check(bool holds, int line)
{
    if (holds)
        return;
    fprintf(stderr, "line %d: %s\n", line, ganglion_message());
    exit(3);
}
#define CHECK(holds) check(holds, __LINE__)
#define OK(call) CHECK((call) == GANGLION_OK)

static herr_t complain(hid_t stack, void *unused)
{
    (void)unused;
    return H5Eprint2(stack, stderr);
}

static void count_line(void *lines, const char *line)
{
    *(int *)lines += strstr(line, "Device") != NULL;
}

typedef struct {
    const char *path;
    int batch;
    uint8_t pixels[SEEDS * MOST];
} drawing;

static void *draw(void *job)
{
    drawing *d = job;
    int lines = 0;
    ganglion_network *network = NULL;
    ganglion_settings settings = {
        .threads = 2, .batch = d->batch, .log = count_line, .log_context = &lines};
    OK(ganglion_open(d->path, &settings, &network));
    const ganglion_info *info = ganglion_describe(network);
    float z[MOST], labels[MOST] = {0}, ws[MOST];
    for (int i = 0; i < SEEDS; i++) {
        OK(ganglion_latent(network, (uint32_t)i, z + i * info->z_dim));
        labels[i * info->classes + i] = 1;
    }
    CHECK(ganglion_map(network, SEEDS, z, NULL, 1, ws) == GANGLION_MISUSE);
    OK(ganglion_map(network, SEEDS, z, labels, 1, ws));
    OK(ganglion_draw(network, SEEDS, ws, NULL, d->pixels));
    CHECK(ganglion_pose(network, 0, 0, 30) == GANGLION_MISUSE);
    CHECK(strcmp(ganglion_class_name(network, 2), "class2") == 0);
    CHECK(!ganglion_class_name(network, 3) && !ganglion_class_name(network, -1) && lines == 1);
    ganglion_close(network);
    return NULL;
}

static void draw_on_two_threads(const char *path)
{
    static drawing singly = {.batch = 1}, in_twos = {.batch = 2};
    singly.path = in_twos.path = path;
    pthread_t other;
    CHECK(pthread_create(&other, NULL, draw, &in_twos) == 0);
    draw(&singly);
    pthread_join(other, NULL);
    for (size_t i = 0; i < sizeof singly.pixels; i++)
        CHECK(abs(singly.pixels[i] - in_twos.pixels[i]) <= 1); /* the order of sums may differ */
    CHECK(memcmp(singly.pixels, (uint8_t[MOST]){0}, MOST) != 0);
}

/* The same picture as bytes, and as signed numbers with a range of their own. */
static void translate(ganglion_network *network, uint8_t result[9 * 5 * 3])
{
    uint8_t bytes[9 * 5], again[9 * 5 * 3];
    int16_t numbers[9 * 5];
    for (int i = 0; i < 9 * 5; i++) {
        bytes[i] = (uint8_t)(i * 37);
        numbers[i] = (int16_t)(2 * bytes[i] - 100);
    }
    ganglion_picture picture = {.width = 9, .height = 5, .values = {1}, .pixels = bytes};
    OK(ganglion_translate(network, &picture, 0, result));
    picture.pixels = numbers;
    picture.values.type = GANGLION_INT16;
    CHECK(ganglion_translate(network, &picture, 0, again) == GANGLION_MISUSE);
    picture.values.black = -100;
    picture.values.white = 410;
    OK(ganglion_translate(network, &picture, 0, again));
    CHECK(memcmp(result, again, sizeof again) == 0);
    CHECK(ganglion_classify(network, 1, &picture, (float[1]){0}) == GANGLION_MISUSE);
}

/* Nothing reads the pixels before they are copied, and there is no room for the copy. */
static void exhaust_the_host(ganglion_network *network)
{
    struct rlimit before, tight;
    OK(ganglion_prepare(network, 0, 0));
    getrlimit(RLIMIT_AS, &before);
    tight = (struct rlimit){(rlim_t)256 << 20, before.rlim_max};
    CHECK(setrlimit(RLIMIT_AS, &tight) == 0);
    ganglion_picture huge = {.width = 16384, .height = 16384, .values = {3}, .pixels = ""};
    CHECK(ganglion_classify(network, 1, &huge, (float[3]){0}) == GANGLION_FAILED);
    setrlimit(RLIMIT_AS, &before);
}

int main(int argc, char **argv)
{
    omp_set_num_threads(HOST_THREADS);
    H5Eset_auto2(H5E_DEFAULT, complain, NULL);
    htri_t had_lzf = H5Zfilter_avail(LZF_FILTER);

    ganglion_network *translator = NULL, *other = NULL;
    uint8_t first[9 * 5 * 3], second[9 * 5 * 3];
    OK(ganglion_open(argv[2], &(ganglion_settings){.threads = 1, .memory = 8 << 20}, &translator));
    translate(translator, first);
    draw_on_two_threads(argv[1]);
    for (int i = 4; i < argc; i++) {
        CHECK(ganglion_open(argv[i], NULL, &other) == GANGLION_FAILED);
        CHECK(!other && strstr(ganglion_message(), argv[i]));
    }
    OK(ganglion_open(argv[2], &(ganglion_settings){.memory = 4096}, &other)); /* not one tile */
    CHECK(ganglion_prepare(other, 400, 400) == GANGLION_FAILED);
    CHECK(strstr(ganglion_message(), "budget") != NULL);
    ganglion_close(other);
    CHECK(ganglion_prepare(translator, 0, 4000) == GANGLION_MISUSE);

    OK(ganglion_open(argv[3], NULL, &other));
    exhaust_the_host(other);
    ganglion_close(other);
    CHECK(strstr(ganglion_message(), "out of host memory") != NULL);
    translate(translator, second);
    CHECK(memcmp(first, second, sizeof first) == 0);
    ganglion_close(translator);

    H5E_auto2_t handler = NULL;
    int started = 1;
    H5Eget_auto2(H5E_DEFAULT, &handler, NULL);
    MPI_Initialized(&started);
    CHECK(handler == complain && H5Zfilter_avail(LZF_FILTER) == had_lzf);
    CHECK(omp_get_max_threads() == HOST_THREADS && !started);
    return 0;
}
