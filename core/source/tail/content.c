#include "source/tail/content.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { CHUNK_BYTES = 32 * 1024 };

bool content_open(struct content *content, const char *path, struct file_facts *facts)
{
    /* O_NONBLOCK, in case a pipe has taken the file's place. */
    content->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (content->fd >= 0 && !fs_facts_of(content->fd, facts))
        fs_close(&content->fd);
    return content->fd >= 0;
}

void content_end_stream(struct content *content)
{
    if (content->stream != NULL)
        gzclose(content->stream);
    content->stream = NULL;
}

void content_close(struct content *content)
{
    content_end_stream(content);
    fs_close(&content->fd);
}

static bool begin_stream(struct content *content)
{
    int fd = fcntl(content->fd, F_DUPFD_CLOEXEC, 0);
    if (fd < 0 || lseek(fd, 0, SEEK_SET) != 0 || (content->stream = gzdopen(fd, "rb")) == NULL) {
        fs_close(&fd);
        return false;
    }
    gzbuffer(content->stream, CHUNK_BYTES);
    return true;
}

static int stream_status(const struct content *content)
{
    int status = Z_OK;
    if (content->stream != NULL)
        gzerror(content->stream, &status);
    return status;
}

ssize_t content_read(struct content *content, void *into, size_t size, uint64_t offset)
{
    if (!content->gzip)
        return fs_read_at(content->fd, into, size, offset);
    if (content->stream == NULL && !begin_stream(content))
        return -1;
    gzclearerr(content->stream);
    int got = gzseek(content->stream, (z_off_t)offset, SEEK_SET) < 0
                  ? -1
                  : gzread(content->stream, into, (unsigned)size);
    int status = stream_status(content);
    if (got > 0 || status == Z_OK || status == Z_BUF_ERROR)
        return got;
    int cause = status == Z_ERRNO ? errno : EBADMSG;
    content_end_stream(content);
    errno = cause;
    return -1;
}

bool content_unfinished(const struct content *content)
{
    return stream_status(content) == Z_BUF_ERROR;
}

uint64_t content_length(const struct content *content)
{
    off_t length = content->gzip ? gztell(content->stream) : lseek(content->fd, 0, SEEK_END);
    return (uint64_t)MAX(length, 0);
}

bool content_declares_length(const struct content *content, uint64_t length)
{
    struct file_facts facts;
    uint32_t declared = 0;
    return content->gzip && fs_facts_of(content->fd, &facts) && facts.size > sizeof declared &&
           fs_read_at(content->fd, &declared, sizeof declared, facts.size - sizeof declared) > 0 &&
           GUINT32_FROM_LE(declared) == (uint32_t)length;
}

uint64_t content_find_data(struct content *content, uint64_t offset)
{
    static const char zeros[CHUNK_BYTES];
    char chunk[CHUNK_BYTES];
    for (;;) {
        off_t data = lseek(content->fd, (off_t)offset, SEEK_DATA);
        ssize_t got = data < 0 ? 0 : fs_read_at(content->fd, chunk, sizeof chunk, (uint64_t)data);
        if (got <= 0)
            return 0;
        if (memcmp(chunk, zeros, (size_t)got) != 0)
            for (ssize_t i = 0; i < got; i++)
                if (chunk[i] != '\0')
                    return (uint64_t)(data + i);
        offset = (uint64_t)(data + got);
    }
}

bool content_is_gzip(struct span head)
{
    return span_starts_with(head, SPAN("\x1F\x8B"));
}

const char *content_objection(struct span head)
{
#define ARCHIVE(kind) "it is a " kind " archive, and only gzip is read; unpack it or exclude it"
    static const struct {
        size_t at;
        const char *magic, *objection;
    } archives[] = {
        { 0, "\x28\xB5\x2F\xFD", ARCHIVE("zstd") },
        { 0, "\xFD\x37\x7A\x58\x5A", ARCHIVE("xz") },
        { 4, "1AY&SY", ARCHIVE("bzip2") },
        { 0, "\x04\x22\x4D\x18", ARCHIVE("lz4") },
        { 0, "PK\x03\x04", ARCHIVE("zip") },
        { 0, "\x1F\x9D", ARCHIVE("compress") },
        { 0, "\x1F\x8B", "it is compressed twice; unpack it or exclude it" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(archives); i++)
        if (head.len > archives[i].at &&
            span_starts_with(span_between(head.ptr + archives[i].at, span_end(head)),
                             span_of(archives[i].magic)))
            return archives[i].objection;
    return NULL;
}
