/* A batch as a worker leaves it for a sink: encoded, grouped by path, and compressed. */
#pragma once

#include "format/format.h"
#include "sink/sink.h"
#include "text/template.h"

/* The records for one path. */
struct part {
    const char *path;
    uint32_t first, count; /* in records.order */
    /* Where they stand in `blocks`, framed. A small part is left for the writer to frame together
     * with others, and has a block_len of 0. */
    size_t block_start, block_len;
};

struct encoded {
    struct prepared base;
    struct records records;
    GPtrArray *paths;
    GArray *parts;
    struct buffer blocks;
};

/* With no `pattern`, all records make one part. The result points into the batch. */
struct encoded *encoded_new(struct format *format, const struct path_template *pattern,
                            const struct batch *batch);
void encoded_free(struct prepared *encoded);

/* The bytes of `count` records from position `first`. */
struct span encoded_records(const struct encoded *encoded, uint32_t first, uint32_t count);

/* Passes on the rejects and counts that encoding gave. */
void records_report(const struct records *records, struct delivery *delivery);

static inline void encoded_report(const struct encoded *encoded, struct delivery *delivery)
{
    records_report(&encoded->records, delivery);
}
