#include "base/option_value.h"

#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "base/text.h"

static const char *find_word(const char *list, const char *word, size_t length)
{
    while (list && *list) {
        size_t span = strcspn(list, "|"), i = 0;
        while (span == length && i < length &&
               (list[i] == word[i] || (strchr("_-", list[i]) && strchr("_-", word[i]))))
            i++;
        if (span == length && i == length)
            return list;
        list += span + (list[span] == '|');
    }
    return NULL;
}

bool gn_word_listed(const char *list, const char *word, size_t length)
{
    return find_word(list, word, length) != NULL;
}

int gn_switch_word(const char *text)
{
    static const char *const words[] = {"0", "1", "false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; i < GN_COUNT(words); i++)
        if (strcasecmp(text, words[i]) == 0)
            return (int)(i % 2);
    return -1;
}

/* Reads a finite number and moves past it. */
static bool take_number(const char **text, double *number)
{
    char *end = NULL;
    *number = strtod(*text, &end);
    bool found = end != *text && isfinite(*number) && !isspace((unsigned char)**text);
    *text = end;
    return found;
}

static bool read_bytes(const char *text, double *bytes)
{
    static const char units[] = "KMGT";
    if (!take_number(&text, bytes))
        return false;
    const char *unit = *text ? strchr(units, toupper((unsigned char)*text)) : NULL;
    if (unit) {
        *bytes = ldexp(*bytes, 10 * (int)(unit - units + 1));
        text++;
    }
    *bytes = floor(*bytes);
    bool ends = !*text || strcasecmp(text, "B") == 0 || strcasecmp(text, "iB") == 0;
    return ends && *bytes < 0x1p62;
}

static bool read_duration(const char *text, double *seconds)
{
    double days = 0, part = 0;
    bool has_days = strchr(text, '-') != NULL;
    if (has_days && (!take_number(&text, &days) || *text++ != '-' || days < 0))
        return false;
    int parts = 0;
    for (*seconds = 0; parts == 0 || *text; parts++) {
        if ((parts > 0 && *text++ != ':') || !take_number(&text, &part) || part < 0)
            return false;
        *seconds = *seconds * 60 + part;
    }
    if (has_days) /* as in Slurm, what follows the days begins with hours */
        *seconds = *seconds * pow(60, 3 - parts) + days * 86400;
    return parts <= 3 && *seconds > 0;
}

static double upper_limit(const gn_option *option)
{
    return option->max != 0 ? option->max : INT_MAX;
}

static bool read_size(const gn_option *option, const char *text, gn_size *size)
{
    long sides[2] = {0, 0};
    for (int i = 0; i < 2; i++) {
        char *end = NULL;
        if (!isdigit((unsigned char)*text))
            return false;
        sides[i] = sides[1] = strtol(text, &end, 10);
        if ((double)sides[i] < fmax(option->min, 1) || (double)sides[i] > upper_limit(option))
            return false;
        if (!*end)
            break;
        if (i == 1 || tolower((unsigned char)*end) != 'x')
            return false;
        text = end + 1;
    }
    *size = (gn_size){(int)sides[0], (int)sides[1]};
    return true;
}

static bool read_number(const gn_option *option, const char *text, double *number)
{
    return take_number(&text, number) && !*text && *number >= option->min &&
           *number <= upper_limit(option) && (option->type == GN_REAL || *number == floor(*number));
}

static gn_text expectation(const gn_option *option)
{
    gn_text range = option->max != 0 ? gn_textf("from %.12g to %.12g", option->min, option->max)
                                     : gn_textf("from %.12g to 2^31", option->min);
    switch (option->type) {
    case GN_SWITCH:
        return gn_textf("0, 1, true or false");
    case GN_INT:
        return gn_textf("a whole number %s", range.s);
    case GN_REAL:
        return gn_textf("a number %s", range.s);
    case GN_CHOICE: /* its values follow, as they may be too many for a gn_text */
        return gn_textf("one of ");
    case GN_BYTES:
        return gn_textf("an amount of memory such as 10G or 512M");
    case GN_SIZE:
        return gn_textf("a size such as 256 or 512x256, with sides %s", range.s);
    case GN_DURATION:
        return gn_textf("a length of time such as 3:55:00");
    case GN_TEXT:
        break;
    }
    return gn_textf("a value");
}

bool gn_option_convert(const gn_option *option, const char *text, gn_option_value *value,
                       gn_error *err)
{
    *value = (gn_option_value){0};
    const char *spelling = text;
    bool valid = *text != '\0';
    switch (option->type) {
    case GN_SWITCH:
        value->number = gn_switch_word(text);
        valid = value->number >= 0;
        break;
    case GN_INT:
    case GN_REAL:
        valid = read_number(option, text, &value->number);
        break;
    case GN_CHOICE:
        spelling = find_word(option->values, text, strlen(text));
        valid = spelling != NULL;
        for (const char *c = option->values; valid && c < spelling; c++)
            value->number += *c == '|';
        break;
    case GN_BYTES:
        valid = read_bytes(text, &value->number) && value->number >= option->min;
        break;
    case GN_SIZE:
        valid = read_size(option, text, &value->size);
        break;
    case GN_DURATION:
        valid = read_duration(text, &value->number);
        break;
    case GN_TEXT:
        break;
    }
    if (!valid)
        return gn_fail_usage(err, "--%s takes %s%s, not '%s'.", option->name, expectation(option).s,
                             option->type == GN_CHOICE ? option->values : "", text);
    value->text = gn_format("%.*s", (int)strlen(text), spelling);
    return true;
}
