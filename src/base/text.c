#include "base/text.h"

#include <ctype.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"

gn_text gn_textf(const char *format, ...)
{
    gn_text text;
    va_list args;
    va_start(args, format);
    vsnprintf(text.s, sizeof text.s, format, args);
    va_end(args);
    return text;
}

gn_text gn_bytes_text(int64_t bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB"};
    if (bytes < 1024)
        return gn_textf("%lld bytes", (long long)bytes);
    double amount = (double)bytes / 1024;
    size_t unit = 0;
    for (; amount >= 1024 && unit + 1 < GN_COUNT(units); unit++)
        amount /= 1024;
    return gn_textf("%.*f %s", amount < 10 ? 2 : 1, amount, units[unit]);
}

gn_text gn_duration_text(double seconds)
{
    long long s = llround(fmin(fmax(seconds, 0), 1e12));
    if (s < 60)
        return gn_textf("%llds", s);
    if (s < 3600)
        return gn_textf("%lldm %02llds", s / 60, s % 60);
    if (s < 86400)
        return gn_textf("%lldh %02lldm", s / 3600, s / 60 % 60);
    return gn_textf("%lldd %02lldh", s / 86400, s / 3600 % 24);
}

gn_text gn_count_text(int64_t count)
{
    gn_text digits = gn_textf("%lld", (long long)count), text = {{0}};
    size_t length = strlen(digits.s), end = 0;
    for (size_t i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0 && digits.s[i - 1] != '-')
            text.s[end++] = ',';
        text.s[end++] = digits.s[i];
    }
    return text;
}

/* The bytes of the UTF-8 character at `text`, or 0 if there is none or it is a control. */
static size_t printable_bytes(const unsigned char *text, size_t left)
{
    static const uint32_t least[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};
    if (text[0] < 0x80)
        return (text[0] >= ' ' && text[0] != 0x7f) || text[0] == '\t';
    size_t bytes = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
    if (text[0] < 0xc2 || text[0] > 0xf4 || bytes > left)
        return 0;
    uint32_t code = text[0] & (0x7fU >> bytes);
    for (size_t i = 1; i < bytes; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    bool layout = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    bool invalid = code < least[bytes] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff);
    return layout || invalid ? 0 : bytes;
}

char *gn_escape(char *to, const char *text, size_t length)
{
    for (const char *end = text + length; text < end;) {
        size_t left = (size_t)(end - text);
        bool continues = left > 2 && gn_starts_with(text, "\n  ");
        size_t bytes = continues ? 1 : printable_bytes((const unsigned char *)text, left);
        if (bytes > 0)
            to = mempcpy(to, text, bytes);
        else
            to += snprintf(to, sizeof "\\xff", "\\x%02x", (unsigned char)*text);
        text += GN_MAX(bytes, 1);
    }
    *to = '\0';
    return to;
}

bool gn_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool gn_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && strcmp(text + length - tail, suffix) == 0;
}

int gn_edit_distance(const char *a, const char *b)
{
    int length = (int)strlen(b);
    int *row = GN_NEW(int, length + 1);
    for (int j = 0; j <= length; j++)
        row[j] = j;
    for (; *a; a++) {
        int diagonal = row[0]++;
        for (int j = 1; j <= length; j++) {
            int replace =
                diagonal + (tolower((unsigned char)*a) != tolower((unsigned char)b[j - 1]));
            diagonal = row[j];
            row[j] = GN_MIN(replace, GN_MIN(row[j], row[j - 1]) + 1);
        }
    }
    int distance = row[length];
    free(row);
    return distance;
}
