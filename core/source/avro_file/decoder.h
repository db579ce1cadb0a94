/* Turns the records of a block into values. avro-c reads them; the schema's plan adds what avro-c
 * drops: logical types, and the runnel.* attributes. */
#pragma once

#include "format/avro.h"

struct decoder;

struct decoder *decoder_new(struct span schema, char **error);
void decoder_free(struct decoder *decoder);
const struct plan *decoder_plan(const struct decoder *decoder);

/* Borrows the records. */
void decoder_begin(struct decoder *decoder, struct span records);

/* Moves to the next record. False if it is damaged. */
bool decoder_next(struct decoder *decoder);
bool decoder_at_end(struct decoder *decoder);

/* The current record as an object, without its null fields and those that hold only the event's
 * time, text or error. */
struct value decoder_record(struct decoder *decoder, struct arena *arena);

/* One field of the current record. */
struct value decoder_field(struct decoder *decoder, uint32_t index, struct arena *arena);
