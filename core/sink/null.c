/* Discards events, and counts them as delivered. */
#include "sink/sink.h"

static bool deliver(G_GNUC_UNUSED struct sink *sink, G_GNUC_UNUSED struct delivery *delivery,
                    G_GNUC_UNUSED char **error)
{
    return true;
}

static void release(struct sink *sink)
{
    g_free(sink);
}

struct sink *null_sink_new(G_GNUC_UNUSED const struct value *options, G_GNUC_UNUSED char **error)
{
    static const struct sink_ops ops = { .deliver = deliver, .free = release };
    struct sink *sink = g_new0(struct sink, 1);
    sink->ops = &ops;
    return sink;
}
