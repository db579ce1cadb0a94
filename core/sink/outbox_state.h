/* The inside of an outbox, shared by the sink (outbox.c) and its sender (outbox_send.c). */
#pragma once

#include "base/retry.h"
#include "base/thread.h"
#include "sink/outbox.h"

enum record_state { RECORD_UNSENT, RECORD_SENT, RECORD_SETTLED };

/* A load, with how far it has come. */
struct entry {
    struct load load;
    atomic_int references;
    uint8_t *states;  /* enum record_state, by position */
    uint8_t *strikes; /* by position: failures as a suspect; NULL until there is a suspect */
    uint32_t unsent, unsettled;
    uint32_t first_unsent; /* none comes before this position */
    size_t bytes;          /* of memory, with its batch */
    int64_t queued_ms;
    uint64_t needs_cut; /* it is not sent until this cut is committed */
    uint64_t row;
    uint32_t row_events; /* as last written; 0 if it has no row */
    size_t row_bytes;
};

struct endpoint {
    char *url;
    char *shown; /* without the path and query, which may hold a secret */
    struct retry retry;
    unsigned busy;
    unsigned refusals; /* of single events, since it last accepted any */
};

struct outbox_state {
    struct http_client *client;
    struct arena arena;
    const char *method, *headers[3];
    struct endpoint *endpoints;
    unsigned endpoint_count, most_in_flight;
    size_t most_bytes;
    uint32_t most_events;

    /* Between `open` and `close`: */
    char *place;
    uint64_t owner;
    pthread_t sender;

    pthread_mutex_t lock; /* for all that follows */
    pthread_cond_t changed;
    GQueue entries;
    size_t bytes, row_bytes;
    uint64_t unsettled;
    struct ledger ledger; /* dead letters and deleted rows, for the next cut */
    uint64_t last_row, cuts_made, cuts_committed;
    unsigned in_flight;
    unsigned hopeful; /* those of them that began while nothing was stuck */
    bool paused, winding_down, closing;
    bool unsaved;     /* events were settled after the last cut */
    int64_t stuck_ms; /* since when nothing has got through; or 0 */
    char *problem;
};

/* The sender's thread. It takes a struct outbox, and ends once `closing` is set. */
void *outbox_sender(void *outbox);

/* The rest need the lock. */

void outbox_refuse(struct outbox_state *state, const struct batch *batch, uint32_t event,
                   const char *reason);

/* Replaces each entry that is held up by a few suspects with one of those alone. */
void outbox_shrink(struct outbox *outbox);

/* Removes the entries that have nothing unsettled. */
void outbox_sweep(struct outbox_state *state);
