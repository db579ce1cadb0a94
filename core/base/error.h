/* A function that can fail takes `char **error`, and on failure returns false or NULL and leaves a
 * message there for the caller to g_free. A newer message replaces an older one. */
#pragma once

#include "base/span.h"

void error_set(char **error, const char *format, ...) PRINTF_LIKE(2, 3);

/* Appends ": " and the text of errno, which it leaves unchanged. */
void error_set_errno(char **error, const char *format, ...) PRINTF_LIKE(2, 3);

static inline bool error_false(void)
{
    return false;
}

/* Both are false, for `return fail(error, ...)`. */
#define fail(...) (error_set(__VA_ARGS__), error_false())
#define fail_errno(...) (error_set_errno(__VA_ARGS__), error_false())
