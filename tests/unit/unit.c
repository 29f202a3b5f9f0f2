#include "unit.h"

#include <string.h>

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
