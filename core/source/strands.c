#include "source/strands.h"

#include "base/clock.h"
#include "text/regex.h"

enum {
    MOST_STRANDS = 1024,
    LONGEST_KEY = 256,
    KEPT_ROOM = 16 * 1024,
    /* An event is over once this much input has passed with no line for it. */
    STALE_BYTES = 4 * 1024 * 1024,
};

struct strand {
    GList link;
    struct buffer key, text;
    uint64_t offset, last_offset;
    size_t lines, blanks; /* the blank lines at the end are not in the text yet */
    bool invalid;
    int64_t touched_ms;
};

static struct strand *add_strand(struct strands *strands, struct span key)
{
    struct strand *strand = g_new0(struct strand, 1);
    strand->link.data = strand;
    buffer_add(&strand->key, key);
    g_queue_push_tail_link(&strands->open, &strand->link);
    return strand;
}

static void drop_oldest(struct strands *strands)
{
    struct strand *strand = g_queue_pop_head_link(&strands->open)->data;
    strands->bytes -= strand->text.len;
    buffer_free(&strand->key);
    buffer_free(&strand->text);
    g_free(strand);
}

static void emit(struct strands *strands, const struct strands_output *output,
                 struct strand *strand, const char *error)
{
    if (strand->text.len == 0)
        return;
    struct arena *arena = &output->batch->arena;
    struct event *event = batch_add(output->batch);
    *event = *output->model;
    event->raw = arena_text(arena, buffer_span(&strand->text));
    event->raw_len = (uint32_t)strand->text.len;
    event->offset = strand->offset;
    framing_mark(output->batch, event, strand->invalid ? MARK_INVALID_TEXT : NULL);
    framing_mark(output->batch, event, error);
    strands->bytes -= strand->text.len;
    strand->text.len = strand->lines = strand->blanks = 0;
    strand->invalid = false;
    if (strand->text.room > KEPT_ROOM)
        buffer_free(&strand->text);
}

static struct strand *strand_for(struct strands *strands, const struct regex *pattern,
                                 struct span text)
{
    struct span groups[2];
    uint32_t group = regex_group_count(pattern);
    if (regex_match(pattern, text, 0, groups) != REGEX_MATCH || groups[group].ptr == NULL)
        return strands->open.tail ? strands->open.tail->data : add_strand(strands, SPAN(""));
    struct span key = { groups[group].ptr, MIN(groups[group].len, LONGEST_KEY) };
    for (GList *link = strands->open.tail; link != NULL; link = link->prev) {
        struct strand *strand = link->data;
        if (span_equal(buffer_span(&strand->key), key)) {
            g_queue_unlink(&strands->open, link);
            g_queue_push_tail_link(&strands->open, link);
            return strand;
        }
    }
    return add_strand(strands, key);
}

static void keep_bounds(struct strands *strands, const struct strands_output *output,
                        uint64_t offset)
{
    while (strands->open.length > 1) {
        struct strand *oldest = strands->open.head->data;
        bool stale = offset - oldest->last_offset > STALE_BYTES;
        if (!stale && strands->open.length <= MOST_STRANDS &&
            strands->bytes <= output->framing->max_bytes)
            return;
        emit(strands, output, oldest, stale ? NULL : "multiline event cut: too many are open");
        drop_oldest(strands);
    }
}

void strands_add(struct strands *strands, const struct strands_output *output,
                 const struct strand_line *line)
{
    const struct framing *framing = output->framing;
    struct strand *strand = strand_for(strands, framing->key, line->text);
    strand->last_offset = line->offset;
    strand->touched_ms = output->now_ms;
    if (line->text.len == 0) {
        strand->blanks += strand->lines > 0;
        return;
    }
    size_t added = (strand->blanks + 1) * framing->join.len + line->text.len;
    if (line->starts)
        emit(strands, output, strand, NULL);
    else if (strand->lines + strand->blanks >= framing->max_lines)
        emit(strands, output, strand, MARK_MANY_LINES);
    else if (strand->text.len + added > framing->max_bytes)
        emit(strands, output, strand, MARK_MANY_BYTES);

    size_t before = strand->text.len;
    if (strand->lines == 0)
        strand->offset = line->offset;
    for (size_t i = 0; strand->lines > 0 && i <= strand->blanks; i++)
        buffer_add(&strand->text, framing->join);
    buffer_add(&strand->text, line->text);
    strands->bytes += strand->text.len - before;
    strand->lines += strand->blanks + 1;
    strand->blanks = 0;
    strand->invalid |= line->invalid;
    if (line->ends)
        emit(strands, output, strand, NULL);
    keep_bounds(strands, output, line->offset);
}

void strands_flush(struct strands *strands, const struct strands_output *output,
                   int64_t idle_since_ms, const char *error)
{
    for (struct strand *oldest;
         (oldest = g_queue_peek_head(&strands->open)) && oldest->touched_ms <= idle_since_ms;) {
        emit(strands, output, oldest, error);
        drop_oldest(strands);
    }
}

void strands_pack(const struct strands *strands, struct buffer *out)
{
    pack_number(out, strands->open.length);
    for (const GList *link = strands->open.head; link != NULL; link = link->next) {
        const struct strand *strand = link->data;
        pack_bytes(out, buffer_span(&strand->key));
        pack_bytes(out, buffer_span(&strand->text));
        pack_number(out, strand->offset);
        pack_number(out, strand->last_offset);
        pack_number(out, strand->lines);
        pack_number(out, strand->blanks);
        pack_number(out, strand->invalid);
    }
}

void strands_unpack(struct strands *strands, struct unpacker *in)
{
    for (size_t left = unpack_count(in); left > 0 && !in->broken; left--) {
        struct strand *strand = add_strand(strands, unpack_bytes(in));
        buffer_add(&strand->text, unpack_bytes(in));
        strand->offset = unpack_number(in);
        strand->last_offset = unpack_number(in);
        strand->lines = unpack_number(in);
        strand->blanks = unpack_number(in);
        strand->invalid = unpack_number(in) != 0;
        strand->touched_ms = clock_steady_ms();
        strands->bytes += strand->text.len;
    }
}

void strands_clear(struct strands *strands)
{
    while (strands->open.length > 0)
        drop_oldest(strands);
}
