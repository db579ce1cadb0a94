#include "step/primitives.h"

#include "base/error.h"
#include "event/options.h"

struct step *step_new(const struct value *options, char **error)
{
    static const struct {
        const char *kind;
        struct step *(*make)(const struct value *options, char **error);
    } primitives[] = {
        { "match", match_step_new },         { "json", json_step_new },
        { "json_time", json_time_step_new }, { "time", time_step_new },
        { "columns", columns_step_new },     { "set", set_step_new },
        { "pairs", pairs_step_new },         { "filter", filter_step_new },
        { "sample", sample_step_new },       { "replace", replace_step_new },
        { "remove", remove_step_new },       { "rename", rename_step_new },
        { "lookup", lookup_step_new },       { "uuid", uuid_step_new },
        { "redact", redact_step_new },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(primitives); i++)
        if (option_is(options, "kind", primitives[i].kind))
            return primitives[i].make(options, error);
    error_set(error, "there is no primitive \"%s\"; choose from %s",
              option_span(options, "kind").ptr, primitives[0].kind);
    for (size_t i = 1; i < G_N_ELEMENTS(primitives); i++) {
        g_autofree char *so_far = g_steal_pointer(error);
        error_set(error, "%s, %s", so_far, primitives[i].kind);
    }
    return NULL;
}

void step_free(struct step *step)
{
    if (step != NULL)
        step->ops->free(step);
}
