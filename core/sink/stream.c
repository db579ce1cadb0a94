/* Writes to standard output, or to a named pipe or terminal. What has been written cannot be taken
 * back, so a crash may repeat it. With nothing to sync, a reader that blocks holds up no
 * checkpoint. */
#include "base/error.h"
#include "base/fs.h"
#include "sink/encoded.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

struct stream_sink {
    struct sink base;
    char *path; /* NULL for standard output */
    int fd;
    bool begun; /* the reader has had the header */
};

static struct prepared *prepare(struct sink *sink, const struct batch *batch)
{
    return &encoded_new(sink->format, NULL, batch)->base;
}

static bool put(struct stream_sink *stream, struct span bytes, char **error)
{
    if (fs_write(stream->fd, bytes))
        return true;
    error_set_errno(error, "cannot write to %s", stream->path ? stream->path : "standard output");
    if (stream->path != NULL) /* A named pipe may get another reader. */
        fs_close(&stream->fd);
    else if (errno == EPIPE) /* This one has gone for good, as `head` does. */
        kill(getpid(), SIGTERM);
    return false;
}

static bool deliver(struct sink *sink, struct delivery *delivery, char **error)
{
    struct stream_sink *stream = (struct stream_sink *)sink;
    const struct encoded *encoded = (struct encoded *)delivery->prepared;
    const struct records *records = &encoded->records;
    encoded_report(encoded, delivery);
    if (records->count == 0)
        return true;
    if (stream->fd < 0) {
        stream->begun = false;
        stream->fd = open(stream->path, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        if (stream->fd < 0)
            return errno == ENXIO ? fail(error, "nothing is reading %s", stream->path)
                                  : fail_errno(error, "cannot open %s", stream->path);
    }
    if (!stream->begun && records->header && !put(stream, bytes_span(records->header), error))
        return false;
    stream->begun = true;

    if (!format_has_blocks(sink->format))
        return put(stream, records->bytes, error);
    if (encoded->blocks.len > 0)
        return put(stream, buffer_span(&encoded->blocks), error);
    AUTO_BUFFER block = { 0 };
    format_frame(sink->format, records->header, records->bytes, records->count, &block);
    return put(stream, buffer_span(&block), error);
}

static void release(struct sink *sink)
{
    struct stream_sink *stream = (struct stream_sink *)sink;
    if (stream->path != NULL)
        fs_close(&stream->fd);
    g_free(stream->path);
    g_free(stream);
}

struct sink *stream_sink_new(const char *path, const struct value *options, char **error)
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
    struct stream_sink *stream = g_new(struct stream_sink, 1);
    *stream = (struct stream_sink){ .base = { .ops = &ops, .format = format },
                                    .path = g_strdup(path),
                                    .fd = path ? -1 : STDOUT_FILENO };
    return &stream->base;
}

struct sink *stdout_sink_new(const struct value *options, char **error)
{
    return stream_sink_new(NULL, options, error);
}
