/* extractor.h: runs a feature network as a guest of an engine. Its weights lie in the host's arena,
 * and so are uploaded again whenever other routines have run. */
#ifndef GN_EVAL_EXTRACTOR_H
#define GN_EVAL_EXTRACTOR_H

#include "engine/engine.h"
#include "eval/pictures.h"
#include "models/feature_net.h"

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

/* Adds a guest to `host`, which is laid out and not yet planned. Its arena grows until one picture
 * fits, or with `roomy` until the network runs at full speed. */
void gn_extractor_add(gn_extractor *extractor, gn_engine *host, const gn_target *target,
                      bool roomy);

/* How many pictures to pass to gn_extractor_run, to make up for the upload of the weights. */
int gn_extractor_appetite(const gn_extractor *extractor);

/* Fills `features` [count, width] for pictures [first, first + count) of gn_pictures_read. */
bool gn_extractor_run(gn_extractor *extractor, const gn_pictures *pictures, int64_t chosen,
                      int64_t first, int count, float *features, gn_error *err);

#endif
