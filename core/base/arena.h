/* A bump allocator whose memory is padded and freed all at once. All zeros is an empty arena. */
#pragma once

#include "base/span.h"

#include <glib.h>

struct arena {
    char *next;
    size_t left;
    struct arena_block *blocks;
    size_t bytes; /* held from the system */
};

void *arena_alloc_block(struct arena *arena, size_t size);
void arena_free(struct arena *arena);

/* Frees what was allocated since `mark`, an earlier copy of *arena. */
void arena_rewind(struct arena *arena, const struct arena *mark);

/* Uninitialised, aligned for any event structure, and never NULL. */
static inline void *arena_alloc(struct arena *arena, size_t size)
{
    size = (size + 7) & ~(size_t)7;
    if (G_UNLIKELY(size >= arena->left))
        return arena_alloc_block(arena, size);
    void *memory = arena->next;
    arena->next += size;
    arena->left -= size;
    return memory;
}

/* A padded, NUL-terminated copy. */
static inline char *arena_text(struct arena *arena, struct span text)
{
    char *copy = arena_alloc(arena, text.len + 1);
    if (text.len > 0)
        memcpy(copy, text.ptr, text.len);
    copy[text.len] = '\0';
    return copy;
}

char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);

#define AUTO_ARENA __attribute__((cleanup(arena_free))) struct arena
