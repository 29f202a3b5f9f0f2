#include "cpu/team.h"

#include <limits.h>
#include <linux/futex.h>
#include <omp.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <strings.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/memory.h"

/* Longer than most gaps between shares, and far shorter than a time slice. A thread that sleeps
 * leaves its core to the one that it waits for. */
#define SPIN_SECONDS 100e-6

enum { CACHE_LINE = 64 };

/* A counter that threads wait on. */
typedef struct {
    alignas(CACHE_LINE) atomic_uint value;
    atomic_int sleepers, core; /* of the thread that last advanced it */
} signal_word;

typedef struct {
    atomic_bool open;
    char apart[CACHE_LINE - 1];
} offer;

struct gn_team {
    void (*run)(const void *context, int share);
    const void *context;
    double spin_seconds;
    offer *offers; /* one for each thread */
    atomic_bool dismissed;
    signal_word rounds, finished; /* begun by the leader; shares done by the others */
};

static void advance(signal_word *word)
{
    atomic_store_explicit(&word->core, sched_getcpu(), memory_order_relaxed);
    word->value++;
    if (word->sleepers > 0)
        syscall(SYS_futex, &word->value, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

/* Gives the word's value once it differs from `seen`. To spin on the core of the thread that will
 * advance it would only hold that thread up. */
static unsigned await(signal_word *word, unsigned seen, double spin_seconds)
{
    if (word->core == sched_getcpu())
        spin_seconds = 0;
    for (double end = gn_now() + spin_seconds; word->value == seen;) {
        if (gn_now() < end)
            continue;
        word->sleepers++;
        syscall(SYS_futex, &word->value, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
        word->sleepers--;
    }
    return word->value;
}

static bool take(gn_team *team, int share)
{
    return team->offers[share].open && atomic_exchange(&team->offers[share].open, false);
}

static void stand_by(gn_team *team, int thread)
{
    for (unsigned round = 0; !team->dismissed;) {
        round = await(&team->rounds, round, team->spin_seconds);
        if (take(team, thread)) {
            GN_ASSERT(team->run);
            team->run(team->context, thread);
            advance(&team->finished);
        }
    }
}

void gn_team_share(gn_team *team, int count, void (*run)(const void *context, int share),
                   const void *context)
{
    team->run = run;
    team->context = context;
    unsigned finished = team->finished.value, all = finished;
    for (int share = 1; share < count; share++)
        team->offers[share].open = true;
    advance(&team->rounds);
    run(context, 0);
    for (int share = 1; share < count; share++) {
        if (take(team, share))
            run(context, share);
        else
            all++;
    }
    while (finished != all)
        finished = await(&team->finished, finished, team->spin_seconds);
}

/* The threads are OpenMP's, so that its variables place them, and oneDNN starts no more. */
void gn_team_run(int threads, void (*lead)(gn_team *team, void *context), void *context)
{
    const char *policy = getenv("OMP_WAIT_POLICY");
    gn_team team = {.spin_seconds = policy && strcasecmp(policy, "passive") == 0 ? 0 : SPIN_SECONDS,
                    .offers = GN_NEW(offer, threads)};
#pragma omp parallel num_threads(threads)
    if (omp_get_thread_num() > 0) {
        stand_by(&team, omp_get_thread_num());
    } else {
        lead(&team, context);
        team.dismissed = true;
        advance(&team.rounds);
    }
    free(team.offers);
}
