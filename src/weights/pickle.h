/* pickle.h: Python's pickles, read as data. The stack machine runs over inert values: a call is
 * recorded and never made. The input may be hostile, so values and steps are bounded. */
#ifndef GN_WEIGHTS_PICKLE_H
#define GN_WEIGHTS_PICKLE_H

#include "base/memory.h"
#include "base/text.h"

typedef struct {
    const char *at; /* not terminated */
    size_t size;
} gn_bytes;

typedef enum {
    GN_PICKLED_NONE,
    GN_PICKLED_INT,        /* `integer`; also true and false. Only the low 64 bits are kept */
    GN_PICKLED_REAL,       /* `real` */
    GN_PICKLED_TEXT,       /* `text`; also bytes */
    GN_PICKLED_LIST,       /* `items`; also a tuple or a set */
    GN_PICKLED_DICT,       /* `items` are key, value, key, value ... */
    GN_PICKLED_GLOBAL,     /* `global` */
    GN_PICKLED_CALL,       /* of `global`, with the arguments `items` */
    GN_PICKLED_PERSISTENT, /* a reference to data outside the pickle, described by `items` */
} gn_pickled_kind;

/* Values may be shared and may contain themselves, so bound any walk over them. */
typedef struct gn_pickled gn_pickled;
struct gn_pickled {
    gn_pickled_kind kind;
    union {
        int64_t integer;
        double real;
        gn_bytes text; /* points into the input */
        const char *global;
    };
    GN_LIST(gn_pickled *) items;
    const gn_pickled *keywords; /* of a call, or NULL */
    const gn_pickled *state;    /* what Python would give to its __setstate__, or NULL */
};

/* Owns the values of any number of pickles. Start from {globals}. */
typedef struct {
    /* Patterns for the "module.name" of each global that may appear, ending with NULL. Of these,
     * collections.OrderedDict and names ending in EasyDict make dicts. */
    const char *const *globals;
    GN_LIST(gn_pickled *) values;
    GN_LIST(char *) names; /* of the globals that did appear */
    int64_t steps;
} gn_unpickler;

/* Reads the pickle at the start of `input`, and moves `input` past it. NULL on failure. */
const gn_pickled *gn_unpickle(gn_unpickler *unpickler, gn_bytes *input, gn_error *err);
void gn_unpickler_free(gn_unpickler *unpickler);

/* All of these accept NULL and values of other kinds, so look-ups can be chained. */
const gn_pickled *gn_pickled_item(const gn_pickled *value, int index);
const gn_pickled *gn_pickled_get(const gn_pickled *dict, const char *key);
bool gn_pickled_is(const gn_pickled *value, gn_pickled_kind kind);
bool gn_pickled_says(const gn_pickled *value, const char *text);
bool gn_pickled_calls(const gn_pickled *value, const char *global);
int64_t gn_pickled_int(const gn_pickled *value, int64_t fallback);
bool gn_pickled_is_numpy(const gn_pickled *value,
                         const char *function);    /* a call, in any version */
double gn_pickled_number(const gn_pickled *value); /* Python's or NumPy's; else NaN */
gn_text gn_pickled_text(const gn_pickled *value);  /* short and printable, for a message */

#endif
