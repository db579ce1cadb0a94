/* Reading a component's options. They arrive as an object that Lua has validated and completed
 * with defaults: sizes in bytes, durations in milliseconds, paths absolute, text NUL-terminated.
 * They are borrowed, so a component that keeps them takes a value_copy. */
#pragma once

#include "event/value.h"

/* NULL if absent. */
static inline const char *option_text(const struct value *options, const char *key)
{
    const struct value *value = value_get(options, key);
    return value && value->kind == VALUE_STRING ? value->text : NULL;
}

/* Empty if absent. */
static inline struct span option_span(const struct value *options, const char *key)
{
    const struct value *value = value_get(options, key);
    return value && value->kind == VALUE_STRING ? value_span(value) : SPAN("");
}

/* 0 if absent. Booleans read as 0 or 1. */
static inline int64_t option_integer(const struct value *options, const char *key)
{
    const struct value *value = value_get(options, key);
    bool fits = value && (value->kind == VALUE_INTEGER || value->kind == VALUE_BOOLEAN);
    return fits ? value->integer : 0;
}

static inline bool option_is(const struct value *options, const char *key, const char *text)
{
    return g_strcmp0(option_text(options, key), text) == 0;
}

/* An array; empty if absent. */
static inline struct value option_list(const struct value *options, const char *key)
{
    const struct value *value = value_get(options, key);
    return value && value->kind == VALUE_ARRAY ? *value : (struct value){ .kind = VALUE_ARRAY };
}

/* An object; empty if absent. */
static inline struct value option_object(const struct value *options, const char *key)
{
    const struct value *value = value_get(options, key);
    return value && value->kind == VALUE_OBJECT ? *value : (struct value){ .kind = VALUE_OBJECT };
}
