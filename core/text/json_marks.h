/* Where the quotes, backslashes and control characters are in the start of a JSON text.
 *
 * A reader that searches for each closing quote must wait for one search before it can begin the
 * next. Finding them all first takes no branch, and lets the processor run ahead. */
#pragma once

#include "base/span.h"

enum { JSON_MARKED_BYTES = 4096 };

/* Offsets, ascending. After them comes, three times, the offset at which the search stopped. */
struct json_marks {
    uint16_t at[JSON_MARKED_BYTES + 16];
};

/* `text` is padded. */
void json_marks_find(struct json_marks *marks, struct span text);
