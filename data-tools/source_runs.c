/* source_runs.c: keeps what training runs made out of a source, wherever they lie in it. */
#include <fnmatch.h>
#include <string.h>

#include "base/log.h"
#include "data-tools/source_kind.h"

static bool matches(const char *pattern, const char *name)
{
    return fnmatch(pattern, name, FNM_EXTMATCH) == 0;
}

/* StyleGAN's own runs are told by the same two signs. */
bool gn_is_run_options(const char *name)
{
    const char *base = gn_base_name(name);
    return strcmp(base, "options.json") == 0 || strcmp(base, "training_options.json") == 0;
}

static bool is_sheet(const char *name)
{
    const char *base = gn_base_name(name);
    return strcmp(base, "reals.png") == 0 ||
           (base[0] == 'f' && matches("fakes@(_init|?(-)+([0-9])).png", base));
}

/* No photograph has such a name. */
static bool is_surely_a_sheet(const char *name)
{
    const char *base = gn_base_name(name);
    return strlen(base) == strlen("fakes-0123456789.png") && matches("fakes-+([0-9]).png", base);
}

static bool lies_in(const gn_entry *entry, const char *folder, size_t length)
{
    return strncmp(entry->name, folder, length) == 0;
}

static bool is_own_sheet(const gn_entry *entry, const char *folder, size_t length)
{
    return lies_in(entry, folder, length) && !strchr(entry->name + length, '/') &&
           is_sheet(entry->name);
}

/* Takes out the run whose folder is the first `length` bytes of `folder`, if it has sheets. Where
 * that folder holds all of the source, the user's pictures lie in it too, and only sheets go. */
static void drop_run(gn_source *source, const char *folder, size_t length)
{
    int sheets = 0, outside = 0;
    GN_EACH (entry, source->entries) {
        sheets += is_own_sheet(entry, folder, length);
        outside += !lies_in(entry, folder, length) && entry->is_picture && !is_sheet(entry->name);
    }
    int kept = 0, count = source->entries.count;
    GN_EACH (entry, source->entries) {
        if (sheets > 0 && (outside > 0 ? lies_in : is_own_sheet)(entry, folder, length))
            free(entry->name);
        else
            source->entries.at[kept++] = *entry;
    }
    source->entries.count = kept;
    if (count - kept > sheets)
        gn_info("Leaving out %.*s of %s, which is a training run, with its %d pictures.",
                (int)length, folder, source->path, count - kept);
}

void gn_source_drop_runs(gn_source *source)
{
    GN_EACH (name, source->listing->run_options) {
        drop_run(source, *name, (size_t)(gn_base_name(*name) - *name));
        free(*name);
    }
    free((void *)source->listing->run_options.at);

    int kept = 0;
    GN_EACH (entry, source->entries) {
        if (is_surely_a_sheet(entry->name))
            free(entry->name);
        else
            source->entries.at[kept++] = *entry;
    }
    source->entries.count = kept;
}
