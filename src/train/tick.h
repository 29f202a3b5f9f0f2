/* tick.h: what happened between two lines of progress. */
#ifndef GN_TRAIN_TICK_H
#define GN_TRAIN_TICK_H

#include "train/feeder.h"
#include "train/health.h"

typedef struct {
    int64_t images;
    double began, comm_seconds; /* clocks at its start */
    double polling;             /* seconds in the ranks' vote after each step */
    bool warned_of_data;
    gn_health health; /* has the tick's readings */
} gn_tick;

void gn_tick_begin(gn_tick *tick, const gn_setup *setup, gn_feeder *feeder);

/* After gn_health_check, gives the tick's line for stats.jsonl, which the caller owns. Warns of
 * starving and of losses that are not finite. Collective. */
json_t *gn_tick_end(gn_tick *tick, const gn_setup *setup, const gn_feeder *feeder, int64_t number,
                    double run_seconds);

/* Sets the line's "rank_peak_rss". Collective. */
void gn_tick_note_memory(json_t *line, gn_comm *comm);

void gn_tick_print(const json_t *line, const gn_recipe *recipe, int64_t length);

#endif
