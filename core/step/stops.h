/* Looking for any of three bytes that are known only at run time. Spreading a byte over a vector
 * costs more than comparing with it, so that is done beforehand. */
#pragma once

#include "text/scan.h"

#include <glib.h>

struct stops {
    char spread[3][SCAN_WIDTH];
};

static inline void stops_set(struct stops *stops, size_t which, char byte)
{
    memset(stops->spread[which], byte, SCAN_WIDTH);
}

ALWAYS_INLINE char stops_get(const struct stops *stops, size_t which)
{
    return stops->spread[which][0];
}

/* A mask, as in scan.h. */
ALWAYS_INLINE uint64_t stops_scan(const struct stops *stops, const char *at)
{
#if defined(__SSE2__) && !defined(RUNNEL_PORTABLE)
    __m128i bytes = scan_load(at), hits = _mm_cmpeq_epi8(bytes, scan_load(stops->spread[0]));
    hits = _mm_or_si128(hits, _mm_cmpeq_epi8(bytes, scan_load(stops->spread[1])));
    hits = _mm_or_si128(hits, _mm_cmpeq_epi8(bytes, scan_load(stops->spread[2])));
    return (unsigned)_mm_movemask_epi8(hits);
#else
    return scan_equal(at, stops_get(stops, 0)) | scan_equal(at, stops_get(stops, 1)) |
           scan_equal(at, stops_get(stops, 2));
#endif
}

/* The first stop in padded text, or a position at or past `end`. Most pieces are short. For the
 * rest, wide strides leave the processor fewer branches to guess. */
ALWAYS_INLINE const char *stops_find(const struct stops *stops, const char *at, const char *end)
{
    uint64_t mask = stops_scan(stops, at);
    if (G_LIKELY(mask != 0))
        return at + __builtin_ctzll(mask);
    for (at += SCAN_WIDTH; at < end; at += PADDING) {
#pragma GCC unroll 4
        for (size_t i = 0; i < PADDING; i += SCAN_WIDTH)
            mask |= stops_scan(stops, at + i) << i;
        if (mask != 0)
            return at + __builtin_ctzll(mask);
    }
    return at;
}
