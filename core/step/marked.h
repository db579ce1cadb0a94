/* A text in which parts are marked for masking. It is searched as it stands, and again with each
 * layer of backslash escapes or percent-encoding removed; a find marks the bytes that spell it. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"

struct spelling {
    struct span text; /* padded */
    /* For each byte, and for the end, its offset in the marked text. NULL if they are the same. */
    const uint32_t *origins;
    struct spelling *next;
};

struct marked {
    struct spelling plain;
    uint8_t *marks;          /* one for each byte; NULL until the first */
    const char *first, *end; /* in the text; nothing outside them is marked */
};

/* Adds the spellings after `plain`. */
void marked_decode(struct marked *marked, struct arena *arena);

/* `part` lies in the text of `spelling`. */
void marked_add(struct marked *marked, struct arena *arena, const struct spelling *spelling,
                struct span part);

/* Whether `part` points into the text. */
static inline bool marked_holds(const struct marked *marked, struct span part)
{
    size_t start = (uintptr_t)part.ptr - (uintptr_t)marked->plain.text.ptr;
    return start < marked->plain.text.len && part.len <= marked->plain.text.len - start;
}

/* Whether any byte of `part`, which points into the text, is marked. */
static inline bool marked_touches(const struct marked *marked, struct span part)
{
    return marked->marks != NULL && part.ptr < marked->end && span_end(part) > marked->first &&
           memchr(marked->marks + (part.ptr - marked->plain.text.ptr), 1, part.len) != NULL;
}

/* Copies the marks on the bytes that two texts share. One of them holds the other. */
void marked_share(struct marked *to, struct arena *arena, const struct marked *from);

/* Marks each occurrence of `wanted`, or each that is not part of a longer word. False if none. */
bool marked_add_each(struct marked *marked, struct arena *arena, struct span wanted, bool as_word);

/* Marks each occurrence of the first `least` bytes of `wanted`, with as much more as follows. */
void marked_add_starts(struct marked *marked, struct arena *arena, struct span wanted,
                       size_t least);

/* Whether an occurrence of `wanted` is marked already. */
bool marked_covers(const struct marked *marked, struct span wanted);

/* Appends the text with `mask` in place of each run of marked bytes. */
void marked_write(const struct marked *marked, struct span mask, struct buffer *out);
