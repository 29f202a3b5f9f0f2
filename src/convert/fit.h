/* fit.h: whether a file's tensors are those of a model. */
#ifndef GN_CONVERT_FIT_H
#define GN_CONVERT_FIT_H

#include "recipes/recipe.h"
#include "weights/tensors.h"

/* A file may leave out whole networks, but each one that it has must be exactly the model's.
 * Nothing is compiled or run. Not collective. */
bool gn_check_fit(const gn_recipe *recipe, const gn_tensors *tensors, gn_error *err);

#endif
