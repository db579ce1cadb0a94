/* The keyed values behind `runnel.state`. They live outside Lua, so they outlast a reload and can
 * be saved while a script is stuck. Changes stay undoable until their batch is done. Every function
 * is safe on any thread. */
#pragma once

#include "state/store.h"

struct memory;

struct memory *memory_new(void);
struct memory *memory_load(struct store *store, char **error);
void memory_free(struct memory *memory);

/* Appends the value to `value`. False if the key is not set. */
bool memory_get(struct memory *memory, struct span table, struct span key, struct buffer *value);

struct memory_limits {
    size_t keys, bytes;
};

/* An empty value deletes the key. Past its limits, the table forgets the keys written longest ago.
 * Returns how many it forgot, or -1 if the batch has changed too much already. */
ssize_t memory_set(struct memory *memory, struct span table, struct span key, struct span value,
                   struct memory_limits limits);

/* Appends each key of the table, packed, oldest first. Returns how many. */
size_t memory_keys(struct memory *memory, struct span table, struct buffer *keys);

/* Changes from here on are those of a new script call. */
void memory_begin_call(struct memory *memory);
void memory_undo_call(struct memory *memory);

/* Makes all changes so far final. */
void memory_settle(struct memory *memory);

/* Undoes every change that is not final, and ignores all later ones. */
void memory_freeze(struct memory *memory);

/* Adds the rows that changed. No change may be waiting to become final. */
void memory_save(struct memory *memory, struct ledger *ledger);
