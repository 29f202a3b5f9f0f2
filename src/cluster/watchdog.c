#include "cluster/watchdog.h"

#include <math.h>
#include <pthread.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/worker.h"
#include "cluster/roll_call.h"

/* What the main thread last said. `events` counts its calls, and so stands still in a stall. */
static struct {
    pthread_mutex_t lock;
    gn_text phase;
    const char *errand, *advice;
    bool named; /* a phase */
    int waits;
    uint64_t events;
} said = {PTHREAD_MUTEX_INITIALIZER, {"start-up"}};

/* Time is counted in rounds of the thread, so that a suspended job does not look stalled. */
static struct {
    gn_worker *thread;
    gn_roll_call *roll;
    clockid_t main_clock;
    bool patient, alone;
    double limit, round;
    uint64_t events;
    double main_time, still, idle; /* seconds: without an event; without computing either */
    double unswept;                /* seconds since this rank last said that it works */
} dog;

static bool main_thread_computes(void)
{
    struct timespec used = {0};
    clock_gettime(dog.main_clock, &used);
    double before = dog.main_time;
    dog.main_time = (double)used.tv_sec + 1e-9 * (double)used.tv_nsec;
    return dog.main_time - before > dog.round / 1000;
}

/* Whether any rank is at work. One that is takes the others' answers away now and then. */
static bool somebody_works(bool this_rank)
{
    dog.unswept += dog.round;
    if (this_rank && !dog.alone && dog.unswept >= dog.limit / 4) {
        gn_roll_call_dismiss(dog.roll);
        dog.unswept = 0;
    }
    return this_rank || gn_roll_call_is_dismissed(dog.roll);
}

static void watch(void *unused)
{
    (void)unused;
    pthread_mutex_lock(&said.lock);
    gn_stall stall = {.phase = said.errand ? gn_textf("%s", said.errand) : said.phase,
                      .advice = said.advice,
                      .seconds = dog.limit};
    bool waiting = said.waits > 0, moved = said.events != dog.events;
    bool may_sleep = dog.alone && !said.named; /* on a pipe, say, and it holds up nobody */
    dog.events = said.events;
    pthread_mutex_unlock(&said.lock);

    bool computing = main_thread_computes() && !waiting; /* MPI spins while it waits */
    if (dog.patient && somebody_works(moved || computing || may_sleep))
        moved = true;
    dog.still = moved ? 0 : dog.still + dog.round;
    dog.idle = moved || computing ? 0 : dog.idle + dog.round;
    if (dog.still < dog.limit / 2) {
        gn_roll_call_withdraw(dog.roll);
        return;
    }
    /* Should the file system be what hangs, the alarm still ends this process. */
    alarm((unsigned)dog.limit + 60);
    gn_roll_call_answer(dog.roll, stall.phase.s, waiting);
    if (dog.idle >= dog.limit) {
        gn_roll_call_announce(dog.roll, &stall);
        _exit(GN_EXIT_FAILED);
    }
    alarm(0);
}

static void start(gn_comm *comm, double seconds, const char *folder, bool patient)
{
    GN_ASSERT(seconds > 0);
    gn_roll_call *roll = gn_roll_call_new(comm, folder, !patient);
    gn_watchdog_stop();
    dog.roll = roll;
    dog.patient = patient;
    dog.alone = comm->size == 1;
    dog.limit = seconds;
    dog.round = fmin(seconds / 16, 1);
    dog.still = dog.idle = dog.unswept = 0;
    pthread_getcpuclockid(pthread_self(), &dog.main_clock);
    dog.thread = gn_worker_repeat(watch, NULL, dog.round);
}

void gn_watchdog_start_patient(gn_comm *comm, double seconds, const char *folder)
{
    start(comm, seconds, folder, true);
}

void gn_watchdog_start(gn_comm *comm, double seconds, const char *run_folder)
{
    start(comm, seconds, run_folder, false);
}

void gn_watchdog_stop(void)
{
    gn_worker_finish(dog.thread);
    gn_roll_call_free(dog.roll);
    dog.thread = NULL;
    dog.roll = NULL;
}

static void say(const char *phase, int waits)
{
    pthread_mutex_lock(&said.lock);
    said.named |= phase != NULL;
    if (phase)
        said.phase = gn_textf("%s", phase);
    said.waits += waits;
    said.events++;
    pthread_mutex_unlock(&said.lock);
}

void gn_watchdog_phase(const char *name)
{
    say(name, 0);
}

void gn_watchdog_wait_begin(void)
{
    say(NULL, 1);
}

void gn_watchdog_wait_end(void)
{
    say(NULL, -1);
}

static void set_errand(const char *name, const char *advice)
{
    pthread_mutex_lock(&said.lock);
    said.errand = name;
    said.advice = advice;
    pthread_mutex_unlock(&said.lock);
}

void gn_watchdog_errand_begin(const char *name, const char *advice)
{
    set_errand(name, advice);
    gn_watchdog_wait_begin();
}

void gn_watchdog_errand_end(void)
{
    gn_watchdog_wait_end();
    set_errand(NULL, NULL);
}
