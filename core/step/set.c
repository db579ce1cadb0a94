/* The "set" primitive: gives every event the same fields. */
#include "step/primitives.h"

#include "base/error.h"
#include "event/options.h"

struct set_step {
    struct step step;
    struct arena arena;
    struct value fields;
    bool only_absent;
};

static void set_run(struct step *step, struct step_run *run)
{
    const struct set_step *set = (struct set_step *)step;
    struct batch *batch = run->batch;
    struct value fields = value_copy(&batch->arena, &set->fields);
    for (uint32_t i = 0; i < batch->count; i++) {
        struct event *event = &batch->events[i];
        if (event->count == 0 && event->room == 0) {
            event->fields = fields.members;
            event->count = fields.len;
            continue;
        }
        for (const struct member *field = fields.members; field < fields.members + fields.len;
             field++)
            if (!set->only_absent || event_get(event, &field->name) == NULL)
                event_set(event, &batch->arena, &field->name, field->value);
    }
}

static void set_free(struct step *step)
{
    arena_free(&((struct set_step *)step)->arena);
    g_free(step);
}

struct step *set_step_new(const struct value *options, char **error)
{
    static const struct step_ops ops = { set_run, set_free };
    struct value fields = option_object(options, "fields");
    for (uint32_t i = 0; i < fields.len; i++) {
        if (field_of(name_span(&fields.members[i].name)).is != FIELD_NAMED) {
            error_set(error, "the name \"%s\" belongs to the engine; choose another",
                      fields.members[i].name.text);
            return NULL;
        }
    }
    struct set_step *set = g_new0(struct set_step, 1);
    set->step.ops = &ops;
    set->fields = value_copy(&set->arena, &fields);
    set->only_absent = option_integer(options, "only_absent");
    return &set->step;
}
