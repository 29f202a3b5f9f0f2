/* text.h: short strings by value, for names and for quantities in messages. */
#ifndef GN_BASE_TEXT_H
#define GN_BASE_TEXT_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* Needs no freeing: printf("%s", gn_bytes_text(n).s). Not for paths, which may be longer. */
typedef struct {
    char s[192];
} gn_text;

gn_text gn_textf(const char *format, ...) GN_PRINTF(1, 2);
gn_text gn_bytes_text(int64_t bytes);     /* "3.5 GiB" */
gn_text gn_duration_text(double seconds); /* "14m 02s" */
gn_text gn_count_text(int64_t count);     /* "30,034,338" */

/* Copies `length` bytes so that they cannot drive a terminal or forge a line: control characters,
 * those that reverse the text's direction, and bytes that are not UTF-8 become \xNN. Tabs stay, and
 * so does a line break before an indent. `to` needs room for GN_ESCAPED_SIZE(length). Gives the end
 * of the result, where it has put a 0. */
char *gn_escape(char *to, const char *text, size_t length);
#define GN_ESCAPED_SIZE(length) (4 * (length) + 1)

bool gn_starts_with(const char *text, const char *prefix);
bool gn_ends_with(const char *text, const char *suffix);

/* Insertions, deletions and replacements that turn `a` into `b`, ignoring case. */
int gn_edit_distance(const char *a, const char *b);

#endif
