/* Borrowed bytes. LuaJIT's FFI reads the part of this header between the "ffi" marks. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* ffi: begin */
/* Not NUL-terminated, and valid as long as whatever it points into. */
struct span {
    const char *ptr;
    size_t len;
};
/* ffi: end */

/* Arenas and buffers keep this many readable bytes after their contents, so that vector code may
 * load a whole register at any position. Text with that guarantee is called "padded". */
enum { PADDING = 64 };

#define SPAN(literal) ((struct span){ "" literal, sizeof(literal) - 1 })
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

static inline struct span span_of(const char *text)
{
    return (struct span){ text, strlen(text) };
}

static inline struct span span_between(const char *start, const char *end)
{
    return (struct span){ start, (size_t)(end - start) };
}

static inline const char *span_end(struct span text)
{
    return text.ptr + text.len;
}

static inline bool span_equal(struct span a, struct span b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.ptr, b.ptr, a.len) == 0);
}

static inline bool span_starts_with(struct span text, struct span prefix)
{
    return text.len >= prefix.len && span_equal((struct span){ text.ptr, prefix.len }, prefix);
}

static inline bool is_space(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

static inline bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline struct span span_trim(struct span text)
{
    while (text.len > 0 && is_space(text.ptr[0]))
        text = (struct span){ text.ptr + 1, text.len - 1 };
    while (text.len > 0 && is_space(text.ptr[text.len - 1]))
        text.len--;
    return text;
}
