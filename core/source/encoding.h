/* The encoding of an input, in one byte order: how its lines end, and its conversion to UTF-8. */
#pragma once

#include "base/buffer.h"

struct encoding {
    char *name;  /* as iconv knows it; NULL for UTF-8, which is passed on as it is */
    size_t unit; /* the bytes in a newline; every character starts at a multiple of it */
    char newline[4], carriage_return[4];
    char mark[4]; /* the byte-order mark, if the encoding has one */
    size_t mark_len;
};

/* Fills in both byte orders. They differ only if `name` leaves the order to the mark. */
bool encoding_init(struct encoding orders[2], const char *name, char **error);
void encoding_clear(struct encoding *encoding);

static inline struct span encoding_mark(const struct encoding *encoding)
{
    return (struct span){ encoding->mark, encoding->mark_len };
}

/* Why an input that begins with `head` cannot be in this encoding, or NULL. */
const char *encoding_objection(const struct encoding *encoding, struct span head);

const char *encoding_find_wide_newline(const struct encoding *encoding, struct span text);

/* The first newline in text that starts at a character, or NULL. */
static inline const char *encoding_find_newline(const struct encoding *encoding, struct span text)
{
    return encoding->unit == 1 ? memchr(text.ptr, encoding->newline[0], text.len)
                               : encoding_find_wide_newline(encoding, text);
}

/* The length of the whole NUL characters at the start of `text`. */
size_t encoding_leading_nuls(const struct encoding *encoding, struct span text);

/* Replaces the contents of `out` with `text` in UTF-8. What is invalid becomes U+FFFD, and then
 * the result is false. */
bool encoding_decode(const struct encoding *encoding, GIConv converter, struct span text,
                     struct buffer *out);
