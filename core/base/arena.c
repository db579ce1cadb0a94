#include "base/arena.h"

enum { SMALLEST_BLOCK = 1024, LARGEST_BLOCK = 64 * 1024 };

struct arena_block {
    struct arena_block *older;
    char data[];
};

void *arena_alloc_block(struct arena *arena, size_t size)
{
    /* A large request gets a block of its own, and the current block stays in use. */
    size_t usual = CLAMP(arena->bytes, SMALLEST_BLOCK, LARGEST_BLOCK);
    bool alone = size > usual / 2;
    size_t room = alone ? size : usual;

    struct arena_block *block = g_malloc(sizeof *block + room + PADDING);
    block->older = arena->blocks;
    arena->blocks = block;
    arena->bytes += room;
    if (!alone) {
        arena->next = block->data + size;
        arena->left = room - size;
    }
    return block->data;
}

void arena_rewind(struct arena *arena, const struct arena *mark)
{
    while (arena->blocks != mark->blocks) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->older;
        g_free(block);
    }
    *arena = *mark;
}

void arena_free(struct arena *arena)
{
    arena_rewind(arena, &(struct arena){ 0 });
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return arena_text(arena, span_of(text));
}
