/* An index name must be in lower case, short, and free of several characters that a path may hold.
 * Where escaping would make it unreadable, the name loses something and gains a hash of the whole,
 * after a caret, which the template has escaped in every value. */
#include "sink/elasticsearch/elasticsearch.h"

#include <inttypes.h>

enum { LONGEST_STEM = 230 }; /* of 255 bytes, with room for a last character */

static unsigned occurrences(const char *text, const char *word)
{
    unsigned count = 0;
    for (; (text = strstr(text, word)) != NULL; text++)
        count++;
    return count;
}

static bool needs_escape(const char *at, bool first)
{
    if ((unsigned char)*at >= 0x80)
        return g_unichar_tolower(g_utf8_get_char(at)) != g_utf8_get_char(at);
    return strchr(" \"*\\<>|,/?:#", *at) != NULL || (first && strchr("-+_", *at) != NULL);
}

static bool is_escape(const char *at)
{
    return at[0] == '%' && g_ascii_isxdigit(at[1]) && g_ascii_isxdigit(at[2]);
}

/* Those in the names of months and days, and in AM and PM. Lowering them loses nothing. */
static unsigned capitals_of_time(const char *pattern)
{
    unsigned count = 0;
    for (const char *at = pattern; (at = strchr(at, '%')) != NULL && at[1] != '\0'; at += 2)
        count += strchr("pc", at[1]) != NULL ? 2 : strchr("aAbB", at[1]) != NULL;
    return count;
}

void index_name(const char *path, const char *pattern, const struct event *event,
                struct buffer *out)
{
    /* A missing value is the common case, so it gets the plain "unknown", and a value that really
     * is that word gets the hash. */
    bool exact = occurrences(path, "unknown") == occurrences(pattern, "unknown");
    unsigned capitals = 0;
    size_t start = out->len;
    const char *at = path;
    for (const char *next; *at != '\0' && out->len - start < LONGEST_STEM - 4; at = next) {
        next = is_escape(at) ? at + 3 : g_utf8_next_char(at);
        capitals += g_ascii_isupper(*at) && !g_str_has_prefix(at, "Unknown");
        bool escaped = needs_escape(at, at == path);
        for (const char *byte = at; byte < next; byte++) {
            if (escaped)
                buffer_printf(out, "%%%02x", (unsigned char)*byte);
            else
                buffer_add_byte(out, g_ascii_tolower(*byte));
        }
    }
    exact &= capitals == (event->flags & EVENT_TIME_UNKNOWN ? 0 : capitals_of_time(pattern));
    if (!exact || *at != '\0')
        buffer_printf(out, "^%016" PRIx64, hash_bytes(span_of(path)));
}
