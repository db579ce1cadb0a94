/* Values for tests, written as JSON with ' for ". */
#pragma once

#include "text/json.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static inline const struct value *json_literal(struct arena *arena, const char *text)
{
    struct value value, *copy = arena_alloc(arena, sizeof *copy);
    struct json_failure failure;
    char *json = g_strdelimit(arena_text(arena, span_of(text)), "'", '"');
    if (!json_read(span_of(json), arena, &value, &failure))
        fail_msg("%s: %s", text, failure.reason);
    *copy = value_copy(arena, &value);
    return copy;
}
