/* line.h: a command line while it is being put into our own words. */
#ifndef GN_CLI_LINE_H
#define GN_CLI_LINE_H

#include "base/memory.h"

/* Start from {0}. Every text that these calls return lives until gn_line_free. */
typedef struct {
    const char *command;
    GN_LIST(char *) words; /* after the command */
    int added;             /* the first so many are ours, so that what the user typed counts last */
    const char *needless;  /* the flags that were dropped, with commas; or NULL */
    GN_LIST(char *) texts;
} gn_line;

/* A flag among the words. */
typedef struct {
    int at, count; /* its words */
    const char *name;
    size_t length;     /* of the name */
    const char *value; /* "1" for a bare switch, and "" where another flag lacks its value */
} gn_line_flag;

void gn_line_free(gn_line *line);
char *gn_line_text(gn_line *line, const char *format, ...) GN_PRINTF(2, 3);

/* Adds one word. */
void gn_line_add(gn_line *line, const char *format, ...) GN_PRINTF(2, 3);

/* Adds the words of `pattern`, in each of which $ stands for `value`. */
void gn_line_add_all(gn_line *line, const char *pattern, const char *value);

/* Whether the word `at` is a flag, and not after "--". */
bool gn_line_flag_at(const gn_line *line, int at, bool is_switch, gn_line_flag *flag);
void gn_line_remove(gn_line *line, const gn_line_flag *flag);
void gn_line_drop(gn_line *line, const gn_line_flag *flag); /* removes it as needless */

/* `names` is "a|b". The last value counts. The `take` calls remove the flag. */
bool gn_line_has(const gn_line *line, const char *names);
const char *gn_line_peek(const gn_line *line, const char *names, const char *fallback);
const char *gn_line_take(gn_line *line, const char *names, const char *fallback);
bool gn_line_take_switch(gn_line *line, const char *names);

/* Fails, and gives `fallback`, unless the value is a whole number from `least` to `most`. */
int gn_line_take_int(gn_line *line, const char *name, int fallback, int least, int most,
                     gn_error *err);

#endif
