/* Keeping output valid UTF-8, whatever the input was. */
#pragma once

#include "base/buffer.h"

#define UTF8_REPLACEMENT "\xEF\xBF\xBD"

/* The length of the well-formed multi-byte character at `at`, or 0 (Unicode, table 3-7). */
static inline size_t utf8_character_length(const char *at, const char *end)
{
    const unsigned char *bytes = (const unsigned char *)at;
    unsigned lead = bytes[0];
    size_t len = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    if (lead < 0xC2 || lead > 0xF4 || (size_t)(end - at) < len)
        return 0;
    unsigned lowest = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    unsigned highest = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    if (bytes[1] < lowest || bytes[1] > highest)
        return 0;
    for (size_t i = 2; i < len; i++)
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
    return len;
}

/* The length of the valid start of padded text. NUL counts as valid. */
size_t utf8_valid_length(struct span text);

/* Appends padded text with each invalid byte replaced by U+FFFD. Returns how many there were. */
size_t utf8_add_repaired(struct buffer *out, struct span text);
