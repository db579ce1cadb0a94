/* Multiline events that are assembled side by side, one for each value of multiline.key. Their
 * lines are interleaved in the input, so each is copied as it arrives. */
#pragma once

#include "base/pack.h"
#include "event/batch.h"
#include "source/framing.h"

/* All zeros is none. */
struct strands {
    GQueue open;  /* the one that has waited longest for a line comes first */
    size_t bytes; /* of text in them all */
};

/* Where finished events go. */
struct strands_output {
    const struct framing *framing;
    struct batch *batch;
    const struct event *model;
    int64_t now_ms;
};

struct strand_line {
    struct span text; /* padded UTF-8 */
    uint64_t offset;
    bool starts, ends, invalid;
};

/* A line with no key goes where the line before it went. */
void strands_add(struct strands *strands, const struct strands_output *output,
                 const struct strand_line *line);

/* Emits the events that have had no line since `idle_since_ms`, each with `error` if that is set.
 */
void strands_flush(struct strands *strands, const struct strands_output *output,
                   int64_t idle_since_ms, const char *error);

void strands_pack(const struct strands *strands, struct buffer *out);
void strands_unpack(struct strands *strands, struct unpacker *in);
void strands_clear(struct strands *strands);
