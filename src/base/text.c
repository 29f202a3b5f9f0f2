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
