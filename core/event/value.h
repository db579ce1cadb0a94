/* What a field holds. Values are immutable once built, and their text is padded.
 * LuaJIT's FFI reads the part of this header between the "ffi" marks. */
#pragma once

#include "base/arena.h"
#include "base/hash.h"

/* ffi: begin */
/* These numbers are stored on disk. */
enum value_kind {
    VALUE_NULL = 0,
    VALUE_BOOLEAN = 1,
    VALUE_INTEGER = 2,
    VALUE_FLOAT = 3,
    /* A JSON number that is not a 64-bit integer, kept as it was written. */
    VALUE_DECIMAL = 4,
    VALUE_STRING = 5,
    VALUE_ARRAY = 6,
    VALUE_OBJECT = 7
};

/* How deep arrays and objects may nest inside a field. */
enum { VALUE_MAX_DEPTH = 128 };

struct value {
    union {
        int64_t integer; /* also a boolean, as 0 or 1 */
        double number;
        const char *text;
        struct value *items;
        struct member *members; /* no two with one name */
    };
    uint32_t len; /* bytes of text, or the number of items or members */
    uint32_t kind;
};

struct name {
    const char *text;
    uint32_t len;
    uint32_t hash;
};

struct member {
    struct name name;
    struct value value;
};

/* The number in an integer, float or decimal. */
double value_to_double(const struct value *value);
/* ffi: end */

static inline struct value value_string(struct span text)
{
    return (struct value){ .text = text.ptr, .len = (uint32_t)text.len, .kind = VALUE_STRING };
}

static inline struct value value_integer(int64_t integer)
{
    return (struct value){ .integer = integer, .kind = VALUE_INTEGER };
}

static inline struct value value_boolean(bool truth)
{
    return (struct value){ .integer = truth, .kind = VALUE_BOOLEAN };
}

static inline struct value value_float(double number)
{
    return (struct value){ .number = number, .kind = VALUE_FLOAT };
}

/* The text of a string or decimal. */
static inline struct span value_span(const struct value *value)
{
    return (struct span){ value->text, value->len };
}

/* Borrows `text`. */
static inline struct name name_of(struct span text)
{
    return (struct name){ text.ptr, (uint32_t)text.len, (uint32_t)hash_bytes(text) };
}

static inline struct span name_span(const struct name *name)
{
    return (struct span){ name->text, name->len };
}

static inline struct name name_copy(struct arena *arena, const struct name *name)
{
    return (struct name){ arena_text(arena, name_span(name)), name->len, name->hash };
}

static inline bool name_equal(const struct name *a, const struct name *b)
{
    return a->hash == b->hash && span_equal(name_span(a), name_span(b));
}

static inline struct member *members_find(struct member *members, uint32_t count,
                                          const struct name *name)
{
    for (uint32_t i = 0; i < count; i++)
        if (name_equal(&members[i].name, name))
            return &members[i];
    return NULL;
}

/* Gives each repeated name its last value, at its first position. Returns the new count. */
uint32_t members_drop_repeats(struct member *members, uint32_t count);

/* NULL if `object` is NULL, is not an object or has no such member. */
const struct value *value_get(const struct value *object, const char *key);

/* A deep copy, whose strings and names are also NUL-terminated. */
struct value value_copy(struct arena *arena, const struct value *value);

/* "a string", "an object" and so on, for messages. */
const char *value_kind_name(const struct value *value);
