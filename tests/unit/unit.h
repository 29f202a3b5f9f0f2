/* unit.h: cmocka, and what the unit tests share. */
#ifndef GN_TESTS_UNIT_H
#define GN_TESTS_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"
#include "base/text.h"

/* The name is the promise. */
#define GN_TEST(name) static void name(void **state __attribute__((unused)))

void expect_success(const gn_error *err);
void expect_failure(const gn_error *err, const char *words);

/* A path in a temporary folder, which is removed when the program ends. */
gn_text scratch_path(const char *name);

#endif
