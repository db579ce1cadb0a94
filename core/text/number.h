/* Numbers to and from text, exactly and whatever the locale. */
#pragma once

#include "event/value.h"

enum { LONGEST_NUMBER = 32 };

/* Each writes at most LONGEST_NUMBER bytes, with no NUL, and returns the end. */
char *number_write_integer(char *out, int64_t integer);

/* Reads back as the same double, and always has a point or an exponent. `number` is finite. */
char *number_write_float(char *out, double number);

/* Exactly `width` digits, zero-padded. */
static inline char *number_write_digits(char *out, uint32_t number, unsigned width)
{
#pragma GCC unroll 9
    for (unsigned i = width; i > 0; i--, number /= 10)
        out[i - 1] = (char)('0' + number % 10);
    return out + width;
}

/* True if all of `text` is an optional sign and digits that fit in 64 bits. */
static inline bool number_read_integer(struct span text, int64_t *integer)
{
    bool negative = text.len > 0 && text.ptr[0] == '-';
    size_t at = negative || (text.len > 0 && text.ptr[0] == '+');
    if (at == text.len)
        return false;
    int64_t total = 0; /* kept negative, the side that reaches further */
    for (; at < text.len; at++)
        if (!is_digit(text.ptr[at]) || __builtin_mul_overflow(total, 10, &total) ||
            __builtin_sub_overflow(total, text.ptr[at] - '0', &total))
            return false;
    return !__builtin_mul_overflow(total, negative ? 1 : -1, integer);
}

/* -1 unless `count` hex digits, at most 7, are at offset `at`. */
static inline int32_t number_read_hex(struct span text, size_t at, size_t count)
{
    int32_t number = 0;
    for (size_t i = at; i < at + count; i++) {
        if (i >= text.len || !g_ascii_isxdigit(text.ptr[i]))
            return -1;
        number = number * 16 + g_ascii_xdigit_value(text.ptr[i]);
    }
    return number;
}

/* True if all of `text` is a finite decimal number. */
bool number_read_float(struct span text, double *number);
