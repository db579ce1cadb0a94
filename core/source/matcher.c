#include "source/matcher.h"

#include "base/log.h"
#include "text/regex.h"

enum { MOST_GROUPS = 15 };

/* Errs towards true: it takes no account of escaped backslashes or of character classes. */
bool matcher_may_look_ahead(struct span pattern)
{
    for (size_t i = 0; i < pattern.len; i++) {
        struct span rest = { pattern.ptr + i, pattern.len - i };
        char byte = rest.ptr[0], next = *(rest.len > 1 ? rest.ptr + 1 : " ");
        bool assertion = byte == '\\' && g_ascii_isalnum(next) && strchr("dDsSwWt", next) == NULL;
        bool special_group =
            byte == '(' && (next == '*' || next == '?') && !span_starts_with(rest, SPAN("(?:"));
        bool possessive = next == '+' && strchr("*+?}", byte) != NULL;
        bool word_edge =
            span_starts_with(rest, SPAN("[:<:]")) || span_starts_with(rest, SPAN("[:>:]"));
        if (byte == '$' || (unsigned char)byte >= 0x80 || assertion || special_group ||
            possessive || word_edge)
            return true;
    }
    return false;
}

void matcher_begin(struct matcher *matcher, const struct framing *framing, const char *source)
{
    *matcher = (struct matcher){
        .framing = framing,
        .source = source,
        .impossible_starts = regex_impossible_starts(framing->pattern),
        .remembers =
            !framing->pattern_looks_ahead && regex_group_count(framing->pattern) <= MOST_GROUPS,
        .known_len = SIZE_MAX,
    };
}

/* Only ASCII means the same whether the rest of a line is valid UTF-8 or not. */
static void remember(struct matcher *matcher, struct span start)
{
    if (start.len > REMEMBERED_BYTES ||
        scan_find_high(start.ptr, span_end(start)) < span_end(start))
        return;
    memcpy(matcher->known, start.ptr, REMEMBERED_BYTES);
    matcher->known_len = start.len;
    matcher->known_mask = (uint32_t)((1ULL << start.len) - 1);
}

bool matcher_run(struct matcher *matcher, struct span line)
{
    struct span groups[MOST_GROUPS + 1];
    enum regex_result result =
        regex_match(matcher->framing->pattern, line, 0, matcher->remembers ? groups : NULL);
    if (result == REGEX_MATCH && matcher->remembers)
        remember(matcher, span_between(line.ptr, span_end(groups[0])));
    if (G_UNLIKELY(result == REGEX_GAVE_UP))
        log_warning("%s: the multiline pattern took too long on a line, which counts as no match; "
                    "simplify the pattern, or anchor it with ^",
                    matcher->source);
    return result == REGEX_MATCH;
}
