#include "step/primitives.h"

#include "base/error.h"
#include "event/options.h"

struct step *step_new(const struct value *options, char **error)
{
    static const struct {
        const char *kind;
        struct step *(*make)(const struct value *options, char **error);
    } primitives[] = {
        { "match", match_step_new }, { "json", json_step_new }, { "json_time", json_time_step_new },
        { "time", time_step_new },   { "set", set_step_new },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(primitives); i++)
        if (option_is(options, "kind", primitives[i].kind))
            return primitives[i].make(options, error);
    error_set(error, "there is no primitive \"%s\"; choose from match, json, json_time, time, set",
              option_span(options, "kind").ptr);
    return NULL;
}

void step_free(struct step *step)
{
    if (step != NULL)
        step->ops->free(step);
}
