/* Turning events into the bytes of a file.
 *
 * A file is a header, if the format has one, and then blocks. A block is a run of records that
 * `frame` has wrapped or compressed; a format with no `frame` writes its records bare. Blocks
 * depend on nothing but the header, so batches are encoded on any thread, in any order, and a file
 * cut after any block is complete. */
#pragma once

#include "base/buffer.h"
#include "event/batch.h"
#include "format/compress.h"

/* An event that the format cannot hold. It goes to dead letters. */
struct reject {
    uint32_t event; /* its index in the batch */
    char *reason;
};

/* Some events of one batch, encoded. */
struct records {
    /* On entry to `encode`, the indexes of the events to write, in that order. On return, those
     * that were written: the rejected ones are taken out. */
    uint32_t *order;
    uint32_t count;
    uint32_t *ends;       /* for each of `order`, where its record ends in `bytes` */
    struct span bytes;    /* points into `buffer`, or straight into the batch */
    struct buffer buffer; /* starts empty */
    GArray *rejects;      /* of struct reject; NULL if there are none */

    GBytes *header; /* a reference to what a file of these records starts with; or NULL */
    /* Rises when the format changes its header. The writer encodes a batch again rather than go
     * back to an older header. */
    uint32_t edition;

    uint64_t repaired_bytes;  /* invalid UTF-8 replaced by U+FFFD */
    uint64_t fields_left_out; /* that the schema has no place for */
};

struct format;

struct format_ops {
    /* Both may run on several threads at once. */
    void (*encode)(struct format *format, const struct batch *batch, struct records *records);
    /* Appends one block of `count` records. `header` is the one that they came with. */
    void (*frame)(const struct format *format, GBytes *header, struct span records, uint32_t count,
                  struct buffer *out);
    void (*free)(struct format *format);
};

struct format {
    const struct format_ops *ops;
    const char *extension; /* static, such as ".json" */
    bool header_may_change;
    /* Set by the sink before the first `encode`: */
    enum compression compression; /* of each block, for a format with no `frame` */
    uint64_t salt;                /* secret, and the same in every run on one state folder */
};

/* `options` has the format's name under "kind". Has no side effects. */
struct format *format_new(const struct value *options, char **error);
void format_free(struct format *format);

struct format *text_format_new(const struct value *options, char **error);
struct format *json_format_new(const struct value *options, char **error);
struct format *avro_format_new(const struct value *options, char **error);

/* Whether records must go through format_frame before they are written. */
bool format_has_blocks(const struct format *format);
void format_frame(const struct format *format, GBytes *header, struct span records, uint32_t count,
                  struct buffer *out);

/* Prepares to encode every event of the batch, in order. */
void records_init(struct records *records, const struct batch *batch);
void records_free(struct records *records);

/* Takes `reason`, a g_malloc'd string. */
void records_reject(struct records *records, uint32_t event, char *reason);

/* Whether a record must hold the event's text, because its fields do not say it all. */
static inline bool event_needs_text(const struct event *event)
{
    return !(event->flags & EVENT_NO_TEXT) && (event->error || !(event->flags & EVENT_CONSUMED));
}

/* The members that a record gets besides the event's fields: its text and `_error`. */
struct extras {
    struct name text_name; /* "message", or the format's `raw` option */
    bool text_always;      /* `raw` was given */
    struct name raw_name, error_name;
};

/* The names live in `arena`. */
struct extras extras_of(const struct value *options, struct arena *arena);

/* Fills in up to two members and returns how many. A name that one of the event's fields has taken
 * gives way: `message` to `_raw`, and any other to itself with more underscores in front, which
 * is allocated in `scratch`. */
uint32_t extras_collect(const struct extras *extras, const struct event *event,
                        struct arena *scratch, struct member members[2]);
