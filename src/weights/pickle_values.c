/* Looking into what a pickle held. */
#include <math.h>
#include <string.h>

#include "weights/pickle.h"

bool gn_pickled_is(const gn_pickled *value, gn_pickled_kind kind)
{
    return value && value->kind == kind;
}

const gn_pickled *gn_pickled_item(const gn_pickled *value, int index)
{
    return value && index < value->items.count ? value->items.at[index] : NULL;
}

const gn_pickled *gn_pickled_get(const gn_pickled *dict, const char *key)
{
    for (int i = gn_pickled_is(dict, GN_PICKLED_DICT) ? dict->items.count : 0; i > 0; i -= 2)
        if (gn_pickled_says(dict->items.at[i - 2], key))
            return dict->items.at[i - 1];
    return NULL;
}

bool gn_pickled_says(const gn_pickled *value, const char *text)
{
    return gn_pickled_is(value, GN_PICKLED_TEXT) && value->text.size == strlen(text) &&
           memcmp(value->text.at, text, value->text.size) == 0;
}

bool gn_pickled_calls(const gn_pickled *value, const char *global)
{
    return gn_pickled_is(value, GN_PICKLED_CALL) && strcmp(value->global, global) == 0;
}

int64_t gn_pickled_int(const gn_pickled *value, int64_t fallback)
{
    return gn_pickled_is(value, GN_PICKLED_INT) ? value->integer : fallback;
}

bool gn_pickled_is_numpy(const gn_pickled *value, const char *function)
{
    return gn_pickled_is(value, GN_PICKLED_CALL) && gn_starts_with(value->global, "numpy.") &&
           strcmp(strrchr(value->global, '.') + 1, function) == 0;
}

static double numpy_number(const gn_pickled *type, const gn_pickled *bytes)
{
    union {
        double f8;
        float f4;
        int64_t i8;
        int32_t i4;
    } number = {0};
    if (!gn_pickled_is(bytes, GN_PICKLED_TEXT) || bytes->text.size > sizeof number)
        return NAN;
    memcpy(&number, bytes->text.at, bytes->text.size);
    return gn_pickled_says(type, "f8")   ? number.f8
           : gn_pickled_says(type, "f4") ? (double)number.f4
           : gn_pickled_says(type, "i8") ? (double)number.i8
           : gn_pickled_says(type, "i4") ? (double)number.i4
                                         : (double)NAN;
}

double gn_pickled_number(const gn_pickled *value)
{
    if (gn_pickled_is_numpy(value, "scalar"))
        return numpy_number(gn_pickled_item(gn_pickled_item(value, 0), 0),
                            gn_pickled_item(value, 1));
    return gn_pickled_is(value, GN_PICKLED_REAL)  ? value->real
           : gn_pickled_is(value, GN_PICKLED_INT) ? (double)value->integer
                                                  : (double)NAN;
}

static gn_text printable(gn_bytes bytes)
{
    gn_text text = gn_textf("%.*s", (int)GN_MIN(bytes.size, 90), bytes.at);
    for (char *c = text.s; *c; c++)
        *c = *c >= ' ' && *c <= '~' ? *c : '?';
    return text;
}

static gn_text atom_text(const gn_pickled *value)
{
    if (gn_pickled_is(value, GN_PICKLED_TEXT))
        return printable(value->text);
    if (!isnan(gn_pickled_number(value)))
        return gn_textf("%g", gn_pickled_number(value));
    return gn_textf("%s", !value || value->kind == GN_PICKLED_NONE ? "None" : "...");
}

gn_text gn_pickled_text(const gn_pickled *value)
{
    if (!gn_pickled_is(value, GN_PICKLED_LIST))
        return atom_text(value);
    gn_text items = {""};
    for (int i = 0; i < GN_MIN(value->items.count, 12); i++)
        items = gn_textf("%s%s%s", items.s, i ? ", " : "", atom_text(value->items.at[i]).s);
    return gn_textf("[%.150s]", items.s);
}
