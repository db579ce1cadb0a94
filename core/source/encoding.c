#include "source/encoding.h"

#include "base/error.h"

#include <errno.h>

/* Returns the length of `text` in the encoding, or 0 if that is impossible in four bytes. */
static size_t encode(const char *name, const char *text, char out[4])
{
    gsize len = 0;
    g_autofree char *bytes = g_convert(text, -1, name, "UTF-8", NULL, &len, NULL);
    if (bytes == NULL || len > 4)
        return 0;
    memcpy(out, bytes, len);
    return len;
}

static bool is_named(const char *name, const char *bits)
{
    return g_ascii_strncasecmp(name, "UTF", 3) == 0 &&
           strcmp(name + (name[3] == '-' ? 4 : 3), bits) == 0;
}

bool encoding_init(struct encoding orders[2], const char *name, char **error)
{
    bool marked = is_named(name, "16") || is_named(name, "32");
    for (int i = 0; i < 2; i++) {
        struct encoding *encoding = &orders[i];
        g_autofree char *full = g_strconcat(name, !marked ? "" : i == 0 ? "LE" : "BE", NULL);
        encoding->unit = encode(full, "\n", encoding->newline);
        encoding->mark_len = encode(full, "\uFEFF", encoding->mark);
        bool adds_a_mark = encoding->unit == 4 && (memcmp(encoding->newline, "\xFF\xFE", 2) == 0 ||
                                                   memcmp(encoding->newline, "\xFE\xFF", 2) == 0);
        if (name[0] == '\0' || encoding->unit == 0 || adds_a_mark ||
            encode(full, "\r", encoding->carriage_return) != encoding->unit)
            return fail(error,
                        "encoding \"%s\" cannot be read; use a name from `iconv --list`, such as "
                        "\"UTF-16\", \"ISO-8859-1\", \"GBK\" or \"SHIFT_JIS\"",
                        name);
        if (!is_named(name, "8"))
            encoding->name = g_steal_pointer(&full);
    }
    return true;
}

void encoding_clear(struct encoding *encoding)
{
    g_clear_pointer(&encoding->name, g_free);
}

const char *encoding_objection(const struct encoding *encoding, struct span head)
{
    bool wide =
        span_starts_with(head, SPAN("\xFF\xFE")) || span_starts_with(head, SPAN("\xFE\xFF"));
    return wide && encoding->name == NULL
               ? "it starts with a UTF-16 byte-order mark; set encoding = \"UTF-16\" to read it"
               : NULL;
}

const char *encoding_find_wide_newline(const struct encoding *encoding, struct span text)
{
    size_t unit = encoding->unit;
    size_t lead = encoding->newline[0] == '\n' ? 0 : unit - 1;
    const char *end = text.ptr + (text.len - text.len % unit);
    for (const char *at = text.ptr; (at = memchr(at, '\n', (size_t)(end - at))) != NULL; at++)
        if ((size_t)(at - text.ptr) % unit == lead &&
            memcmp(at - lead, encoding->newline, unit) == 0)
            return at - lead;
    return NULL;
}

size_t encoding_leading_nuls(const struct encoding *encoding, struct span text)
{
    static const char zeros[256];
    size_t count = 0;
    while (text.len - count >= sizeof zeros && memcmp(text.ptr + count, zeros, sizeof zeros) == 0)
        count += sizeof zeros;
    while (count < text.len && text.ptr[count] == '\0')
        count++;
    return count - count % encoding->unit;
}

bool encoding_decode(const struct encoding *encoding, GIConv converter, struct span text,
                     struct buffer *out)
{
    bool valid = true;
    char *in = (char *)text.ptr;
    gsize left = text.len;
    out->len = 0;
    /* The last round, with no input, releases a character that waited for a combining one. */
    for (bool last = false; !last;) {
        last = left == 0;
        gsize room = left * 2 + 16;
        char *end = buffer_reserve(out, room);
        bool bad = g_iconv(converter, last ? NULL : &in, &left, &end, &room) == (gsize)-1 &&
                   errno != E2BIG;
        buffer_advance_to(out, end);
        if (bad) {
            size_t skip = MIN(left, encoding->unit);
            in += skip;
            left -= skip;
            buffer_add(out, SPAN("\uFFFD"));
            valid = false;
        }
    }
    return valid;
}
