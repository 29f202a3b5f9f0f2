/* loader.c: a ring of draws. Threads claim a few slots at a time, in order, so the draw that is
 * wanted next is always the one being made, however small the batch. */
#include "data/loader.h"

#include <pthread.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"

enum {
    LEAST_DRAWS = 4,
    READS_IN_FLIGHT = 16,  /* threads, at least, where a read may wait for a file system */
    CLAIM_BYTES = 1 << 16, /* from memory, a smaller claim would cost more than its samples */
};

typedef struct {
    gn_samples samples;
    int made; /* slots */
    gn_error err;
} draw;

struct gn_loader {
    const gn_sampler *sampler;
    gn_loader_spec spec;
    int claim, depth, thread_count;
    pthread_t *threads;
    draw *ring;

    /* Draws and slots count from the first draw. */
    pthread_mutex_t lock;
    pthread_cond_t has_room, has_draw;
    int64_t claimed;  /* slots */
    int64_t released; /* draws that the caller is done with */
    int64_t handed;   /* draws */
    bool stopping;
};

static bool has_work(const gn_loader *l)
{
    return l->claimed / l->spec.slots < l->released + l->depth;
}

/* Makes the next unclaimed slots. Holds the lock on entry and return, but not meanwhile. */
static void work(gn_loader *l)
{
    const gn_loader_spec *spec = &l->spec;
    int64_t number = l->claimed / spec->slots, begin = l->claimed % spec->slots;
    int64_t end = GN_MIN(begin + l->claim, spec->slots);
    draw *d = &l->ring[number % l->depth];
    l->claimed += end - begin;
    if (has_work(l))
        pthread_cond_signal(&l->has_room);
    pthread_mutex_unlock(&l->lock);

    gn_error err = {0};
    int64_t base = (spec->first_draw + number) * spec->batch;
    for (int64_t slot = begin; slot < end && !gn_failed(&err); slot++)
        gn_sampler_make(l->sampler, base + GN_MIN(spec->first + slot, spec->batch - 1), &d->samples,
                        slot, &err);

    pthread_mutex_lock(&l->lock);
    if (gn_failed(&err))
        d->err = err;
    d->made += (int)(end - begin);
    if (d->made == spec->slots)
        pthread_cond_signal(&l->has_draw);
}

static void *serve(void *context)
{
    gn_loader *l = context;
    pthread_setname_np(pthread_self(), "loader");
    pthread_mutex_lock(&l->lock);
    while (!l->stopping) {
        if (has_work(l))
            work(l);
        else
            pthread_cond_wait(&l->has_room, &l->lock);
    }
    pthread_mutex_unlock(&l->lock);
    return NULL;
}

gn_loader *gn_loader_new(const gn_sampler *sampler, const gn_loader_spec *spec)
{
    GN_ASSERT(spec->slots > 0 && spec->batch > 0);
    const gn_dataset *data = gn_sampler_data(sampler);
    gn_image shape = gn_sampler_shape(sampler, 0);
    bool held = gn_dataset_held(data), direct = gn_dataset_about(data)->direct;
    int threads = direct ? GN_MAX(spec->threads, held ? 1 : READS_IN_FLIGHT) : 0;

    gn_loader *l = GN_NEW(gn_loader, 1);
    *l = (gn_loader){sampler, *spec, .lock = PTHREAD_MUTEX_INITIALIZER,
                     .has_room = PTHREAD_COND_INITIALIZER, .has_draw = PTHREAD_COND_INITIALIZER};
    l->claim = held && !gn_dataset_about(data)->encoded
                   ? (int)gn_ceil_div(CLAIM_BYTES, (int64_t)gn_image_bytes(&shape))
                   : 1;
    l->depth = direct ? LEAST_DRAWS + 2 * threads / spec->slots : 1;
    l->ring = GN_NEW(draw, l->depth);
    for (int i = 0; i < l->depth; i++)
        l->ring[i].samples = gn_samples_new(sampler, spec->slots);
    l->threads = GN_NEW(pthread_t, threads);
    for (; l->thread_count < threads; l->thread_count++) {
        int failure = pthread_create(&l->threads[l->thread_count], NULL, serve, l);
        if (failure && l->thread_count >= spec->threads)
            break;
        if (failure) /* those so far have left nothing for MPI and HDF5, which would crash */
            gn_die("cannot start loader thread %d of %d: %s. Lower --workers, or check `ulimit -u` "
                   "and `ulimit -v`.",
                   l->thread_count + 1, spec->threads, strerror(failure));
    }
    return l;
}

void gn_loader_free(gn_loader *l)
{
    if (!l)
        return;
    pthread_mutex_lock(&l->lock);
    l->stopping = true;
    pthread_cond_broadcast(&l->has_room);
    pthread_mutex_unlock(&l->lock);
    for (int i = 0; i < l->thread_count; i++)
        pthread_join(l->threads[i], NULL);
    for (int i = 0; i < l->depth; i++)
        gn_samples_free(&l->ring[i].samples);
    free(l->threads);
    free(l->ring);
    free(l);
}

bool gn_loader_next(gn_loader *l, gn_samples *samples, double *waited, gn_error *err)
{
    pthread_mutex_lock(&l->lock);
    if (l->released < l->handed) {
        draw *done = &l->ring[l->released++ % l->depth];
        done->made = 0;
        done->err.status = GN_EXIT_DONE;
    }
    draw *d = &l->ring[l->handed++ % l->depth];
    if (d->made < l->spec.slots) {
        double start = gn_now();
        pthread_cond_signal(&l->has_room);
        while (d->made < l->spec.slots) {
            if (l->thread_count > 0)
                pthread_cond_wait(&l->has_draw, &l->lock);
            else
                work(l);
        }
        if (waited)
            *waited += gn_now() - start;
    }
    pthread_mutex_unlock(&l->lock);
    pthread_cond_signal(&l->has_room);
    *samples = d->samples;
    return !gn_failed(&d->err) || gn_fail(err, "%s", d->err.message);
}

const char *gn_loader_advice(const gn_loader *l)
{
    const gn_dataset *data = gn_sampler_data(l->sampler);
    gn_image stored = gn_dataset_shape(data, 0, 0), sample = gn_sampler_shape(l->sampler, 0);
    if (!gn_dataset_about(data)->direct)
        return "The file is chunked or compressed: `ganglion pack FILE.h5 OUT.h5` makes a plain "
               "copy.";
    if (gn_dataset_about(data)->encoded)
        return "Decoding is the likely cause: pack with --store=raw and a --resolution, or give "
               "each rank more cores.";
    if (gn_image_bytes(&stored) > 2 * gn_image_bytes(&sample))
        return "The stored images are far larger than the samples: pack with a lower --resolution.";
    if (gn_dataset_held(data))
        return "The data is in memory, so the loader lacks cores: give each rank more, or lower "
               "--threads.";
    return "The file system is the likely cause: raise --data-cache if the data fits in memory, or "
           "copy it to each node's own disk.";
}
