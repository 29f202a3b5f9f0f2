/* option_value.h: the text of one flag, checked and converted. Private to options.c. */
#ifndef GN_BASE_OPTION_VALUE_H
#define GN_BASE_OPTION_VALUE_H

#include "base/options.h"

typedef struct {
    char *text; /* NULL where there is no value */
    double number;
    gn_size size;
} gn_option_value;

/* On success the caller frees value->text. */
bool gn_option_convert(const gn_option *option, const char *text, gn_option_value *value,
                       gn_error *err);

/* 0 or 1 for a word that a switch takes, else -1. */
int gn_switch_word(const char *text);

/* Whether the first `length` characters of `word` are among "a|b|c", with _ and - alike. */
bool gn_word_listed(const char *list, const char *word, size_t length);

#endif
