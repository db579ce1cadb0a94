/* What the Lua runtime calls for each event that a user's function sees.
 * LuaJIT's FFI reads the part of this header between the "ffi" marks. */
#pragma once

#include "event/event.h"

/* ffi: begin */
/* Memory for values that Lua makes. Both functions return NULL once its limit is reached. */
struct builder;
void *builder_alloc(struct builder *builder, size_t size);
const char *builder_text(struct builder *builder, const char *text, size_t len);

/* A handle is a number posing as a pointer. It is new for each call, so a kept one is noticed. */
struct runnel_event;

enum reason { REASON_BATCH, REASON_TICK, REASON_END, REASON_STOP };

/* When, and why, a step is run. */
struct moment {
    int64_t now_ms;
    enum reason reason;
    bool unheard; /* some input has unread bytes and has given no event yet */
};

struct call {
    struct runnel_event *handle; /* NULL between calls */
    struct event *event;
    const struct origin *origin;
    struct builder *builder; /* in the event's batch */
    struct moment moment;
};

/* A field's name as Lua caches it. */
struct key {
    struct name name; /* points into a Lua string, which is not padded */
    const char *copy; /* in the batch, as long as `copy_epoch` is the script's */
    uint64_t copy_epoch;
};

/* Moves to the next event of the batch. False at its end. */
bool call_begin(struct call *call);
void call_end(struct call *call, bool keep);

/* `event` is call->event or a draft. The changes return false at the limit on memory. */
const struct value *call_get(const struct event *event, const struct key *key);
bool call_set(struct call *call, struct event *event, struct key *key, const struct value *value);
bool call_set_string(struct call *call, struct event *event, struct key *key, const char *text,
                     size_t len);
bool call_set_number(struct call *call, struct event *event, struct key *key, double number);
bool call_remove(struct call *call, struct event *event, struct key *key);

/* A Lua number becomes an integer if it is whole, unless it replaces a float. If it equals the
 * value that it replaces, which may be NULL, that value stays exactly as it was written. */
void call_number(struct value *value, double number, const struct value *replaced);

double call_time_ms(const struct event *event);
/* False if the time is out of range. Setting the time that was read keeps its finer digits. */
bool call_set_time_ms(struct event *event, double time_ms);

/* An event to fill in and then emit: a copy of the call's, or one with only its time and the
 * source's fields. */
struct event *call_draft(struct call *call, bool copy);
bool call_emit(struct call *call);
/* ffi: end */
