/* ganglion/model.h: a trainer of your own, in one C file. docs/extending.md is the tutorial.
 *
 * Write networks against graph.h, net.h and layers.h, describe their training as a gn_family
 * (recipe.h), and call gn_main. Unlike ganglion.h, these headers may change between releases: a
 * trainer is compiled for the release that it runs with. */
#ifndef GANGLION_MODEL_H
#define GANGLION_MODEL_H

#include "cli/program.h"
#include "graph/graph.h"
#include "nn/layers.h"
#include "recipes/families.h"

#endif
