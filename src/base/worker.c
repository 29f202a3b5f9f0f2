#include "base/worker.h"

#include <pthread.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"

struct gn_worker {
    void (*job)(void *);
    void *context;
    double pause; /* 0 for a job that runs once */
    bool finishing;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t wake;
};

/* False if the pause was cut short. */
static bool rest(gn_worker *worker)
{
    double moment = gn_now() + worker->pause;
    time_t whole = (time_t)moment;
    struct timespec until = {whole, (long)((moment - (double)whole) * 1e9)};
    pthread_mutex_lock(&worker->lock);
    while (!worker->finishing && pthread_cond_timedwait(&worker->wake, &worker->lock, &until) == 0)
        continue;
    bool goes_on = !worker->finishing;
    pthread_mutex_unlock(&worker->lock);
    return goes_on;
}

static void *work(void *argument)
{
    gn_worker *worker = argument;
    if (worker->pause == 0)
        worker->job(worker->context);
    while (worker->pause > 0 && rest(worker))
        worker->job(worker->context);
    return NULL;
}

gn_worker *gn_worker_repeat(void (*job)(void *), void *context, double seconds)
{
    gn_worker *worker = GN_NEW(gn_worker, 1);
    *worker = (gn_worker){job, context, seconds, .lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&worker->wake, &monotonic);
    pthread_condattr_destroy(&monotonic);
    int failure = pthread_create(&worker->thread, NULL, work, worker);
    if (failure)
        gn_die("cannot start a thread: %s. Check `ulimit -u`.", strerror(failure));
    return worker;
}

gn_worker *gn_worker_start(void (*job)(void *), void *context)
{
    return gn_worker_repeat(job, context, 0);
}

void gn_worker_finish(gn_worker *worker)
{
    if (!worker)
        return;
    pthread_mutex_lock(&worker->lock);
    worker->finishing = true;
    pthread_cond_signal(&worker->wake);
    pthread_mutex_unlock(&worker->lock);
    pthread_join(worker->thread, NULL);
    pthread_cond_destroy(&worker->wake);
    free(worker);
}
