/* The last time read from each recent batch of each recent stream, for telling which of the two
 * readings of a repeated hour a stream has reached. Usable on any thread. */
#pragma once

#include <stdint.h>

struct time_history;

struct time_history *time_history_new(void);
void time_history_free(struct time_history *history);

/* Batches may be noted in any order. `offset` is where the batch began. */
void time_history_note(struct time_history *history, uint64_t generation, uint64_t offset,
                       int64_t time_ns);

/* The time noted for the nearest batch that began before `offset`, or TIME_NONE. */
int64_t time_history_before(struct time_history *history, uint64_t generation, uint64_t offset);
