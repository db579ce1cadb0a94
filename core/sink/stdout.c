/* Writes to standard output. What has been written cannot be taken back, so a crash may repeat it.
 */
#include "base/error.h"
#include "base/fs.h"
#include "sink/encoded.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

static struct prepared *prepare(struct sink *sink, const struct batch *batch)
{
    return &encoded_new(sink->format, NULL, batch)->base;
}

static bool put(struct span bytes, char **error)
{
    if (fs_write(STDOUT_FILENO, bytes))
        return true;
    error_set_errno(error, "cannot write to standard output");
    /* The reader has gone for good, as `head` does. */
    if (errno == EPIPE)
        kill(getpid(), SIGTERM);
    return false;
}

static bool deliver(struct sink *sink, struct delivery *delivery, char **error)
{
    static bool begun;
    const struct encoded *encoded = (struct encoded *)delivery->prepared;
    const struct records *records = &encoded->records;
    encoded_report(encoded, delivery);
    if (records->count == 0)
        return true;
    if (!begun && records->header != NULL && !put(bytes_span(records->header), error))
        return false;
    begun = true;

    if (!format_has_blocks(sink->format))
        return put(records->bytes, error);
    if (encoded->blocks.len > 0)
        return put(buffer_span(&encoded->blocks), error);
    AUTO_BUFFER block = { 0 };
    format_frame(sink->format, records->header, records->bytes, records->count, &block);
    return put(buffer_span(&block), error);
}

static void release(struct sink *sink)
{
    g_free(sink);
}

struct sink *stdout_sink_new(const struct value *options, char **error)
{
    static const struct sink_ops ops = { .prepare = prepare, .deliver = deliver, .free = release };
    struct format *format = sink_format_new(options, error);
    if (format == NULL)
        return NULL;
    if (format->header_may_change) {
        error_set(error,
                  "one stream cannot start a new file when the schema grows; give the format "
                  "a schema, or use sink.directory");
        format_free(format);
        return NULL;
    }
    struct sink *sink = g_new0(struct sink, 1);
    *sink = (struct sink){ .ops = &ops, .format = format };
    return sink;
}
