/* labels_json.c: dataset.json, as programs write it and as people edit it. */
#include <math.h>
#include <string.h>
#include <utf8proc.h>

#include "base/text.h"
#include "data-tools/labels.h"

enum { MOST_CLASSES = 1 << 20 };

#define EXAMPLE "{\"labels\": [[\"cats/0.png\", 3], ...]}"

/* A number, or one that is written as text. */
static bool read_number(const json_t *value, double *number)
{
    const char *text = json_string_value(value);
    char *end = NULL;
    *number = text ? strtod(text, &end) : json_number_value(value);
    if (!text)
        return json_is_number(value);
    return end != text && end[strspn(end, " \t")] == '\0' &&
           text[strspn(text, " \t+-.0123456789eE")] == '\0';
}

static json_t *read_vector(const json_t *list)
{
    json_t *vector = json_array();
    double number = 0;
    for (size_t i = 0; read_number(json_array_get(list, i), &number) && isfinite((float)number);
         i++)
        json_array_append_new(vector, json_real(number));
    if (json_array_size(vector) > 0 && json_array_size(vector) == json_array_size(list))
        return vector;
    json_decref(vector);
    return NULL;
}

/* Without white space at its ends, and with one plain space for any run of it, as spreadsheets
 * and web pages leave it. NULL if nothing remains. */
static json_t *tidy_name(const char *written)
{
    char *name = gn_labels_key(written), *end = name;
    bool spaced = false;
    utf8proc_int32_t c = 0;
    for (const char *at = name; *at;) {
        utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)at, -1, &c);
        length = GN_MAX(length, 1);
        if (c <= ' ' || utf8proc_category(c) == UTF8PROC_CATEGORY_ZS) {
            spaced = end > name;
        } else {
            if (spaced)
                *end++ = ' ';
            spaced = false;
            memmove(end, at, (size_t)length);
            end += length;
        }
        at += length;
    }
    json_t *tidy = end > name ? json_stringn(name, (size_t)(end - name)) : NULL;
    free(name);
    return tidy;
}

/* NULL if `value` is no label. Where some class has a name, all texts are names. */
static json_t *read_label(const json_t *value, bool named)
{
    double number = 0;
    if (json_is_array(value))
        return read_vector(value);
    if (named && json_is_string(value))
        return tidy_name(json_string_value(value));
    if (read_number(value, &number) && number >= 0 && number < MOST_CLASSES &&
        number == floor(number))
        return json_integer((json_int_t)number);
    return NULL;
}

char *gn_labels_key(const char *name)
{
    char *composed = (char *)utf8proc_NFC((const utf8proc_uint8_t *)name);
    return composed ? composed : gn_strdup(name);
}

static char *key_of(const char *folder, const char *written)
{
    while (gn_starts_with(written, "./") || gn_starts_with(written, ".\\"))
        written += 2;
    char *name = gn_format("%s%s", folder, written);
    for (char *c = name + strlen(folder); *c; c++)
        *c = (char)(*c == '\\' ? '/' : *c);
    char *key = gn_labels_key(name);
    free(name);
    return key;
}

static bool same_kind(const json_t *a, const json_t *b)
{
    return json_typeof(a) == json_typeof(b) && json_array_size(a) == json_array_size(b);
}

static void add_pair(json_t *labels, const json_t *pair, const char *folder, bool named,
                     gn_error *err)
{
    const char *file = json_string_value(json_array_get(pair, 0));
    char *shown = json_dumps(pair, JSON_ENCODE_ANY | JSON_REAL_PRECISION(9));
    char *name = key_of(folder, file ? file : "");
    json_t *label = read_label(json_array_get(pair, 1), named);
    const json_t *earlier = json_object_get(labels, name);
    const json_t *first = json_object_iter_value(json_object_iter(labels));
    if (!file || json_array_size(pair) != 2)
        gn_fail(err, "%.200s is no pair of a file and its label. Write " EXAMPLE ".", shown);
    else if (!label)
        gn_fail(err,
                "in %.200s, the label must be a whole number from 0 to %d, a class's name or a "
                "list of numbers.",
                shown, MOST_CLASSES - 1);
    else if (first && !same_kind(first, label))
        gn_fail(err,
                "%.200s is unlike the first label. All must be whole numbers, or names, or "
                "lists of one length.",
                shown);
    else if (earlier && !json_equal(earlier, label))
        gn_fail(err, "%s has two different labels.", file);
    else
        json_object_set_nocheck(labels, name, label);
    json_decref(label);
    free(name);
    free(shown);
}

/* An object from files to labels does as well as a list of pairs. */
static json_t *as_pairs(json_t *listed)
{
    if (!json_is_object(listed))
        return json_incref(listed);
    json_t *pairs = json_array(), *label = NULL;
    const char *file = NULL;
    json_object_foreach (listed, file, label)
        json_array_append_new(pairs, json_pack("[sO]", file, label));
    return pairs;
}

static bool has_class_names(const json_t *pairs)
{
    double number = 0;
    for (size_t i = 0; i < json_array_size(pairs); i++) {
        const json_t *label = json_array_get(json_array_get(pairs, i), 1);
        if (json_string_length(label) > 0 && !read_number(label, &number))
            return true;
    }
    return false;
}

json_t *gn_labels_parse(const char *text, size_t size, const char *folder, gn_error *err)
{
    if (size >= 2 && (text[0] == '\0' || text[1] == '\0' || (uint8_t)text[0] >= 0xFE)) {
        gn_fail(err, "it is saved as UTF-16. Save it as UTF-8.");
        return NULL;
    }
    size_t mark = size >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    json_error_t fault;
    json_t *root = json_loadb(text + mark, size - mark, 0, &fault);
    json_t *pairs = as_pairs(json_object_get(root, "labels")), *labels = json_object();
    if (!root)
        gn_fail(err, "it is not valid JSON: %s, at line %d, column %d.%s", fault.text, fault.line,
                fault.column,
                json_error_code(&fault) == json_error_invalid_utf8 ? " Save it as UTF-8." : "");
    else if (!json_is_array(pairs) && !json_is_null(pairs))
        gn_fail(err, "it has no list named \"labels\". Write " EXAMPLE ", or rename the file to "
                     "pack without labels.");
    bool named = has_class_names(pairs);
    for (size_t i = 0; i < json_array_size(pairs) && !gn_failed(err); i++)
        add_pair(labels, json_array_get(pairs, i), folder, named, err);
    json_decref(pairs);
    json_decref(root);
    if (!gn_failed(err))
        return labels;
    json_decref(labels);
    return NULL;
}
