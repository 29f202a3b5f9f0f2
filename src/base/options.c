#include "base/options.h"

#include <ctype.h>
#include <stdarg.h>
#include <string.h>

#include "base/memory.h"
#include "base/option_value.h"
#include "base/text.h"

typedef struct {
    const gn_option *option;
    gn_option_value value;
    bool given, adopted;
} flag;

struct gn_options {
    GN_LIST(flag) flags;
    GN_LIST(const char *) operands;
};

static flag *find(const gn_options *options, const char *name, size_t length)
{
    GN_EACH (f, options->flags)
        if (gn_word_listed(f->option->name, name, length))
            return f;
    GN_EACH (f, options->flags)
        if (gn_word_listed(f->option->aliases, name, length))
            return f;
    return NULL;
}

static flag *declared(const gn_options *options, const char *name)
{
    flag *f = find(options, name, strlen(name));
    if (!f)
        gn_assert_failed(__FILE__, __LINE__, gn_textf("--%s is declared", name).s);
    return f;
}

static bool assign(flag *f, const char *text, gn_error *err)
{
    gn_option_value value;
    if (!gn_option_convert(f->option, text, &value, err))
        return false;
    free(f->value.text);
    f->value = value;
    return true;
}

static void assign_ours(flag *f, const char *text)
{
    gn_error err = {0};
    if (!assign(f, text, &err))
        gn_assert_failed(__FILE__, __LINE__, err.message);
}

gn_options *gn_options_new(void)
{
    return GN_NEW(gn_options, 1);
}

void gn_options_free(gn_options *options)
{
    if (!options)
        return;
    GN_EACH (f, options->flags)
        free(f->value.text);
    free(options->flags.at);
    free(options->operands.at);
    free(options);
}

void gn_options_add(gn_options *options, const gn_option *table)
{
    for (const gn_option *option = table; option && option->name; option++) {
        flag *f = find(options, option->name, strlen(option->name));
        if (!f || strcmp(f->option->name, option->name) != 0) {
            GN_PUSH(options->flags, (flag){0});
            f = &options->flags.at[options->flags.count - 1];
        }
        free(f->value.text);
        memset(f, 0, sizeof *f);
        f->option = option;
        if (option->fallback)
            assign_ours(f, option->fallback);
    }
}

static const char *nearest_flag(const gn_options *options, gn_text typed)
{
    const char *name = typed.s + strspn(typed.s, "-"), *nearest = NULL;
    int least = GN_MIN(3, (int)strlen(name));
    GN_EACH (f, options->flags) {
        int distance = gn_edit_distance(name, f->option->name);
        if (distance < least) {
            least = distance;
            nearest = f->option->name;
        }
    }
    return nearest;
}

static bool is_flag(const char *word)
{
    return word[0] == '-' && (word[1] == '-' || isalpha((unsigned char)word[1]));
}

static const char *without_dashes(const char *word)
{
    return word + (word[1] == '-' ? 2 : 1);
}

/* Names every unknown flag among the words, of which the first is one. */
static bool refuse_unknown(const gn_options *options, int count, char *const *words, gn_error *err)
{
    gn_text first = gn_textf("%.*s", (int)strcspn(words[0], "="), words[0]);
    char *all = NULL;
    int unknown = 0;
    for (int i = 0; i < count && strcmp(words[i], "--") != 0; i++) {
        const char *name = is_flag(words[i]) ? without_dashes(words[i]) : NULL;
        if (!name || find(options, name, strcspn(name, "=")))
            continue;
        gn_text typed = gn_textf("%.*s", (int)strcspn(words[i], "="), words[i]);
        const char *near = nearest_flag(options, typed);
        char *longer = gn_format("%s%s%s%s", all ? all : "", all ? ", " : "", typed.s,
                                 near ? gn_textf(" (did you mean --%s?)", near).s : "");
        free(all);
        all = longer;
        unknown++;
    }
    const char *nearest = nearest_flag(options, first);
    if (unknown == 1 && nearest)
        gn_fail_usage(err, "unknown option %s. Did you mean --%s?", first.s, nearest);
    else
        gn_fail_usage(err, "unknown option%s %s. --help lists the options.", unknown > 1 ? "s" : "",
                      all ? all : "");
    free(all);
    return false;
}

bool gn_options_parse(gn_options *options, int count, char *const *words, gn_error *err)
{
    bool only_operands = false;
    for (int i = 0; i < count; i++) {
        if (only_operands || !is_flag(words[i])) {
            GN_PUSH(options->operands, words[i]);
            continue;
        }
        if (strcmp(words[i], "--") == 0) {
            only_operands = true;
            continue;
        }
        const char *name = without_dashes(words[i]);
        size_t length = strcspn(name, "=");
        flag *f = find(options, name, length);
        if (!f)
            return refuse_unknown(options, count - i, words + i, err);

        const char *text = "1";
        if (name[length] == '=')
            text = name + length + 1;
        else if (i + 1 < count && (f->option->type == GN_SWITCH ? gn_switch_word(words[i + 1]) >= 0
                                                                : !is_flag(words[i + 1])))
            text = words[++i];
        else if (f->option->bare)
            text = f->option->bare;
        else if (f->option->type != GN_SWITCH)
            return gn_fail_usage(err, "--%s needs a value.", f->option->name);
        if (!assign(f, text, err))
            return false;
        f->given = true;
    }
    return true;
}

bool gn_options_check_required(const gn_options *options, gn_error *err)
{
    GN_EACH (f, options->flags)
        if (f->option->required && !f->value.text)
            return gn_fail_usage(err, "--%s is required: %s.", f->option->name, f->option->help);
    return true;
}

const char *gn_options_peek(int count, char *const *words, const char *name)
{
    const char *value = NULL;
    for (int i = 0; i < count; i++) {
        if (strcmp(words[i], "--") == 0)
            break;
        if (!is_flag(words[i]))
            continue;
        const char *word = without_dashes(words[i]);
        size_t length = strcspn(word, "=");
        if (gn_word_listed(name, word, length))
            value = word[length] ? word + length + 1 : i + 1 < count ? words[i + 1] : NULL;
    }
    return value;
}

bool gn_option_set(gn_options *options, const char *name, const char *value, gn_error *err)
{
    flag *f = declared(options, name);
    if (!assign(f, value, err))
        return false;
    f->given = true;
    return true;
}

void gn_option_suggest(gn_options *options, const char *name, const char *format, ...)
{
    flag *f = declared(options, name);
    char *text = NULL;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    GN_ASSERT(length >= 0);
    if (!f->given && !f->adopted)
        assign_ours(f, text);
    free(text);
}

int gn_operand_count(const gn_options *options)
{
    return options->operands.count;
}

const char *gn_operand(const gn_options *options, int index)
{
    GN_ASSERT(index < options->operands.count);
    return options->operands.at[index];
}

const gn_option *gn_option_find(const gn_options *options, const char *name)
{
    const flag *f = find(options, name, strlen(name));
    return f ? f->option : NULL;
}

bool gn_option_declared(const gn_options *options, const char *name)
{
    return find(options, name, strlen(name)) != NULL;
}

bool gn_option_given(const gn_options *options, const char *name)
{
    return declared(options, name)->given;
}

bool gn_option_present(const gn_options *options, const char *name)
{
    return gn_option_text(options, name) != NULL;
}

bool gn_option_on(const gn_options *options, const char *name)
{
    return gn_option_real(options, name) != 0;
}

int64_t gn_option_int(const gn_options *options, const char *name)
{
    return (int64_t)gn_option_real(options, name);
}

double gn_option_real(const gn_options *options, const char *name)
{
    return declared(options, name)->value.number;
}

gn_size gn_option_size(const gn_options *options, const char *name)
{
    return declared(options, name)->value.size;
}

const char *gn_option_text(const gn_options *options, const char *name)
{
    return declared(options, name)->value.text;
}

bool gn_option_is(const gn_options *options, const char *name, const char *value)
{
    const char *text = gn_option_text(options, name);
    return text && strcmp(text, value) == 0;
}

int gn_option_choice(const gn_options *options, const char *name)
{
    return (int)gn_option_real(options, name);
}

const gn_option *gn_options_at(const gn_options *options, int index)
{
    return index < options->flags.count ? options->flags.at[index].option : NULL;
}

const char *gn_option_placeholder(const gn_option *option)
{
    static const char *const placeholders[] = {
        [GN_INT] = "N",      [GN_REAL] = "X",     [GN_TEXT] = "TEXT",
        [GN_BYTES] = "SIZE", [GN_SIZE] = "N|WxH", [GN_DURATION] = "H:MM:SS"};
    return option->values ? option->values : placeholders[option->type];
}

const char *gn_option_notable_default(const gn_option *option)
{
    bool off = option->fallback && option->type == GN_SWITCH && !gn_switch_word(option->fallback);
    return off ? NULL : option->fallback;
}

void gn_options_print_help(const gn_options *options, FILE *out)
{
    enum { COLUMN = 28 };
    GN_EACH (f, options->flags) {
        const gn_option *option = f->option;
        const char *value = gn_option_placeholder(option);
        int width = fprintf(out, "  --%s%s%s", option->name, value ? "=" : "", value ? value : "");
        if (width >= COLUMN)
            fprintf(out, "\n%*s", COLUMN, "");
        else
            fprintf(out, "%*s", COLUMN - width, "");
        fputs(option->help, out);
        if (option->required)
            fputs(" (required)", out);
        else if (gn_option_notable_default(option))
            fprintf(out, " (default %s)", option->fallback);
        fputc('\n', out);
    }
}

static json_t *value_to_json(const flag *f)
{
    switch (f->option->type) {
    case GN_SWITCH:
        return json_boolean(f->value.number != 0);
    case GN_INT:
    case GN_BYTES:
        return json_integer((json_int_t)f->value.number);
    case GN_REAL:
    case GN_DURATION:
        return json_real(f->value.number);
    case GN_SIZE:
        return json_sprintf("%dx%d", f->value.size.width, f->value.size.height);
    default:
        return json_string(f->value.text); /* NULL, so left out, where a path is not UTF-8 */
    }
}

json_t *gn_options_to_json(const gn_options *options)
{
    json_t *object = json_object();
    GN_EACH (f, options->flags)
        if (f->value.text)
            json_object_set_new(object, f->option->name, value_to_json(f));
    return object;
}

/* The value as a user would type it, in the fewest digits that keep it. */
static char *json_to_text(const json_t *value)
{
    if (json_is_string(value))
        return gn_strdup(json_string_value(value));
    double number = json_is_true(value) ? 1 : json_number_value(value);
    bool short_is_exact = strtod(gn_textf("%.15g", number).s, NULL) == number;
    return gn_format("%.*g", short_is_exact ? 15 : 17, number);
}

/* NULL if the run had no value. */
static char *stored_text(const gn_option *option, const json_t *stored)
{
    const json_t *value = json_object_get(stored, option->name);
    if (value)
        return json_is_null(value) ? NULL : json_to_text(value);
    return option->formerly ? gn_strdup(option->formerly) : NULL;
}

static bool has_value(const flag *f, const char *text)
{
    if (!text && f->option->type == GN_SWITCH)
        return f->value.number == 0;
    if (!text || !f->value.text)
        return !text && !f->value.text;
    gn_option_value other;
    bool same = gn_option_convert(f->option, text, &other, &(gn_error){0}) &&
                other.number == f->value.number && other.size.width == f->value.size.width &&
                other.size.height == f->value.size.height &&
                (f->option->type != GN_TEXT || strcmp(other.text, f->value.text) == 0);
    free(other.text);
    return same;
}

bool gn_option_as_stored(const gn_options *options, const char *name, const json_t *stored,
                         char **was)
{
    const flag *f = declared(options, name);
    *was = stored_text(f->option, stored);
    if (!*was && f->option->fallback)
        *was = gn_strdup(f->option->fallback);
    return has_value(f, *was);
}

static bool adopt(flag *f, const json_t *stored, gn_error *err)
{
    char *text = stored_text(f->option, stored);
    if (text)
        f->adopted = assign(f, text, err);
    free(text);
    return !gn_failed(err);
}

static bool check_unchanged(const gn_options *options, const flag *f, const json_t *stored,
                            gn_error *err)
{
    const char *name = f->option->name;
    char *was = NULL;
    if (!gn_option_as_stored(options, name, stored, &was))
        gn_fail_usage(err,
                      "--%s=%s contradicts the stored run, which has %s--%s%s%s. Leave the flag "
                      "out to continue that run, or start a new one in another --outdir.",
                      name, f->value.text, was ? "" : "no ", name, was ? "=" : "", was ? was : "");
    free(was);
    return !gn_failed(err);
}

bool gn_options_adopt(gn_options *options, const json_t *stored, gn_error *err)
{
    GN_EACH (f, options->flags) {
        bool fixed = !f->option->changeable;
        if (f->option->transient || (f->given && !fixed))
            continue;
        if (f->given ? !check_unchanged(options, f, stored, err) : !adopt(f, stored, err))
            return false;
        f->given |= fixed && f->adopted;
    }
    return true;
}

bool gn_options_adopt_shape(gn_options *options, const json_t *stored, gn_error *err)
{
    GN_EACH (f, options->flags)
        if (f->option->shapes && !f->given && !adopt(f, stored, err))
            return false;
    return true;
}
