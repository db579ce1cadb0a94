/* A sink that sends events in HTTP requests. Events wait in a bounded outbox until the server has
 * answered for each. A cut stores those still there, as events, so whichever sink opens next
 * encodes them afresh. A protocol says what a request holds and what its reply means. */
#pragma once

#include "format/format.h"
#include "net/http.h"
#include "sink/sink.h"

/* One batch, encoded. */
struct load {
    struct prepared base;
    struct batch *batch;
    /* Set by the protocol: */
    struct records records;
    GPtrArray *preambles;   /* GBytes, or NULL: what may go before a record */
    uint32_t *preamble_of;  /* by event */
    size_t record_overhead; /* the most bytes that a request adds to one record */
    /* Reading the input again could send these events elsewhere, so they wait for a commit. */
    bool provisional;
};

/* One event in a request. */
struct item {
    struct load *load;
    uint32_t position; /* in load->records */
    /* A suspect is deferred, but refused in the end if it goes on failing while others pass. */
    enum fate { FATE_DEFERRED, FATE_SUSPECT, FATE_ACCEPTED, FATE_REFUSED } fate;
    const char *reason; /* for FATE_SUSPECT and FATE_REFUSED */
};

static inline bool item_is_kept(const struct item *item)
{
    return item->fate == FATE_DEFERRED || item->fate == FATE_SUSPECT;
}

static inline struct span item_record(const struct item *item)
{
    const struct records *records = &item->load->records;
    uint32_t start = item->position > 0 ? records->ends[item->position - 1] : 0;
    return (struct span){ records->bytes.ptr + start, records->ends[item->position] - start };
}

enum verdict {
    VERDICT_ANSWERED,  /* each item has its fate; any that is deferred slows the whole sink */
    VERDICT_FAILED,    /* try again, on another node if there is one */
    VERDICT_OVERLOAD,  /* slow the whole sink */
    VERDICT_TOO_LARGE, /* send less at a time from now on */
    VERDICT_REFUSED,   /* some event in it will never be accepted */
};

/* The problem for any 429. Servers' own words hold counters, so each would be logged as new. */
#define OVERLOADED "HTTP 429: the server is overloaded"

struct exchange {
    struct item *items; /* all with the same records.header */
    uint32_t count;
    struct arena arena; /* lasts as long as the items */
    char *problem;      /* to g_free; if the protocol sets none, the reply is described */
};

struct outbox;

struct protocol {
    /* On workers. Fills in the load's own part, from its batch. */
    void (*encode)(struct outbox *outbox, struct load *load);
    /* Appends the body of a request, before compression. */
    void (*write)(const struct outbox *outbox, const struct exchange *exchange,
                  struct buffer *body);
    /* For any reply but 413, 429 and 503, which mean the same everywhere. */
    enum verdict (*judge)(struct exchange *exchange, const struct http_reply *reply);
    bool reads_success; /* needs the body of a 2xx reply */
    /* Optional: appends where on the server an event goes. */
    void (*path_of)(const struct outbox *outbox, const struct event *event,
                    const struct origin *origin, struct buffer *path);
    void (*free)(struct outbox *outbox);
};

struct outbox {
    struct sink sink;
    const struct protocol *protocol;
    struct outbox_state *state;
};

struct outbox_request {
    const char *method, *content_type;
    const char *path; /* appended to each URL */
};

/* Reads "url", "format", "compression", "batch", "in_flight" and the HTTP client's options. If it
 * fails, the caller still frees the sink with sink_free. */
bool outbox_init(struct outbox *outbox, const struct protocol *protocol,
                 const struct value *options, struct outbox_request request, char **error);
