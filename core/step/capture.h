/* Turning the pieces that a dissector, a regular expression or a split found into fields. */
#pragma once

#include "step/parser.h"

enum capture_type {
    CAPTURE_STRING,
    CAPTURE_INTEGER,
    CAPTURE_FLOAT,
    CAPTURE_TIME,
    CAPTURE_SECTIONS
};

struct capture {
    struct name name;
    uint32_t piece; /* which of the pieces it takes */
    uint32_t joins; /* how many of the following pieces it adds, each after a space */
    uint32_t shift;
    int64_t mask; /* an integer is shifted right, and then masked */
    uint8_t type;
    /* A piece of this length, 0 or 1, and with this byte if it has one, gives no field. */
    char absent_byte;
    size_t absent_len;
    bool plain; /* a string with none of the following */
    bool trim, unescape, append;
};

/* All zeros to start. */
struct captures {
    struct capture *each;
    uint32_t count, room;
    bool sets_time;
    bool repeats; /* two have one name */
};

/* `spec` is an object or NULL. `name` is for a spec that gives none; with neither, or with the type
 * "skip", the piece is not kept. */
bool captures_add_joined(struct captures *captures, struct arena *arena, uint32_t piece,
                         uint32_t joins, const char *name, const struct value *spec, char **error);

static inline bool captures_add(struct captures *captures, struct arena *arena, uint32_t piece,
                                const char *name, const struct value *spec, char **error)
{
    return captures_add_joined(captures, arena, piece, 0, name, spec, error);
}

/* A copy whose names the events of a batch may point to. */
struct captures captures_copy(const struct captures *captures, struct arena *arena);

/* Sets the fields, and the time. A piece with a NULL ptr gives no field. If some piece is not of
 * its type, leaves the event as it was and returns that capture; else returns NULL. */
const struct capture *captures_apply(const struct captures *captures, const struct span *pieces,
                                     struct parsing *parsing, struct event *event);

/* Fails the event, for a capture that captures_apply returned. */
void capture_report(const struct capture *capture, struct span piece, struct parsing *parsing,
                    struct event *event);
