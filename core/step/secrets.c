#include "step/secrets.h"

#include "text/scan.h"

/* Below SHORT bytes a value is not sought everywhere; below LONG it is sought as a whole word. */
enum { SHORT = 4, LONG = 8 };

void secrets_add(struct secrets *secrets, struct secret secret)
{
    secret.text = span_trim(secret.text);
    if (secret.text.len == 0 || span_equal(secret.text, SPAN("null")) ||
        span_equal(secret.text, SPAN("true")) || span_equal(secret.text, SPAN("false")))
        return;
    for (struct secret *known = secrets->each; known < secrets->each + secrets->count; known++) {
        if (span_equal(known->text, secret.text)) {
            known->in_raw |= secret.in_raw;
            known->by_pattern |= secret.by_pattern;
            return;
        }
    }
    if (secrets->count < MOST_SECRETS)
        secrets->each[secrets->count++] = secret;
    else
        secrets->overflowed |= !secret.in_raw;
}

/* Marks the text as it would be written with `with` for each `byte`. */
static bool mark_respelt(struct marked *marked, struct arena *arena, struct span text, char byte,
                         struct span with)
{
    if (memchr(text.ptr, byte, text.len) == NULL)
        return false;
    char *start = arena_alloc(arena, text.len * with.len), *out = start;
    for (const char *at = text.ptr; at < span_end(text); at++)
        out = *at == byte ? mempcpy(out, with.ptr, with.len) : mempcpy(out, at, 1);
    return marked_add_each(marked, arena, span_between(start, out), text.len < LONG);
}

static bool mark_copies(struct marked *marked, struct arena *arena, struct span text)
{
    bool as_is = marked_add_each(marked, arena, text, text.len < LONG);
    if (scan_find_either(text.ptr, span_end(text), ' ', '"') == span_end(text))
        return as_is;
    bool as_form = mark_respelt(marked, arena, text, ' ', SPAN("+"));
    bool as_csv = mark_respelt(marked, arena, text, '"', SPAN("\"\""));
    return as_is || as_form || as_csv;
}

void secrets_mark(struct secrets *secrets, struct marked *marked, struct arena *arena,
                  enum secrets_place place)
{
    for (struct secret *each = secrets->each; each < secrets->each + secrets->count; each++) {
        struct span text = each->text;
        if (text.len > marked->plain.text.len && place != SECRETS_IN_ERROR)
            continue;
        switch (place) {
        case SECRETS_IN_RAW:
            if (text.len >= SHORT)
                each->in_raw = mark_copies(marked, arena, text) || each->in_raw ||
                               marked_add_each(marked, arena, text, false);
            break;
        case SECRETS_IN_FIELD:
            if (text.len >= SHORT || (each->by_pattern && span_equal(text, marked->plain.text)))
                mark_copies(marked, arena, text);
            break;
        case SECRETS_IN_ERROR:
            mark_copies(marked, arena, text);
            if (text.len > SHORT)
                marked_add_starts(marked, arena, text, SHORT);
            break;
        case SECRETS_SHORT_IN_RAW:
            if (text.len < SHORT && !each->in_raw)
                each->in_raw = marked_covers(marked, text) || mark_copies(marked, arena, text);
            break;
        }
    }
}

bool secrets_may_be_in_integer(const struct secrets *secrets)
{
    for (uint32_t i = 0; i < secrets->count; i++) {
        const char *at = secrets->each[i].text.ptr, *end = span_end(secrets->each[i].text);
        while (at < end && (is_digit(*at) || *at == '-'))
            at++;
        if (at == end)
            return true;
    }
    return false;
}

bool secrets_all_in_raw(const struct secrets *secrets)
{
    for (uint32_t i = 0; i < secrets->count; i++)
        if (!secrets->each[i].in_raw)
            return false;
    return !secrets->overflowed;
}
