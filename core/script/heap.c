/* Scripts make and drop short strings at a great rate. Lua says how large a block is when it frees
 * it, so small blocks need no header: each size has a free list, and both operations are a few
 * instructions. The lists are bounded, and beyond them malloc does the work, so memory that a
 * script has let go of goes back to the system. */
#include "script/heap.h"

#include "base/span.h"

#include <glib.h>
#include <stdlib.h>

/* Sizes of 8 more than a multiple of 16 fill malloc's chunks exactly. */
enum { GRAIN = 16, SLACK = 8, CLASSES = 32, MOST_SPARE_BYTES = 4 << 20 };

struct heap {
    size_t used, limit, spare;
    bool refused;
    struct spare_block {
        struct spare_block *next;
    } * spares[CLASSES];
};

static size_t class_of(size_t size)
{
    return (size + SLACK - 1) / GRAIN;
}

static size_t class_size(size_t class)
{
    return class * GRAIN + SLACK;
}

static void *take(struct heap *heap, size_t size)
{
    size_t class = class_of(size);
    if (class >= CLASSES)
        return malloc(size);
    struct spare_block *block = heap->spares[class];
    if (block == NULL)
        return malloc(class_size(class));
    heap->spares[class] = block->next;
    heap->spare -= class_size(class);
    return block;
}

static void give_back(struct heap *heap, void *memory, size_t size)
{
    size_t class = class_of(size);
    if (class >= CLASSES || heap->spare >= MOST_SPARE_BYTES) {
        free(memory);
        return;
    }
    struct spare_block *block = memory;
    block->next = heap->spares[class];
    heap->spares[class] = block;
    heap->spare += class_size(class);
}

void *heap_allocate(void *context, void *block, size_t old_size, size_t new_size)
{
    struct heap *heap = context;
    if (new_size > old_size && heap->used + (new_size - old_size) > heap->limit) {
        heap->refused = true;
        return NULL;
    }
    void *result = NULL;
    if (block == NULL) {
        result = new_size > 0 ? take(heap, new_size) : NULL;
    } else if (new_size == 0) {
        give_back(heap, block, old_size);
    } else {
        size_t class = class_of(new_size);
        result = realloc(block, class < CLASSES ? class_size(class) : new_size);
    }
    if (result != NULL || new_size == 0)
        heap->used += new_size - old_size;
    return result;
}

struct heap *heap_new(void)
{
    struct heap *heap = g_new0(struct heap, 1);
    heap->limit = SIZE_MAX / 2;
    return heap;
}

void heap_free(struct heap *heap)
{
    for (size_t class = 0; class < CLASSES; class ++)
        while (heap->spares[class] != NULL)
            free(take(heap, class_size(class)));
    g_free(heap);
}

size_t heap_set_limit(struct heap *heap, size_t bytes)
{
    size_t old = heap->limit;
    heap->limit = bytes;
    return old;
}

bool heap_was_refused(struct heap *heap)
{
    bool refused = heap->refused;
    heap->refused = false;
    return refused;
}

double heap_fullness(const struct heap *heap)
{
    return (double)heap->used / (double)heap->limit;
}
