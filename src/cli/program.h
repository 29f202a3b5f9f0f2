/* program.h: the whole program, as a function. */
#ifndef GN_CLI_PROGRAM_H
#define GN_CLI_PROGRAM_H

#include "recipes/recipe.h"

/* Runs the command in `argv` and gives its exit status. `families` are further values of --cfg:
 * a list that ends in NULL, or NULL. It owns the process (MPI, signals, standard output), so call
 * it once, from main(). */
int gn_main(int argc, char **argv, const gn_family *const *families);

#endif
