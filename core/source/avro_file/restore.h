/* Makes an event of an archived record. docs/archives.md gives the rules. */
#pragma once

#include "source/avro_file/decoder.h"

struct restoring {
    struct name raw; /* the field that holds the text */
    bool reparse;
    struct value keep; /* the names of the fields that `reparse` keeps */
};

/* Keeps its names in `arena`. */
struct restoring restoring_of(const struct value *options, struct arena *arena);

/* Adds the decoder's current record to the batch. */
void restore_event(const struct restoring *restoring, struct decoder *decoder, struct batch *batch,
                   struct event blank);
