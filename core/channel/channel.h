/* The events on their way to one sink. In order of age they are: the parcel in the sink's hand,
 * the backlog on disk, and the parcels in memory.
 *
 * Two rows make it durable. "end" says how far the backlog is valid, and is saved at every
 * checkpoint. "cursor" says how far the sink has come, with what is left of the parcel in its
 * hand, and is saved together with the sink's own rows. Not thread-safe. */
#pragma once

#include "channel/backlog.h"
#include "state/store.h"

struct parcel {
    struct batch *batch;
    /* Work that a worker did for the sink ahead of time, or NULL. It is dropped by a spill. */
    struct prepared {
        uint64_t sink_serial;
        size_t bytes;
        void (*free)(struct prepared *prepared);
    } * prepared;
    size_t bytes;
    int64_t queued_ms;
};

/* What became of the events that have left the channel, over its whole life. */
struct outcomes {
    uint64_t delivered, dead, lost;
    uint64_t repaired_bytes, fields_left_out;
};

struct channel {
    struct store *store;
    uint64_t owner;
    struct outcomes outcomes;

    struct parcel *hand;
    bool hand_from_memory; /* and not from the backlog */
    struct backlog backlog;
    GQueue memory;
    size_t memory_bytes;
    uint64_t memory_events;

    /* Parcels that went from memory to the sink. Until a cursor that covers them is committed, the
     * sink's unsynced output is their only copy. */
    uint64_t handed_from_memory;
    bool through_disk; /* hand over nothing that is not in the backlog */

    /* Between channel_mark and channel_unmark, nothing newer than the mark is handed over. */
    bool marked;
    guint parcels_before_mark;
    struct position end_at_mark, end_saved;
    bool cursor_moved;
};

/* Takes the reference to `batch`, and `prepared`. */
struct parcel *parcel_new(struct batch *batch, struct prepared *prepared);
void parcel_free(struct parcel *parcel);

bool channel_open(struct channel *channel, struct store *store, uint64_t owner, char **error);

/* As of the last commit, for reading beside whichever process runs on it. */
bool channel_visit(struct channel *channel, struct store *store, uint64_t owner, char **error);

/* Also after a failure to open. */
void channel_close(struct channel *channel);

/* Goes back to the committed cursor. Nothing may have been handed from memory since. */
void channel_rewind(struct channel *channel);

void channel_push(struct channel *channel, struct parcel *parcel);

/* Moves the oldest `count` parcels from memory to disk. */
bool channel_spill(struct channel *channel, guint count, char **error);

/* Whether the hand is full, or channel_take can fill it. */
bool channel_has_next(const struct channel *channel);

/* Fills the hand, which may stay empty if the backlog is damaged. */
bool channel_take(struct channel *channel, char **error);

/* Empties the hand, or keeps in it the events of `rest`, whose reference it takes. */
void channel_release_hand(struct channel *channel, struct batch *rest);

uint64_t channel_waiting(const struct channel *channel);

void channel_mark(struct channel *channel);

/* Spills what is older than the mark, and removes the mark. */
bool channel_unmark(struct channel *channel, char **error);

void channel_save_cursor(struct channel *channel, struct ledger *ledger);

/* Saves the end as of the last mark. Returns the paths to sync before the commit; to unref. */
GPtrArray *channel_save_end(struct channel *channel, struct ledger *ledger);

/* The events waiting, and the outcomes, at the last commit. Needs no open channel. */
uint64_t channel_stored_waiting(struct store *store, uint64_t owner, struct outcomes *outcomes);
