/* The primitives that drop events: "filter" by patterns, and "sample" by a hash. */
#include "step/edit.h"
#include "step/primitives.h"

#include "event/options.h"

static void filter_run(struct step *step, struct step_run *run)
{
    const struct edit *edit = (struct edit *)step;
    struct batch *batch = run->batch;
    struct field field = edit_field(edit, "field");
    bool keep_matches = option_integer(&edit->options, "keep");
    AUTO_BUFFER spare = { 0 };
    uint32_t kept = 0;
    for (struct event *event = batch->events; event < batch->events + batch->count; event++) {
        struct span text;
        enum regex_result result = edit_read(&field, event, batch, &spare, &text)
                                       ? edit_search(edit, text)
                                       : REGEX_NO_MATCH;
        if (result == REGEX_GAVE_UP)
            edit_fail(edit, run, event, EDIT_GAVE_UP);
        if (result == REGEX_GAVE_UP || (result == REGEX_MATCH) == keep_matches)
            batch->events[kept++] = *event;
    }
    batch->count = kept;
}

struct step *filter_step_new(const struct value *options, char **error)
{
    static const struct step_ops ops = { filter_run, edit_free };
    return edit_new(sizeof(struct edit), &ops, options, error);
}

static void sample_run(struct step *step, struct step_run *run)
{
    const struct edit *edit = (struct edit *)step;
    struct batch *batch = run->batch;
    bool by_key = option_text(&edit->options, "key") != NULL;
    struct field key = edit_field(edit, "key");
    uint64_t seed = (uint64_t)option_integer(&edit->options, "seed");
    uint64_t threshold = (uint64_t)option_integer(&edit->options, "threshold");
    uint64_t stream = hash_pair(seed, batch->origin.generation);
    AUTO_BUFFER spare = { 0 };
    uint32_t kept = 0;
    for (struct event *event = batch->events; event < batch->events + batch->count; event++) {
        struct span text;
        uint64_t hash = by_key && edit_read(&key, event, batch, &spare, &text)
                            ? hash_pair(seed, hash_bytes(text))
                            : hash_pair(hash_pair(stream, event->offset), event->lineage);
        if (hash >> 11 < threshold) /* 53 bits, which a Lua number holds exactly */
            batch->events[kept++] = *event;
    }
    batch->count = kept;
}

struct step *sample_step_new(const struct value *options, char **error)
{
    static const struct step_ops ops = { sample_run, edit_free };
    return edit_new(sizeof(struct edit), &ops, options, error);
}
