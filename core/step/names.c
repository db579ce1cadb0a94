/* The primitives that go by the names of fields: "remove" and "rename". */
#include "step/edit.h"
#include "step/primitives.h"

#include "base/error.h"
#include "event/options.h"

static void remove_nested(struct value names, struct batch *batch)
{
    for (uint32_t i = 0; i < names.len; i++) {
        struct field field = field_of(name_span(&names.members[i].name));
        for (uint32_t at = 0; field.separator != 0 && at < batch->count; at++)
            if (event_get(&batch->events[at], &field.name) == NULL)
                field_change_nested(&field, &batch->events[at], &batch->arena, NULL);
    }
}

static void remove_run(struct step *step, struct step_run *run)
{
    const struct edit *edit = (struct edit *)step;
    struct batch *batch = run->batch;
    struct value names = option_object(&edit->options, "names");
    remove_nested(names, batch);
    /* Events mostly have the same names, so each is judged about once in a batch. */
    struct verdict {
        struct name name;
        enum regex_result result;
    } verdicts[256] = { 0 };
    for (struct event *event = batch->events; event < batch->events + batch->count; event++) {
        uint32_t kept = 0;
        bool gave_up = false;
        for (uint32_t i = 0; i < event->count; i++) {
            struct name name = event->fields[i].name;
            struct verdict *verdict = &verdicts[name.hash % G_N_ELEMENTS(verdicts)];
            if (verdict->name.text == NULL || !name_equal(&verdict->name, &name))
                *verdict = (struct verdict){ name, members_find(names.members, names.len, &name)
                                                       ? REGEX_MATCH
                                                       : edit_search(edit, name_span(&name)) };
            gave_up |= verdict->result == REGEX_GAVE_UP;
            if (verdict->result == REGEX_MATCH)
                event_reserve(event, &batch->arena, 0);
            else if (kept++ != i)
                event->fields[kept - 1] = event->fields[i];
        }
        event->count = kept;
        if (gave_up)
            edit_fail(edit, run, event, EDIT_GAVE_UP);
    }
}

struct step *remove_step_new(const struct value *options, char **error)
{
    static const struct step_ops ops = { remove_run, edit_free };
    struct value names = option_object(options, "names");
    for (uint32_t i = 0; i < names.len; i++)
        if (!edit_check_name(name_span(&names.members[i].name), error))
            return NULL;
    return edit_new(sizeof(struct edit), &ops, options, error);
}

struct renaming {
    struct name from, to;
    uint32_t at; /* in the present event; its count if it has no such field */
};

/* All the fields are found before any is renamed, so that two can swap names. */
static void rename_fields(struct event *event, struct arena *arena, struct renaming *renamings,
                          struct renaming *end)
{
    bool any = false;
    for (struct renaming *each = renamings; each < end; each++) {
        const struct member *found = members_find(event->fields, event->count, &each->from);
        each->at = found ? (uint32_t)(found - event->fields) : event->count;
        any |= found != NULL;
    }
    if (!any)
        return;
    event_reserve(event, arena, 0);
    for (struct renaming *each = renamings; each < end; each++)
        if (each->at < event->count)
            event->fields[each->at].name = each->to;

    uint32_t kept = 0;
    for (uint32_t i = 0; i < event->count; i++) {
        bool replaced = false;
        for (struct renaming *each = renamings; each < end; each++)
            replaced |= each->at < event->count && each->at != i &&
                        name_equal(&each->to, &event->fields[i].name);
        if (!replaced)
            event->fields[kept++] = event->fields[i];
    }
    event->count = kept;
}

static void rename_run(struct step *step, struct step_run *run)
{
    struct batch *batch = run->batch;
    struct value names = option_object(&((struct edit *)step)->options, "names");
    names = value_copy(&batch->arena, &names);
    struct renaming *renamings = arena_alloc(&batch->arena, names.len * sizeof *renamings);
    for (uint32_t i = 0; i < names.len; i++)
        renamings[i] = (struct renaming){ .from = names.members[i].name,
                                          .to = name_of(value_span(&names.members[i].value)) };
    for (uint32_t i = 0; i < batch->count; i++)
        rename_fields(&batch->events[i], &batch->arena, renamings, renamings + names.len);
}

static bool check_renamings(struct value names, char **error)
{
    for (const struct member *each = names.members; each < names.members + names.len; each++) {
        if (each->value.kind != VALUE_STRING)
            return fail(error, "the new name of \"%s\" must be a string", each->name.text);
        if (field_of(name_span(&each->name)).separator == '/' ||
            field_of(value_span(&each->value)).separator == '/')
            return fail(error, "only whole fields can be renamed; to move a nested value, use "
                               "get and set of runnel.event in a function");
        if (!edit_check_name(name_span(&each->name), error) ||
            !edit_check_name(value_span(&each->value), error))
            return false;
        for (const struct member *earlier = names.members; earlier < each; earlier++)
            if (span_equal(value_span(&earlier->value), value_span(&each->value)))
                return fail(error, "\"%s\" and \"%s\" would both become \"%s\"; use two steps",
                            earlier->name.text, each->name.text, each->value.text);
    }
    return true;
}

struct step *rename_step_new(const struct value *options, char **error)
{
    static const struct step_ops ops = { rename_run, edit_free };
    if (!check_renamings(option_object(options, "names"), error))
        return NULL;
    return edit_new(sizeof(struct edit), &ops, options, error);
}
