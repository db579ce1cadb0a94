/* A Lua state's memory, with a cap. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct heap;

struct heap *heap_new(void);
void heap_free(struct heap *heap);

/* A lua_Alloc whose first argument is the heap. Growth past the limit fails. */
void *heap_allocate(void *heap, void *block, size_t old_size, size_t new_size);

/* Returns the old limit. */
size_t heap_set_limit(struct heap *heap, size_t bytes);

/* Whether the limit has stopped an allocation since this was last asked. A script's own pcall may
 * have turned that into some other error. */
bool heap_was_refused(struct heap *heap);

/* The share of the limit that is in use, from 0 to 1. */
double heap_fullness(const struct heap *heap);
