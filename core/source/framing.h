/* The rules by which a source cuts bytes into events. Read-only once made, so shared freely. */
#pragma once

#include "event/value.h"
#include "source/encoding.h"

enum joining { JOIN_NOTHING, JOIN_UNTIL_START, JOIN_WHILE_CONTINUED, JOIN_UNTIL_TERMINATOR };

struct framing {
    struct encoding orders[2];
    int64_t line_timeout_ms;

    enum joining joining;
    struct regex *pattern;
    struct span terminator, join;
    int64_t event_timeout_ms;
    size_t max_lines;
    size_t max_bytes; /* of a line or a joined event, as they are in the input */

    struct arena arena;
};

/* Reads the options "encoding", "line_timeout" and "multiline". */
struct framing *framing_new(const struct value *options, char **error);
void framing_free(struct framing *framing);
