/* options.h: one table of flags drives parsing, help and a run's options.json.
 *
 * Flags take --flag=value or --flag value, `_` and `-` are alike, and the last one counts.
 * Asking for a flag that no table declares is our mistake, and asserts. */
#ifndef GN_BASE_OPTIONS_H
#define GN_BASE_OPTIONS_H

#include <jansson.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>

#include "base/error.h"

typedef enum {
    GN_SWITCH,   /* bare, or 0, 1, true, false */
    GN_INT,      /* within [min, max] */
    GN_REAL,     /* finite, within [min, max] */
    GN_TEXT,     /* not empty */
    GN_CHOICE,   /* one of `values` */
    GN_BYTES,    /* 10G, 512M; powers of 1024; at least min */
    GN_SIZE,     /* N or WxH, each within [min, max] */
    GN_DURATION, /* H:MM:SS, MM:SS, D-H:MM:SS or seconds */
} gn_option_type;

/* A table ends with {0}. Tables are borrowed, so make them static. */
typedef struct {
    const char *name; /* without the dashes */
    gn_option_type type;
    const char *fallback; /* as a user would type it; NULL for none */
    const char *help;
    double min, max;     /* max 0 means no upper limit below 2^31 */
    const char *values;  /* "a|b|c" for a choice; else the placeholder in help, such as "FILE" */
    const char *aliases; /* "crop_size|image_size" */
    bool required;
    const char *bare; /* what it means without a value, where it is no switch and may have none */

    /* A run keeps a flag's value for good, unless the flag is one of these two. */
    bool changeable; /* remembered, but a later start may give another value */
    bool transient;  /* about one start, and not remembered */

    bool shapes;          /* the networks, so that --resume takes it from its file */
    const char *formerly; /* for a new flag: the value that runs stored without it ran with */
} gn_option;

typedef struct {
    int width, height;
} gn_size;

typedef struct gn_options gn_options;

gn_options *gn_options_new(void);
void gn_options_free(gn_options *options);

/* Declares more flags. One that is already declared is replaced. */
void gn_options_add(gn_options *options, const gn_option *table);

/* Parses the words after the command's name, which must outlive `options`. Words that are no
 * flags become operands. A failure has the status of wrong usage. */
bool gn_options_parse(gn_options *options, int count, char *const *words, gn_error *err);
bool gn_options_check_required(const gn_options *options, gn_error *err);

/* The last value of --name among `words`, or NULL: for a flag that decides which others exist. */
const char *gn_options_peek(int count, char *const *words, const char *name);

/* Sets a flag as if the user had typed it. */
bool gn_option_set(gn_options *options, const char *name, const char *value, gn_error *err);

/* Replaces the default by one that we worked out. A value that was given or adopted stays. */
void gn_option_suggest(gn_options *options, const char *name, const char *format, ...)
    GN_PRINTF(3, 4);

int gn_operand_count(const gn_options *options);
const char *gn_operand(const gn_options *options, int index);

const gn_option *gn_option_find(const gn_options *options, const char *name); /* or NULL */
bool gn_option_declared(const gn_options *options, const char *name);
bool gn_option_given(const gn_options *options, const char *name);   /* by the user */
bool gn_option_present(const gn_options *options, const char *name); /* given, or has a default */

/* A flag without a value reads as false, 0 or NULL. */
bool gn_option_on(const gn_options *options, const char *name);
int64_t gn_option_int(const gn_options *options, const char *name); /* also bytes */
double gn_option_real(const gn_options *options, const char *name); /* also seconds */
gn_size gn_option_size(const gn_options *options, const char *name);
const char *gn_option_text(const gn_options *options, const char *name); /* of any type */
bool gn_option_is(const gn_options *options, const char *name, const char *value);
int gn_option_choice(const gn_options *options, const char *name); /* its place among `values` */

/* The declared flags in order, for help and completion; NULL past the last. */
const gn_option *gn_options_at(const gn_options *options, int index);
const char *gn_option_placeholder(const gn_option *option);     /* NULL for a switch */
const char *gn_option_notable_default(const gn_option *option); /* NULL for none, or off */
void gn_options_print_help(const gn_options *options, FILE *out);

/* JSON has no NaN or infinity: those become null. */
static inline json_t *gn_json_number(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

/* An object with a key for each flag that has a value. The caller owns it. */
json_t *gn_options_to_json(const gn_options *options);

/* Takes a stored run's values for the flags that were left out, except transient ones. Those that
 * cannot change then count as given, and one that the user gave with another value is refused by
 * name. A null means that it had none, and keys that no table declares are ignored. */
bool gn_options_adopt(gn_options *options, const json_t *stored, gn_error *err);

/* Likewise, but only for flags that shape the networks, and the user's values go first. */
bool gn_options_adopt_shape(gn_options *options, const json_t *stored, gn_error *err);

/* Whether the flag has the value that a stored run had. That run's is put in `was`, as it would be
 * typed, or NULL if it had none; the caller frees it. */
bool gn_option_as_stored(const gn_options *options, const char *name, const json_t *stored,
                         char **was);

#endif
