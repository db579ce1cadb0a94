/* Tests lines against the multiline pattern, mostly without running it: the first lines of events
 * tend to begin with the same date, and a line that begins with what matched last matches too. */
#pragma once

#include "source/framing.h"
#include "text/scan.h"

enum { REMEMBERED_BYTES = 2 * SCAN_WIDTH };

struct matcher {
    const struct framing *framing;
    const char *source;
    const bool *impossible_starts;
    bool remembers;
    size_t known_len; /* SIZE_MAX if nothing is known */
    uint32_t known_mask;
    char known[REMEMBERED_BYTES];
};

/* False only if any text that begins like a matching one, up to the end of the match, matches. */
bool matcher_may_look_ahead(struct span pattern);

void matcher_begin(struct matcher *matcher, const struct framing *framing, const char *source);
bool matcher_run(struct matcher *matcher, struct span line);

/* `line` is padded. */
ALWAYS_INLINE bool matcher_test(struct matcher *matcher, struct span line)
{
    if (line.len > 0 && matcher->impossible_starts[(unsigned char)line.ptr[0]])
        return false;
    uint32_t same = scan_same(line.ptr, matcher->known) |
                    scan_same(line.ptr + SCAN_WIDTH, matcher->known + SCAN_WIDTH) << SCAN_WIDTH;
    return (line.len >= matcher->known_len && (~same & matcher->known_mask) == 0) ||
           matcher_run(matcher, line);
}
