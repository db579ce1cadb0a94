#include "source/source.h"

#include "base/error.h"
#include "event/options.h"

struct source *source_new(const struct value *options, char **error)
{
    struct source *source = NULL;
    if (option_is(options, "kind", "tail"))
        source = tail_source_new(options, error);
    else if (option_is(options, "kind", "stdin"))
        source = stdin_source_new(options, error);
    else if (option_is(options, "kind", "avro_file"))
        source = avro_file_source_new(options, error);
    else
        error_set(error, "there is no source \"%s\"", option_span(options, "kind").ptr);
    if (source != NULL) {
        source->name = g_strdup(option_text(options, "name"));
        source->lanes = g_ptr_array_new();
    }
    return source;
}

void source_free(struct source *source)
{
    if (source == NULL)
        return;
    g_autofree char *name = source->name;
    g_autoptr(GPtrArray) lanes = source->lanes;
    source->ops->free(source);
}
