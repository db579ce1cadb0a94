#include "step/edit.h"

#include "base/error.h"
#include "event/options.h"
#include "text/json.h"

void *edit_new(size_t size, const struct step_ops *ops, const struct value *options, char **error)
{
    struct edit *edit = g_malloc0(size);
    edit->step.ops = ops;
    edit->options = value_copy(&edit->arena, options);
    struct value patterns = option_list(options, "patterns");
    edit->patterns = g_new0(struct regex *, patterns.len);
    for (uint32_t i = 0; i < patterns.len; i++) {
        if (patterns.items[i].kind != VALUE_STRING)
            error_set(error, "a pattern is a string, not %s", value_kind_name(&patterns.items[i]));
        else
            edit->patterns[i] = regex_new(value_span(&patterns.items[i]), false, error);
        if (edit->patterns[edit->pattern_count++] == NULL) {
            edit_free(&edit->step);
            return NULL;
        }
    }
    return edit;
}

void edit_free(struct step *step)
{
    struct edit *edit = (struct edit *)step;
    for (uint32_t i = 0; i < edit->pattern_count; i++)
        regex_free(edit->patterns[i]);
    g_free(edit->patterns);
    arena_free(&edit->arena);
    g_free(edit);
}

struct field edit_field(const struct edit *edit, const char *option)
{
    const struct value *options = &edit->options;
    return field_of(option_text(options, option) ? option_span(options, option) : SPAN("_raw"));
}

bool edit_check_name(struct span name, char **error)
{
    return field_of(name).is == FIELD_NAMED ||
           fail(error, "the name \"%.*s\" belongs to the engine; choose another", (int)name.len,
                name.ptr);
}

struct span edit_text_of(const struct value *value, struct buffer *spare)
{
    if (value->kind == VALUE_STRING || value->kind == VALUE_DECIMAL)
        return value_span(value);
    spare->len = 0;
    json_write(spare, value);
    return buffer_span(spare);
}

bool edit_read(const struct field *field, const struct event *event, const struct batch *batch,
               struct buffer *spare, struct span *text)
{
    struct value value;
    if (!field_read(field, event, &batch->origin, &value) || value.kind == VALUE_NULL)
        return false;
    *text = edit_text_of(&value, spare);
    return true;
}

enum regex_result edit_search(const struct edit *edit, struct span text)
{
    enum regex_result overall = REGEX_NO_MATCH;
    for (uint32_t i = 0; i < edit->pattern_count && overall != REGEX_MATCH; i++) {
        enum regex_result result = regex_match(edit->patterns[i], text, 0, NULL);
        if (result != REGEX_NO_MATCH)
            overall = result;
    }
    return overall;
}

void edit_fail(const struct edit *edit, struct step_run *run, struct event *event,
               const char *problem)
{
    struct arena *arena = &run->batch->arena;
    const char *name = option_text(&edit->options, "name");
    run->unparsed += event->error == NULL;
    event_add_error(
        event, arena,
        arena_printf(arena, "%s: %s", name ? name : option_text(&edit->options, "kind"), problem));
}
