#include "unit.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char scratch[] = "/tmp/ganglion-test-XXXXXX";

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    return remove(path);
}

static void remove_scratch(void)
{
    nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

gn_text scratch_path(const char *name)
{
    if (gn_ends_with(scratch, "XXXXXX")) {
        assert_non_null(mkdtemp(scratch));
        atexit(remove_scratch);
    }
    return gn_textf("%s/%s", scratch, name);
}

void expect_success(const gn_error *err)
{
    if (gn_failed(err))
        fail_msg("unexpected failure: %s", err->message);
}

void expect_failure(const gn_error *err, const char *words)
{
    if (!gn_failed(err) || !strstr(err->message, words))
        fail_msg("expected a failure with '%s', got '%s'", words, err->message);
}
