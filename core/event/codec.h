/* Values and events as the state folder stores them. docs/architecture.md gives the layout. */
#pragma once

#include "base/pack.h"
#include "event/batch.h"

void pack_value(struct buffer *out, const struct value *value);

/* The result points into the packed bytes, which must be padded, and into `arena`. */
struct value unpack_value(struct unpacker *in, struct arena *arena);

void pack_events(struct buffer *out, const struct origin *origin, const struct event *events,
                 uint32_t count);

static inline void pack_batch(struct buffer *out, const struct batch *batch)
{
    pack_events(out, &batch->origin, batch->events, batch->count);
}

/* Copies what it needs. NULL if the bytes are not a packed batch. */
struct batch *unpack_batch(struct span bytes);
