#include "source/tail/fingerprint.h"

/* How far an archive is inflated to tell whether it is a copy. */
enum { ARCHIVE_DEPTH = 1024 * 1024 };

bool sample_read(struct sample *sample, struct content *content, uint64_t end)
{
    size_t len = (size_t)MIN(end, SAMPLE_BYTES);
    ssize_t got = len > 0 ? content_read(content, sample->bytes, len, end - len) : 0;
    sample->len = (size_t)MAX(got, 0);
    return got >= 0;
}

bool sample_read_head(struct sample *head, struct content *content)
{
    content_end_stream(content);
    content->gzip = false;
    if (!sample_read(head, content, SAMPLE_BYTES))
        return false;
    content->gzip = content_is_gzip(sample_span(head));
    return !content->gzip || sample_read(head, content, SAMPLE_BYTES);
}

bool samples_agree(const struct sample *a, const struct sample *b)
{
    return memcmp(a->bytes, b->bytes, MIN(a->len, b->len)) == 0;
}

size_t len_before_nuls(struct span bytes)
{
    while (bytes.len > 0 && bytes.ptr[bytes.len - 1] == '\0')
        bytes.len--;
    return bytes.len;
}

void fingerprint_set_head(struct fingerprint *print, const struct sample *head)
{
    print->head = *head;
    print->head.len = MAX(len_before_nuls(sample_span(head)), MIN(print->offset, head->len));
}

void fingerprint_advance(struct fingerprint *print, struct span bytes)
{
    if (print->offset < SAMPLE_BYTES) {
        size_t len = MIN(bytes.len, SAMPLE_BYTES - print->offset);
        memcpy(print->head.bytes + print->offset, bytes.ptr, len);
        print->head.len = MAX(print->head.len, print->offset + len);
    }
    struct sample *tail = &print->tail;
    size_t added = MIN(bytes.len, SAMPLE_BYTES), kept = MIN(tail->len, SAMPLE_BYTES - added);
    memmove(tail->bytes, tail->bytes + tail->len - kept, kept);
    memcpy(tail->bytes + kept, span_end(bytes) - added, added);
    tail->len = kept + added;
    print->offset += bytes.len;
}

void fingerprint_pass_hole(struct fingerprint *print, uint64_t len)
{
    static const char zeros[SAMPLE_BYTES];
    size_t sampled = (size_t)MIN(len, SAMPLE_BYTES);
    fingerprint_advance(print, (struct span){ zeros, sampled });
    print->offset += len - sampled;
}

enum likeness fingerprint_compare(const struct fingerprint *print, struct content *content,
                                  const struct sample *head)
{
    struct sample tail;
    if (!samples_agree(&print->head, head))
        return LIKE_NOT;
    if (!sample_read(&tail, content, print->offset))
        return LIKE_UNDECIDED;
    if (!samples_agree(&print->tail, &tail))
        return LIKE_NOT;
    if (tail.len == print->tail.len)
        return LIKE_SAME;
    return content_unfinished(content) ? LIKE_UNDECIDED : LIKE_SHORTER;
}

uint64_t content_copied_bytes(struct content *copy, struct content *original)
{
    struct sample ours, theirs;
    uint64_t end = copy->gzip || original->gzip ? ARCHIVE_DEPTH : content_length(copy);
    if (!sample_read(&ours, copy, end))
        return 0;
    if (ours.len < MIN(end, SAMPLE_BYTES)) {
        end = content_length(copy);
        if (!sample_read(&ours, copy, end))
            return 0;
    }
    bool alike =
        sample_read(&theirs, original, end) && span_equal(sample_span(&ours), sample_span(&theirs));
    return alike ? end : 0;
}
