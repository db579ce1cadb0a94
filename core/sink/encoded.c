#include "sink/encoded.h"

#include "base/log.h"

/* Smaller blocks compress poorly. */
enum { WORTH_A_BLOCK = 32 * 1024 };

/* A stable counting sort, so that each path's events stay in order. */
static void order_by_path(struct records *records, const uint32_t *path_of, guint path_count)
{
    g_autofree uint32_t *next = g_new0(uint32_t, path_count + 1);
    for (uint32_t i = 0; i < records->count; i++)
        next[path_of[i] + 1]++;
    for (guint path = 1; path < path_count; path++)
        next[path] += next[path - 1];
    for (uint32_t i = 0; i < records->count; i++)
        records->order[next[path_of[i]]++] = i;
}

static void add_part(struct encoded *encoded, const struct format *format, struct part part)
{
    struct span bytes = encoded_records(encoded, part.first, part.count);
    if (format_has_blocks(format) && bytes.len >= WORTH_A_BLOCK) {
        part.block_start = encoded->blocks.len;
        format_frame(format, encoded->records.header, bytes, part.count, &encoded->blocks);
        part.block_len = encoded->blocks.len - part.block_start;
    }
    g_array_append_val(encoded->parts, part);
}

struct encoded *encoded_new(struct format *format, const struct path_template *pattern,
                            const struct batch *batch)
{
    struct encoded *encoded = g_new0(struct encoded, 1);
    struct records *records = &encoded->records;
    encoded->paths = g_ptr_array_new_with_free_func(g_free);
    encoded->parts = g_array_new(false, false, sizeof(struct part));
    records_init(records, batch);

    g_autofree uint32_t *path_of = g_new(uint32_t, batch->count);
    if (pattern != NULL)
        template_partition(pattern, batch, encoded->paths, path_of);
    else
        g_ptr_array_add(encoded->paths, NULL);
    bool several = encoded->paths->len > 1;
    if (several)
        order_by_path(records, path_of, encoded->paths->len);
    format->ops->encode(format, batch, records);

    for (uint32_t first = 0, end; first < records->count; first = end) {
        uint32_t path = several ? path_of[records->order[first]] : 0;
        end = several ? first + 1 : records->count;
        while (end < records->count && path_of[records->order[end]] == path)
            end++;
        add_part(encoded, format,
                 (struct part){
                     .path = encoded->paths->pdata[path], .first = first, .count = end - first });
    }
    encoded->base.bytes = records->buffer.room + encoded->blocks.room + 8 * (size_t)batch->count;
    encoded->base.free = encoded_free;
    return encoded;
}

void encoded_free(struct prepared *prepared)
{
    struct encoded *encoded = (struct encoded *)prepared;
    records_free(&encoded->records);
    g_ptr_array_unref(encoded->paths);
    g_array_unref(encoded->parts);
    buffer_free(&encoded->blocks);
    g_free(encoded);
}

struct span encoded_records(const struct encoded *encoded, uint32_t first, uint32_t count)
{
    const struct records *records = &encoded->records;
    uint32_t start = first > 0 ? records->ends[first - 1] : 0;
    return (struct span){ records->bytes.ptr + start, records->ends[first + count - 1] - start };
}

void records_report(const struct records *records, struct delivery *delivery)
{
    for (guint i = 0; records->rejects != NULL && i < records->rejects->len; i++) {
        const struct reject *reject = &g_array_index(records->rejects, struct reject, i);
        delivery_reject(delivery, reject->event, reject->reason);
    }
    delivery->repaired_bytes = records->repaired_bytes;
    delivery->fields_left_out = records->fields_left_out;

    const struct origin *origin = &delivery->batch->origin;
    if (records->repaired_bytes > 0)
        log_warning(
            "%s: text from %s is not valid UTF-8, and its bad bytes become U+FFFD; if it is "
            "in another encoding, name that in the source's encoding option",
            delivery->place, origin->file ? origin->file : origin->source);
}
