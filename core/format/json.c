/* One JSON object a line. */
#include "text/json.h"
#include "event/options.h"
#include "format/format.h"
#include "text/calendar.h"

struct json_format {
    struct format base;
    struct arena arena;
    struct extras extras;
    struct name timestamp_name;
    bool timestamp;
    struct field *fields; /* NULL for all */
    uint32_t field_count;
};

/* The event as the `fields` option leaves it, in `members`. Its text is written only if that is
 * asked for, or if it has an error. */
static struct event choose_fields(const struct json_format *format, const struct event *event,
                                  const struct origin *origin, struct member *members)
{
    struct event chosen = *event;
    chosen.fields = members;
    chosen.count = 0;
    chosen.flags |= EVENT_CONSUMED;
    for (uint32_t i = 0; i < format->field_count; i++) {
        const struct field *field = &format->fields[i];
        struct member *member = &members[chosen.count];
        member->name = field->name;
        if (field->is == FIELD_ERROR) /* always written */
            continue;
        if (field_read(field, event, origin, &member->value)) {
            chosen.count++;
        } else if (name_equal(&field->name, &format->extras.text_name) && event_needs_text(event)) {
            chosen.flags &= (uint16_t)~EVENT_CONSUMED;
        }
    }
    return chosen;
}

static void encode(struct format *base, const struct batch *batch, struct records *records)
{
    const struct json_format *format = (struct json_format *)base;
    struct buffer *out = &records->buffer;
    AUTO_ARENA scratch = { 0 };
    struct member *chosen = arena_alloc(&scratch, format->field_count * sizeof *chosen);
    struct timestamp_writer clock = { 0 };
    static const char opening[] = "{\"@timestamp\":\"";

    size_t estimate = 0;
    for (uint32_t i = 0; i < batch->count; i++)
        estimate += batch->events[i].raw_len + 20 * batch->events[i].count + 64;
    buffer_reserve(out, estimate + estimate / 8);

    for (uint32_t i = 0; i < records->count; i++) {
        const struct event *event = &batch->events[records->order[i]];
        struct event narrowed;
        if (format->fields != NULL) {
            narrowed = choose_fields(format, event, &batch->origin, chosen);
            event = &narrowed;
        }
        size_t start = out->len;
        if (format->timestamp && event_get(event, &format->timestamp_name) == NULL) {
            char *to = buffer_reserve(out, sizeof opening + LONGEST_TIMESTAMP);
            to = timestamp_write(&clock, mempcpy(to, opening, sizeof opening - 1), event->time_ns);
            *to++ = '"';
            buffer_advance_to(out, to);
        }
        records->repaired_bytes += json_write_members(out, event->fields, event->count);
        struct member extras[2];
        uint32_t extra_count = extras_collect(&format->extras, event, &scratch, extras);
        if (extra_count > 0)
            records->repaired_bytes += json_write_members(out, extras, extra_count);
        if (out->len == start)
            buffer_add_byte(out, '{');
        out->data[start] = '{'; /* in place of the first member's comma, if there is no timestamp */
        buffer_add(out, SPAN("}\n"));
        records->ends[i] = (uint32_t)out->len;
    }
    records->bytes = buffer_span(out);
}

static void release(struct format *base)
{
    arena_free(&((struct json_format *)base)->arena);
    g_free(base);
}

struct format *json_format_new(const struct value *options, G_GNUC_UNUSED char **error)
{
    static const struct format_ops ops = { .encode = encode, .free = release };
    struct json_format *format = g_new0(struct json_format, 1);
    format->base = (struct format){ .ops = &ops, .extension = ".json" };
    format->extras = extras_of(options, &format->arena);
    format->timestamp_name = name_of(SPAN("@timestamp"));
    format->timestamp = option_integer(options, "timestamp");

    struct value names = option_list(options, "fields");
    names = value_copy(&format->arena, &names);
    if (names.len > 0)
        format->fields = arena_alloc(&format->arena, names.len * sizeof *format->fields);
    for (; format->field_count < names.len; format->field_count++)
        format->fields[format->field_count] =
            field_of(value_span(&names.items[format->field_count]));
    return &format->base;
}
