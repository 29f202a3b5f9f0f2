#include "cli/line.h"

#include <ctype.h>
#include <stdarg.h>
#include <string.h>

#include "base/option_value.h"

void gn_line_free(gn_line *line)
{
    GN_EACH (text, line->texts)
        free(*text);
    free(line->texts.at);
    free(line->words.at);
}

static __attribute__((format(printf, 2, 0))) char *keep(gn_line *line, const char *format,
                                                        va_list args)
{
    char *text = NULL;
    int length = vasprintf(&text, format, args);
    GN_ASSERT(length >= 0);
    GN_PUSH(line->texts, text);
    return text;
}

char *gn_line_text(gn_line *line, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = keep(line, format, args);
    va_end(args);
    return text;
}

void gn_line_add(gn_line *line, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *word = keep(line, format, args);
    va_end(args);
    GN_PUSH(line->words, word);
    char **place = line->words.at + line->added++;
    memmove(place + 1, place, (size_t)(line->words.count - line->added) * sizeof *place);
    *place = word;
}

void gn_line_add_all(gn_line *line, const char *pattern, const char *value)
{
    while (pattern && *pattern) {
        int length = (int)strcspn(pattern, " ");
        bool filled = pattern[length - 1] == '$';
        gn_line_add(line, "%.*s%s", length - filled, pattern, filled ? value : "");
        pattern += length + (pattern[length] == ' ');
    }
}

static bool is_flag(const char *word)
{
    return word[0] == '-' && (word[1] == '-' || isalpha((unsigned char)word[1]));
}

bool gn_line_flag_at(const gn_line *line, int at, bool is_switch, gn_line_flag *flag)
{
    for (int i = 0; i <= at; i++)
        if (strcmp(line->words.at[i], "--") == 0)
            return false;
    const char *word = line->words.at[at];
    const char *next = at + 1 < line->words.count ? line->words.at[at + 1] : "--";
    if (!is_flag(word))
        return false;
    word += word[1] == '-' ? 2 : 1;
    *flag = (gn_line_flag){.at = at,
                           .count = 1,
                           .name = word,
                           .length = strcspn(word, "="),
                           .value = is_switch ? "1" : ""};
    if (word[flag->length]) {
        flag->value = word + flag->length + 1;
    } else if (is_switch ? gn_switch_word(next) >= 0 : !is_flag(next)) {
        flag->value = next;
        flag->count = 2;
    }
    return true;
}

void gn_line_remove(gn_line *line, const gn_line_flag *flag)
{
    char **place = line->words.at + flag->at;
    line->words.count -= flag->count;
    line->added -= flag->at < line->added ? flag->count : 0;
    memmove(place, place + flag->count, (size_t)(line->words.count - flag->at) * sizeof *place);
}

void gn_line_drop(gn_line *line, const gn_line_flag *flag)
{
    const char *word = line->words.at[flag->at], *earlier = line->needless;
    line->needless = gn_line_text(line, "%s%s%.*s", earlier ? earlier : "", earlier ? ", " : "",
                                  (int)strcspn(word, "="), word);
    gn_line_remove(line, flag);
}

static bool find_last(const gn_line *line, const char *names, bool is_switch, gn_line_flag *flag)
{
    for (int at = line->words.count - 1; at >= 0; at--)
        if (gn_line_flag_at(line, at, is_switch, flag) &&
            gn_word_listed(names, flag->name, flag->length))
            return true;
    return false;
}

bool gn_line_has(const gn_line *line, const char *names)
{
    return find_last(line, names, false, &(gn_line_flag){0});
}

const char *gn_line_peek(const gn_line *line, const char *names, const char *fallback)
{
    gn_line_flag flag;
    return find_last(line, names, false, &flag) && *flag.value ? flag.value : fallback;
}

/* A flag that lacks its value stays, for the parser to refuse. */
const char *gn_line_take(gn_line *line, const char *names, const char *fallback)
{
    const char *value = gn_line_peek(line, names, fallback);
    for (gn_line_flag flag; find_last(line, names, false, &flag) && *flag.value;)
        gn_line_remove(line, &flag);
    return value;
}

bool gn_line_take_switch(gn_line *line, const char *names)
{
    gn_line_flag flag;
    bool on = find_last(line, names, true, &flag) && gn_switch_word(flag.value) == 1;
    while (find_last(line, names, true, &flag) && gn_switch_word(flag.value) >= 0)
        gn_line_remove(line, &flag);
    return on;
}

int gn_line_take_int(gn_line *line, const char *name, int fallback, int least, int most,
                     gn_error *err)
{
    const char *text = gn_line_take(line, name, "None");
    gn_option option = {.name = name, .type = GN_INT, .min = least, .max = most};
    gn_option_value value = {0};
    bool read = strcmp(text, "None") != 0 && gn_option_convert(&option, text, &value, err);
    free(value.text);
    return read ? (int)value.number : fallback;
}
