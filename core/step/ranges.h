/* IPv4 and IPv6 ranges, searched for the narrowest one that holds an address. */
#pragma once

#include "base/span.h"

struct range {
    unsigned __int128 first; /* an IPv4 address is kept as ::ffff:a.b.c.d */
    uint32_t prefix;         /* of the 128 bits */
    uint32_t rule;           /* the caller's */
    const struct range *wider;
};

/* Reads an address, or one with a prefix length such as 10.0.0.0/8. */
bool range_read(struct span text, struct range *range);

/* Prepares the ranges for searching. Equal ones end up side by side, in the order of `rule`. */
void ranges_sort(struct range *ranges, size_t count);

/* NULL if none holds all of `wanted`. */
const struct range *ranges_find(const struct range *ranges, size_t count,
                                const struct range *wanted);
