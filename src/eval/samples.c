#include "eval/samples.h"

#include "recipes/recipe.h"

void gn_put_samples(gn_engine *engine, const gn_samples *samples)
{
    for (int side = 0; side < 2 && samples->images[side]; side++)
        gn_engine_put(engine, gn_picture_port(side).s, samples->images[side]);
    if (samples->labels)
        gn_engine_put(engine, GN_PORT_LABEL, samples->labels);
}
