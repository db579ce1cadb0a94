#include "format/format.h"

#include "base/error.h"
#include "event/options.h"

struct format *format_new(const struct value *options, char **error)
{
    if (option_is(options, "kind", "text"))
        return text_format_new(options, error);
    if (option_is(options, "kind", "json"))
        return json_format_new(options, error);
    if (option_is(options, "kind", "avro"))
        return avro_format_new(options, error);
    error_set(error, "there is no format \"%s\"", option_span(options, "kind").ptr);
    return NULL;
}

void format_free(struct format *format)
{
    if (format != NULL)
        format->ops->free(format);
}

bool format_has_blocks(const struct format *format)
{
    return format->ops->frame != NULL || format->compression != COMPRESSION_NONE;
}

void format_frame(const struct format *format, GBytes *header, struct span records, uint32_t count,
                  struct buffer *out)
{
    if (format->ops->frame != NULL)
        format->ops->frame(format, header, records, count, out);
    else
        compress_block(format->compression, records, out);
}

void records_init(struct records *records, const struct batch *batch)
{
    *records = (struct records){
        .order = g_new(uint32_t, batch->count),
        .ends = g_new(uint32_t, batch->count),
        .count = batch->count,
    };
    for (uint32_t i = 0; i < batch->count; i++)
        records->order[i] = i;
}

void records_free(struct records *records)
{
    g_free(records->order);
    g_free(records->ends);
    buffer_free(&records->buffer);
    g_clear_pointer(&records->rejects, g_array_unref);
    g_clear_pointer(&records->header, g_bytes_unref);
}

static void clear_reject(void *reject)
{
    g_free(((struct reject *)reject)->reason);
}

void records_reject(struct records *records, uint32_t event, char *reason)
{
    if (records->rejects == NULL) {
        records->rejects = g_array_new(false, false, sizeof(struct reject));
        g_array_set_clear_func(records->rejects, clear_reject);
    }
    struct reject reject = { .event = event };
    reject.reason = reason;
    g_array_append_val(records->rejects, reject);
}

static struct name padded_name(struct arena *arena, struct span text)
{
    return name_of((struct span){ arena_text(arena, text), text.len });
}

struct extras extras_of(const struct value *options, struct arena *arena)
{
    const char *raw = option_text(options, "raw");
    return (struct extras){
        .text_name = padded_name(arena, span_of(raw ? raw : "message")),
        .text_always = raw != NULL,
        .raw_name = padded_name(arena, SPAN("_raw")),
        .error_name = padded_name(arena, SPAN("_error")),
    };
}

static struct name free_name(const struct event *event, struct name name, struct arena *scratch)
{
    while (event_get(event, &name) != NULL)
        name = name_of(span_of(arena_printf(scratch, "_%s", name.text)));
    return name;
}

uint32_t extras_collect(const struct extras *extras, const struct event *event,
                        struct arena *scratch, struct member members[2])
{
    uint32_t count = 0;
    if (extras->text_always ? !(event->flags & EVENT_NO_TEXT) : event_needs_text(event)) {
        struct name name = extras->text_name;
        if (!extras->text_always && event_get(event, &name) != NULL)
            name = extras->raw_name;
        members[count++] =
            (struct member){ free_name(event, name, scratch), value_string(event_raw(event)) };
    }
    if (event->error != NULL)
        members[count++] = (struct member){ free_name(event, extras->error_name, scratch),
                                            value_string(span_of(event->error)) };
    return count;
}
