/* spellings.h: the originals' programs and flags, and what each stands for here. */
#ifndef GN_CLI_SPELLINGS_H
#define GN_CLI_SPELLINGS_H

#include <stdbool.h>

/* Where a spelling holds. A line that trains has GN_IN_TRAINING, and the bit of its family. */
enum {
    GN_IN_TRAINING = 1 << 0,
    GN_IN_STYLEGAN = 1 << 1,
    GN_IN_PIX2PIX = 1 << 2, /* with CycleGAN and colourisation */
    GN_IN_LUCIDRAINS = 1 << 3,
    GN_IN_LUA = 1 << 4,
    GN_IN_TRANSLATE = 1 << 5,
    GN_IN_GENERATE = 1 << 6,
    GN_IN_PROJECT = 1 << 7,
    GN_IN_EVAL = 1 << 8,
    GN_IN_PACK = 1 << 9,
    GN_IN_EXPORT = 1 << 10,
    GN_IN_LUA_LINE = 1 << 11, /* one with Lua's single dashes */
};

/* With neither `means` nor `refusal`, the flag is needless. */
typedef struct {
    unsigned where;
    const char *names;  /* "a|b" */
    const char *values; /* the row is only for these; NULL for any */
    bool is_switch;     /* which means nothing when it is off */
    const char *means;  /* our flags; a $ at the end of one is the value */
    const char *refusal;
} gn_spelling;

/* The first row that fits counts. Ends with {0}. */
extern const gn_spelling gn_spellings[];

typedef struct {
    const char *names;
    const char *command;  /* NULL if there is none */
    const char *defaults; /* the program's, where ours differ; or else what to do */
} gn_script;

extern const gn_script gn_scripts[];

#endif
