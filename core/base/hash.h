#pragma once

#include "base/span.h"

#include <glib.h>
#include <xxhash.h>

static inline uint64_t hash_bytes(struct span bytes)
{
    return XXH3_64bits(bytes.ptr, bytes.len);
}

static inline uint64_t hash_pair(uint64_t first, uint64_t second)
{
    uint64_t little_endian = GUINT64_TO_LE(second);
    return XXH3_64bits_withSeed(&little_endian, sizeof little_endian, first);
}

/* A random identifier, positive so that it fits an event's integer. */
static inline uint64_t random_id(void)
{
    return ((uint64_t)g_random_int() << 32 | g_random_int()) >> 1 | 1;
}
