/* extractor.h: runs a feature network on a device, as a guest in another machine's arena. So it
 * allocates nothing there, and must upload its weights whenever other programs have run. */
#ifndef GN_METRICS_EXTRACTOR_H
#define GN_METRICS_EXTRACTOR_H

#include "metrics/feature_net.h"
#include "metrics/pictures.h"
#include "runtime/machine.h"

typedef struct {
    const gn_feature_net *net;
    int width;       /* of a feature */
    char sha256[17]; /* how the file's hash begins */
    bool standard;
} gn_extractor_info;

typedef struct gn_extractor gn_extractor;

/* Reads a .pth or safetensors file, tells which network it holds, and checks every shape.
 * Collective; NULL on all ranks if any fails. */
gn_extractor *gn_extractor_open(gn_comm *comm, const char *path, gn_error *err);
void gn_extractor_close(gn_extractor *extractor); /* accepts NULL */
const gn_extractor_info *gn_extractor_about(const gn_extractor *extractor);

/* The arena that it needs to run at all, or with `roomy` to run at full speed. */
int64_t gn_extractor_arena(const gn_extractor *extractor, const gn_target *target, bool roomy);

/* Moves into the arena of `host`, with the largest batch that fits. Leave before `host` is freed.
 * Entering is collective. */
bool gn_extractor_enter(gn_extractor *extractor, gn_machine *host, const gn_target *target,
                        gn_error *err);
void gn_extractor_leave(gn_extractor *extractor);

/* How many pictures to pass to gn_extractor_run, to make up for the upload of the weights. */
int gn_extractor_appetite(const gn_extractor *extractor);

/* Fills `features` [count, width] for pictures [first, first + count) of gn_pictures_read. */
bool gn_extractor_run(gn_extractor *extractor, const gn_pictures *pictures, int64_t chosen,
                      int64_t first, int count, float *features, gn_error *err);

#endif
