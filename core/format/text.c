/* Each event's text, byte for byte, and a newline. */
#include "format/format.h"

/* Untouched lines still lie one after another in the batch, with their newlines. The byte after an
 * event's text can be read, as the text is padded. */
static bool point_into_batch(const struct batch *batch, struct records *records)
{
    const char *start = batch->events[records->order[0]].raw, *next = start;
    for (uint32_t i = 0; i < records->count; i++) {
        const struct event *event = &batch->events[records->order[i]];
        if (event->raw != next || event->flags & EVENT_NO_TEXT || next[event->raw_len] != '\n')
            return false;
        next += event->raw_len + 1;
        records->ends[i] = (uint32_t)(next - start);
    }
    records->bytes = span_between(start, next);
    return true;
}

static void encode(G_GNUC_UNUSED struct format *format, const struct batch *batch,
                   struct records *records)
{
    if (records->count == 0 || point_into_batch(batch, records))
        return;
    size_t total = 0;
    for (uint32_t i = 0; i < records->count; i++)
        total += batch->events[records->order[i]].raw_len + 1;
    buffer_reserve(&records->buffer, total);

    uint32_t written = 0;
    for (uint32_t i = 0; i < records->count; i++) {
        const struct event *event = &batch->events[records->order[i]];
        if (event->flags & EVENT_NO_TEXT) {
            records_reject(records, records->order[i],
                           g_strdup("format.text writes _raw, and this event has none; set _raw, "
                                    "or use format.json"));
            continue;
        }
        buffer_add(&records->buffer, event_raw(event));
        buffer_add_byte(&records->buffer, '\n');
        records->order[written] = records->order[i];
        records->ends[written++] = (uint32_t)records->buffer.len;
    }
    records->count = written;
    records->bytes = buffer_span(&records->buffer);
}

static void release(struct format *format)
{
    g_free(format);
}

struct format *text_format_new(G_GNUC_UNUSED const struct value *options,
                               G_GNUC_UNUSED char **error)
{
    static const struct format_ops ops = { .encode = encode, .free = release };
    struct format *format = g_new(struct format, 1);
    *format = (struct format){ .ops = &ops, .extension = ".log" };
    return format;
}
