#include "event/event.h"

#include "base/clock.h"

/* Whoever adds one field usually adds a few. */
enum { SPARE_FIELDS = 4 };

void event_set(struct event *event, struct arena *arena, const struct name *name,
               struct value value)
{
    if (event->room <= event->count)
        event_reserve(event, arena, SPARE_FIELDS);
    struct member *member = members_find(event->fields, event->count, name);
    if (member != NULL)
        member->value = value;
    else
        event->fields[event->count++] = (struct member){ *name, value };
}

void event_remove(struct event *event, struct arena *arena, const struct name *name)
{
    const struct member *member = members_find(event->fields, event->count, name);
    if (member == NULL)
        return;
    size_t index = (size_t)(member - event->fields);
    event_reserve(event, arena, 0);
    event->count--;
    memmove(&event->fields[index], &event->fields[index + 1],
            (event->count - index) * sizeof *member);
}

void event_add_error(struct event *event, struct arena *arena, const char *reason)
{
    event->error = event->error ? arena_printf(arena, "%s; %s", event->error, reason) : reason;
}

struct field field_of(struct span name)
{
    static const char *const owned[] = {
        [FIELD_RAW] = "_raw",   [FIELD_TIME] = "_time",     [FIELD_ERROR] = "_error",
        [FIELD_FILE] = "_file", [FIELD_OFFSET] = "_offset", [FIELD_PEER] = "_peer",
    };
    struct field field = { FIELD_NAMED, name_of(name) };
    for (unsigned i = FIELD_RAW; i < G_N_ELEMENTS(owned); i++)
        if (span_equal(name, span_of(owned[i])))
            field.is = i;
    return field;
}

static bool read_text(const char *text, struct value *value)
{
    if (text != NULL)
        *value = value_string(span_of(text));
    return text != NULL;
}

bool field_read(const struct field *field, const struct event *event, const struct origin *origin,
                struct value *value)
{
    switch (field->is) {
    case FIELD_RAW:
        *value = value_string(event_raw(event));
        return !(event->flags & EVENT_NO_TEXT);
    case FIELD_TIME:
        *value = value_integer(floor_div(event->time_ns, NS_PER_MS));
        return true;
    case FIELD_ERROR:
        return read_text(event->error, value);
    case FIELD_FILE:
        return read_text(origin->file, value);
    case FIELD_OFFSET:
        *value = value_integer((int64_t)event->offset);
        return true;
    case FIELD_PEER:
        return read_text(origin->peer, value);
    case FIELD_NAMED:
        break;
    }
    const struct value *found = event_get(event, &field->name);
    if (found != NULL)
        *value = *found;
    return found != NULL;
}
