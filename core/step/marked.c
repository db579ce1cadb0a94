#include "step/marked.h"

#include "text/json.h"
#include "text/number.h"
#include "text/scan.h"

enum { MOST_LAYERS = 4 };

/* Each decoder reads the escape at the start of `text`, writes what it stands for at *out, and
 * returns its length. That is 0 if it is no escape, and never less than was written. */
typedef size_t decoder(struct span text, char **out);

static size_t decode_byte(struct span text, size_t digits_at, char **out)
{
    int32_t byte = number_read_hex(text, digits_at, 2);
    if (byte < 0)
        return 0;
    *(*out)++ = (char)byte;
    return digits_at + 2;
}

static size_t decode_percent(struct span text, char **out)
{
    return decode_byte(text, 1, out);
}

static size_t decode_unicode(struct span text, char **out)
{
    int32_t code = number_read_hex(text, 2, 4), low = number_read_hex(text, 8, 4);
    if (code < 0)
        return 0;
    bool is_pair = code >> 10 == 0x36 && low >> 10 == 0x37 && memcmp(text.ptr + 6, "\\u", 2) == 0;
    if (is_pair)
        code = 0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF));
    *out += g_unichar_to_utf8((gunichar)code, *out);
    return is_pair ? 12 : 6;
}

static size_t decode_backslash(struct span text, char **out)
{
    static const char letters[] = "bfnrtv\"'/\\", meanings[] = "\b\f\n\r\t\v\"'/\\";
    if (text.len < 2)
        return 0;
    const char *letter = memchr(letters, text.ptr[1], sizeof letters - 1);
    if (letter != NULL) {
        *(*out)++ = meanings[letter - letters];
        return 2;
    }
    return text.ptr[1] == 'u'   ? decode_unicode(text, out)
           : text.ptr[1] == 'x' ? decode_byte(text, 2, out)
                                : 0;
}

/* NULL if the text has no such escape. */
static struct spelling *decode(const struct spelling *from, struct arena *arena, char lead,
                               decoder *decode_one)
{
    struct span text = from->text;
    if (text.len == 0 || memchr(text.ptr, lead, text.len) == NULL)
        return NULL;
    char *start = arena_alloc(arena, text.len), *out = start;
    uint32_t *origins = arena_alloc(arena, (text.len + 1) * sizeof *origins), *origin = origins;
    for (uint32_t at = 0, used; at < text.len; at += used) {
        used = text.ptr[at] == lead
                   ? (uint32_t)decode_one(span_between(text.ptr + at, span_end(text)), &out)
                   : 0;
        if (used == 0)
            *out++ = text.ptr[at + used++];
        while (origin - origins < out - start)
            *origin++ = from->origins ? from->origins[at] : at;
    }
    *origin = from->origins ? from->origins[text.len] : (uint32_t)text.len;
    struct spelling decoded = { span_between(start, out), origins, NULL };
    return decoded.text.len == text.len
               ? NULL
               : memcpy(arena_alloc(arena, sizeof decoded), &decoded, sizeof decoded);
}

/* One kind at a time, so that a value which itself holds "%41" is seen in JSON as it is. */
void marked_decode(struct marked *marked, struct arena *arena)
{
    struct spelling *last = &marked->plain;
    const char *end = span_end(last->text);
    if (scan_find_either(last->text.ptr, end, '\\', '%') == end)
        return;
    for (int layer = 0; layer < MOST_LAYERS && last != NULL; layer++, last = last->next)
        if ((last->next = decode(last, arena, '\\', decode_backslash)) == NULL)
            last->next = decode(last, arena, '%', decode_percent);
}

/* The marks of `part`, for setting. */
static uint8_t *marks_of(struct marked *marked, struct arena *arena, struct span part)
{
    struct span text = marked->plain.text;
    if (marked->marks == NULL) {
        marked->marks = memset(arena_alloc(arena, text.len), 0, text.len);
        marked->first = marked->end = part.ptr;
    }
    marked->first = MIN(marked->first, part.ptr);
    marked->end = MAX(marked->end, span_end(part));
    return marked->marks + (part.ptr - text.ptr);
}

void marked_add(struct marked *marked, struct arena *arena, const struct spelling *spelling,
                struct span part)
{
    size_t start = (size_t)(part.ptr - spelling->text.ptr), end = start + part.len;
    if (spelling->origins != NULL) {
        start = spelling->origins[start];
        end = spelling->origins[end];
    }
    struct span plain = { marked->plain.text.ptr + start, end - start };
    if (end > start)
        memset(marks_of(marked, arena, plain), 1, plain.len);
}

void marked_share(struct marked *to, struct arena *arena, const struct marked *from)
{
    struct span source = from->plain.text, target = to->plain.text;
    struct span shared = source.len < target.len ? source : target;
    if (!marked_touches(from, shared))
        return;
    const uint8_t *given = from->marks + (shared.ptr - source.ptr);
    uint8_t *marks = marks_of(to, arena, shared);
    for (size_t i = 0; i < shared.len; i++)
        marks[i] |= given[i];
}

/* The next occurrence from `from` on; its ptr is NULL if there is none. memmem takes linear time
 * but is slow to start, so it is only asked once the first and last bytes fit. */
static struct span find(struct span text, const char *from, struct span wanted)
{
    const char *end = span_end(text);
    for (; end - from >= (ptrdiff_t)wanted.len; from += SCAN_WIDTH) {
        unsigned fits = scan_equal(from, wanted.ptr[0]) &
                        scan_equal(from + wanted.len - 1, wanted.ptr[wanted.len - 1]);
        if (fits == 0)
            continue;
        from += scan_first(fits);
        if (end - from < (ptrdiff_t)wanted.len)
            break;
        if (memcmp(from, wanted.ptr, wanted.len) != 0)
            from = memmem(from, (size_t)(end - from), wanted.ptr, wanted.len);
        return (struct span){ from, wanted.len };
    }
    return (struct span){ 0 };
}

/* A zero may come before a number, which a parser would have dropped. */
static bool is_word(struct span text, struct span part)
{
    const char *end = span_end(part);
    bool joins_before = part.ptr > text.ptr && g_ascii_isalnum(part.ptr[-1]) &&
                        g_ascii_isalnum(part.ptr[0]) &&
                        !(part.ptr[-1] == '0' && is_digit(part.ptr[0]));
    return !joins_before &&
           !(end < span_end(text) && g_ascii_isalnum(end[-1]) && g_ascii_isalnum(end[0]));
}

bool marked_add_each(struct marked *marked, struct arena *arena, struct span wanted, bool as_word)
{
    bool any = false;
    for (const struct spelling *each = &marked->plain; each != NULL; each = each->next) {
        for (struct span found = find(each->text, each->text.ptr, wanted); found.ptr != NULL;) {
            bool counts = !as_word || is_word(each->text, found);
            if (counts)
                marked_add(marked, arena, each, found);
            any |= counts;
            found = find(each->text, counts ? span_end(found) : found.ptr + 1, wanted);
        }
    }
    return any;
}

void marked_add_starts(struct marked *marked, struct arena *arena, struct span wanted, size_t least)
{
    struct span start = { wanted.ptr, MIN(least, wanted.len) };
    for (const struct spelling *each = &marked->plain; each != NULL; each = each->next) {
        struct span text = each->text;
        for (struct span found = find(text, text.ptr, start); found.ptr != NULL;
             found = find(text, span_end(found), start)) {
            while (found.len < wanted.len && span_end(found) < span_end(text) &&
                   found.ptr[found.len] == wanted.ptr[found.len])
                found.len++;
            marked_add(marked, arena, each, found);
        }
    }
}

bool marked_covers(const struct marked *marked, struct span wanted)
{
    struct span text = marked->plain.text;
    for (struct span found = find(text, text.ptr, wanted); marked->marks && found.ptr != NULL;
         found = find(text, found.ptr + 1, wanted))
        if (marked->marks[found.ptr - text.ptr] && is_word(text, found))
            return true;
    return false;
}

/* Whether the run stands where JSON has a member's whole value, outside quotes. */
static bool is_json_value(struct span before, struct span after)
{
    while (before.len > 0 && is_space(before.ptr[before.len - 1]))
        before.len--;
    while (after.len > 0 && is_space(after.ptr[0]))
        after = (struct span){ after.ptr + 1, after.len - 1 };
    const char *end = span_end(before);
    return before.len >= 3 && end[-1] == ':' && end[-2] == '"' && end[-3] != '\\' &&
           after.len > 0 && (after.ptr[0] == ',' || after.ptr[0] == '}');
}

void marked_write(const struct marked *marked, struct span mask, struct buffer *out)
{
    struct span text = marked->plain.text;
    const uint8_t *marks = marked->marks, *last = marks + (marked->end - text.ptr), *copied = marks;
    for (const uint8_t *run;
         copied < last && (run = memchr(copied, 1, (size_t)(last - copied))) != NULL;) {
        struct span before = span_between(text.ptr + (copied - marks), text.ptr + (run - marks));
        if ((copied = memchr(run, 0, (size_t)(last - run))) == NULL)
            copied = last;
        buffer_add(out, before);
        if (is_json_value(before, span_between(text.ptr + (copied - marks), span_end(text))))
            json_write_string(out, mask);
        else
            buffer_add(out, mask);
    }
    buffer_add(out, span_between(text.ptr + (copied - marks), span_end(text)));
}
