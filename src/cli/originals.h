/* originals.h: puts a command line of one of the original programs into our words. A line that is
 * in our words already stays as it is. Nothing here is collective. */
#ifndef GN_CLI_ORIGINALS_H
#define GN_CLI_ORIGINALS_H

#include "cli/line.h"

/* words[0] is a command of ours or the name of an original's script. The line borrows the words,
 * and the caller frees it even after a failure.
 *
 * A few lines stand for several commands. Ask for `turn` 0, 1, ... while `*more` comes back set. */
bool gn_read_line(gn_line *line, int count, char *const *words, int ranks, int turn, bool *more,
                  gn_error *err);

/* The command that the line will come to, without a look at any file. */
const char *gn_command_of_line(int count, char *const *words);

/* original_runs.c: where each original keeps its runs, and what it does with them. `theirs` says
 * that the line is known to be the original's, so that its default folders hold. */
void gn_read_pix2pix_training(gn_line *line, bool theirs, gn_error *err);
void gn_read_pix2pix_test(gn_line *line, bool theirs, gn_error *err);
void gn_read_lua_training(gn_line *line, bool theirs);

/* Gives the number of turns. It may change the command. */
int gn_read_lucidrains(gn_line *line, bool theirs, int turn, gn_error *err);

#endif
