/* Lists the newlines of a stretch of input in one sweep. A search for each would mispredict a
 * branch at the end of every line. */
#pragma once

#include "base/span.h"

enum { NEWLINES_STRETCH = 8192 }; /* stays in the fastest cache while its lines are taken */

struct newlines {
    uint16_t at[NEWLINES_STRETCH + PADDING];
};

/* Finds the newlines in padded `text` of up to NEWLINES_STRETCH bytes, and returns how many. */
size_t newlines_find(struct newlines *found, struct span text);
