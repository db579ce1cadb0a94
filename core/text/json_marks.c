#include "text/json_marks.h"

#include "text/scan.h"

typedef uint16_t eight_offsets __attribute__((vector_size(16)));

/* For each byte, the positions of its set bits, and how many there are. */
static eight_offsets positions[256];
static uint8_t counts[256];

__attribute__((constructor)) static void fill_tables(void)
{
    for (unsigned byte = 0; byte < 256; byte++)
        for (uint16_t bit = 0; bit < 8; bit++)
            if (byte >> bit & 1)
                positions[byte][counts[byte]++] = bit;
}

ALWAYS_INLINE uint16_t *add_marks(uint16_t *next, unsigned byte, eight_offsets *base)
{
    eight_offsets offsets = positions[byte] + *base;
    memcpy(next, &offsets, sizeof offsets);
    *base += 8;
    return next + counts[byte];
}

void json_marks_find(struct json_marks *marks, struct span text)
{
    uint16_t *next = marks->at,
             len = text.len < JSON_MARKED_BYTES ? (uint16_t)text.len : JSON_MARKED_BYTES;
    eight_offsets base = { 0 };
    for (size_t at = 0; at < len; at += SCAN_WIDTH) {
        unsigned mask = scan_json_special(text.ptr + at);
        if (len - at < SCAN_WIDTH)
            mask &= (1U << (len - at)) - 1;
        next = add_marks(add_marks(next, mask & 0xFF, &base), mask >> 8, &base);
    }
    next[0] = next[1] = next[2] = len;
}
