/* The man page and docs/flags.md, from the tables that parse the flags. */
#include <ctype.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "cli/command.h"

extern const gn_command gn_train_command;

/* A printf format for each part of the page. Its arguments are escaped first. */
typedef struct {
    const char *special; /* characters that take a backslash */
    const char *bar;     /* how | is written */
    const char *opening, *command, *variant, *note, *table, *flag, *closing;
} style;

static const style man = {
    .special = "\\-",
    .bar = "|\\:", /* a line may break here */
    .opening = ".TH GANGLION 1 \"\" \"ganglion " GN_VERSION "\"\n.ad l\n.nh\n"
               ".SH NAME\nganglion \\- train GANs on one machine or on a cluster\n"
               ".SH SYNOPSIS\n[\\fBmpirun \\-n\\fR \\fIN\\fR] \\fBganglion\\fR \\fICOMMAND\\fR "
               "[\\fIOPTIONS\\fR]\n.SH DESCRIPTION\n%s\n",
    .command = ".SH \"ganglion %s\"\n\\&%s. For example:\n.IP\n\\&%s\n",
    .variant = ".SS \"With %s\"\n",
    .note = ".PP\n%s\n",
    .table = "",
    .flag = ".TP\n\\fB%s\\fR\n\\&%s\n",
    .closing = ".SH EXIT STATUS\n%s\n",
};

static const style markdown = {
    .special = "",
    .bar = "\\|",
    .opening = "# Flags\n\n`ganglion manual --format=markdown` writes this page. %s\n",
    .command = "\n## ganglion %s\n\n%s.\n\n    %s\n",
    .variant = "\n### With `%s`\n",
    .note = "\n%s\n",
    .table = "\n| Flag | Meaning |\n|---|---|\n",
    .flag = "| `%s` | %s |\n",
    .closing = "\n## Exit status\n\n%s\n",
};

static void print_part(const style *s, const char *format, const char *const *arguments)
{
    for (; *format; format++) {
        if (*format != '%') {
            putchar(*format);
            continue;
        }
        for (const char *c = *arguments++; *c; c++)
            if (*c == '|')
                fputs(s->bar, stdout);
            else
                printf("%s%c", strchr(s->special, *c) ? "\\" : "", *c);
        format++;
    }
}

static void print_flag(const style *s, const gn_option *option)
{
    const char *value = gn_option_placeholder(option), *usual = gn_option_notable_default(option);
    char *flag = gn_format("--%s%s%s", option->name, value ? "=" : "", value ? value : "");
    gn_text note = option->required ? gn_textf(" (required)")
                   : usual          ? gn_textf(" (default %s)", usual)
                                    : (gn_text){0};
    char *meaning = gn_format("%s%s%s%s", option->help, note.s, option->aliases ? ". Also: " : "",
                              option->aliases ? option->aliases : "");
    print_part(s, s->flag, (const char *[]){flag, meaning});
    free(meaning);
    free(flag);
}

static bool lists(const gn_options *options, const gn_option *option)
{
    for (int i = 0; options && gn_options_at(options, i); i++)
        if (gn_options_at(options, i) == option)
            return true;
    return false;
}

static void print_flags(const style *s, const gn_options *options, const gn_options *but_for)
{
    bool first = true;
    for (int i = 0; gn_options_at(options, i); i++)
        if (!lists(but_for, gn_options_at(options, i))) {
            fputs(first ? s->table : "", stdout);
            print_flag(s, gn_options_at(options, i));
            first = false;
        }
}

static void print_variants(const style *s, const gn_command *command, const gn_options *common)
{
    for (int i = 0; gn_options_at(common, i); i++) {
        const gn_option *cfg = gn_options_at(common, i);
        if (strcmp(cfg->name, "cfg") != 0 || cfg->type != GN_CHOICE)
            continue;
        char *choices = gn_strdup(cfg->values), *rest = NULL;
        for (char *name = strtok_r(choices, "|", &rest); name; name = strtok_r(NULL, "|", &rest)) {
            gn_text word = gn_textf("--cfg=%s", name);
            gn_options *options =
                gn_command_options(command, 1, (char *[]){word.s}, &(gn_error){0});
            print_part(s, s->variant, (const char *[]){word.s});
            print_flags(s, options, common);
            gn_options_free(options);
        }
        free(choices);
    }
}

static void print_command(const style *s, const gn_command *command)
{
    gn_text title = gn_textf("%s%s%s", command->name, command->operands ? " " : "",
                             command->operands ? command->operands : "");
    gn_text summary = gn_textf("%s", command->summary);
    summary.s[0] = (char)toupper((unsigned char)summary.s[0]);
    print_part(s, s->command, (const char *[]){title.s, summary.s, command->example});
    gn_options *options = gn_command_options(command, 0, NULL, &(gn_error){0});
    bool is_train = command == &gn_train_command;
    gn_options *of_train = NULL;
    if (!is_train && command->declare == gn_train_command.declare) {
        of_train = gn_command_options(&gn_train_command, 0, NULL, &(gn_error){0});
        print_part(s, s->note, (const char *[]){"It takes the flags of train, and also these."});
    }
    print_flags(s, options, of_train);
    if (is_train)
        print_variants(s, command, options);
    gn_options_free(of_train);
    gn_options_free(options);
}

static bool run(gn_comm *comm, gn_options *options, gn_error *err)
{
    if (comm->rank != 0)
        return true;
    const style *s = gn_option_is(options, "format", "man") ? &man : &markdown;
    print_part(s, s->opening,
               (const char *[]){"Flags take --flag=value or --flag value, and the last one counts. "
                                "In a flag's name _ and - are alike. A switch works bare, or with "
                                "0, 1, true or false. Each model adds flags of its own, which are "
                                "listed under train."});
    for (const gn_command *const *command = gn_commands; *command; command++)
        print_command(s, *command);
    print_part(s, s->closing,
               (const char *[]){"0 done; 1 failed; 2 wrong usage; 75 saved and stopped early, so "
                                "run the same command again."});
    return fflush(stdout) == 0 || gn_fail(err, "cannot write the manual to standard output");
}

static const gn_option flags[] = {
    {"format", GN_CHOICE, "man", "how the page is marked up", .values = "man|markdown"},
    {0},
};

const gn_command gn_manual_command = {
    .name = "manual",
    .summary = "print every command's flags as one page",
    .example = "ganglion manual | man -l -",
    .options = flags,
    .run = run,
};
