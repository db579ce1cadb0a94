#include "channel/channel.h"

#include "base/clock.h"
#include "event/codec.h"

#include <errno.h>
#include <inttypes.h>

struct parcel *parcel_new(struct batch *batch, struct prepared *prepared)
{
    struct parcel *parcel = g_new(struct parcel, 1);
    *parcel =
        (struct parcel){ batch, prepared, batch_bytes(batch) + (prepared ? prepared->bytes : 0),
                         clock_steady_ms() };
    return parcel;
}

void parcel_free(struct parcel *parcel)
{
    if (parcel == NULL)
        return;
    if (parcel->prepared != NULL)
        parcel->prepared->free(parcel->prepared);
    batch_unref(parcel->batch);
    g_free(parcel);
}

static void pack_position(struct buffer *out, struct position position)
{
    pack_number(out, position.offset);
    pack_number(out, position.events);
}

static struct position unpack_position(struct unpacker *in)
{
    struct position position = { .offset = unpack_number(in) };
    position.events = unpack_number(in);
    return position;
}

/* A row that is absent unpacks as zeros. */
static struct position load_end(struct store *store, uint64_t owner)
{
    AUTO_BUFFER row = { 0 };
    store_get(store, owner, SPAN("end"), &row);
    return unpack_position(&(struct unpacker){ .rest = buffer_span(&row) });
}

static struct position load_cursor(struct channel *channel)
{
    AUTO_BUFFER row = { 0 };
    store_get(channel->store, channel->owner, SPAN("cursor"), &row);
    struct unpacker in = { .rest = buffer_span(&row) };
    struct position read = unpack_position(&in);
    channel->outcomes.delivered = unpack_number(&in);
    channel->outcomes.dead = unpack_number(&in);
    channel->outcomes.lost = unpack_number(&in);
    channel->outcomes.repaired_bytes = unpack_number(&in);
    channel->outcomes.fields_left_out = unpack_number(&in);
    channel_release_hand(channel, unpack_batch(in.rest));
    channel->cursor_moved = false;
    return read;
}

void channel_save_cursor(struct channel *channel, struct ledger *ledger)
{
    if (!channel->cursor_moved)
        return;
    channel->cursor_moved = false;
    AUTO_BUFFER row = { 0 };
    pack_position(&row, channel->backlog.read);
    pack_number(&row, channel->outcomes.delivered);
    pack_number(&row, channel->outcomes.dead);
    pack_number(&row, channel->outcomes.lost);
    pack_number(&row, channel->outcomes.repaired_bytes);
    pack_number(&row, channel->outcomes.fields_left_out);
    if (channel->hand != NULL)
        pack_batch(&row, channel->hand->batch);
    ledger_put(ledger, channel->owner, SPAN("cursor"), buffer_span(&row));
}

GPtrArray *channel_save_end(struct channel *channel, struct ledger *ledger)
{
    if (channel->end_saved.offset != channel->end_at_mark.offset) {
        AUTO_BUFFER row = { 0 };
        pack_position(&row, channel->end_saved = channel->end_at_mark);
        ledger_put(ledger, channel->owner, SPAN("end"), buffer_span(&row));
    }
    return backlog_take_unsynced(&channel->backlog);
}

static bool open_as(struct channel *channel, struct store *store, uint64_t owner,
                    enum backlog_mode mode, char **error)
{
    *channel = (struct channel){ .store = store, .owner = owner };
    channel->end_saved = channel->end_at_mark = load_end(store, owner);
    g_autofree char *directory =
        g_strdup_printf("%s/backlog/%" PRIu64, store_directory(store), owner);
    return backlog_open(&channel->backlog, directory, load_cursor(channel), channel->end_saved,
                        mode, error);
}

bool channel_open(struct channel *channel, struct store *store, uint64_t owner, char **error)
{
    return open_as(channel, store, owner, store_restored(store) ? BACKLOG_SALVAGE : BACKLOG_RESUME,
                   error);
}

bool channel_visit(struct channel *channel, struct store *store, uint64_t owner, char **error)
{
    return open_as(channel, store, owner, BACKLOG_VISIT, error);
}

void channel_close(struct channel *channel)
{
    parcel_free(channel->hand);
    g_queue_clear_full(&channel->memory, (GDestroyNotify)parcel_free);
    backlog_close(&channel->backlog);
}

void channel_rewind(struct channel *channel)
{
    channel->backlog.read = load_cursor(channel);
}

uint64_t channel_stored_waiting(struct store *store, uint64_t owner, struct outcomes *outcomes)
{
    struct channel channel = { .store = store, .owner = owner };
    channel.backlog.read = load_cursor(&channel);
    channel.backlog.end = load_end(store, owner);
    uint64_t waiting = channel_waiting(&channel);
    *outcomes = channel.outcomes;
    parcel_free(channel.hand);
    return waiting;
}

uint64_t channel_waiting(const struct channel *channel)
{
    return (channel->hand ? channel->hand->batch->count : 0) + channel->memory_events +
           channel->backlog.end.events - channel->backlog.read.events;
}

void channel_push(struct channel *channel, struct parcel *parcel)
{
    g_queue_push_tail(&channel->memory, parcel);
    channel->memory_bytes += parcel->bytes;
    channel->memory_events += parcel->batch->count;
}

static struct parcel *pop_memory(struct channel *channel)
{
    struct parcel *parcel = g_queue_pop_head(&channel->memory);
    channel->memory_bytes -= parcel->bytes;
    channel->memory_events -= parcel->batch->count;
    if (channel->parcels_before_mark > 0) {
        channel->parcels_before_mark--;
        channel->end_at_mark = channel->backlog.end;
    }
    return parcel;
}

bool channel_spill(struct channel *channel, guint count, char **error)
{
    while (count > 0) {
        const struct parcel *oldest = g_queue_peek_head(&channel->memory);
        if (backlog_append(&channel->backlog, oldest->batch, error)) {
            parcel_free(pop_memory(channel));
            count--;
        } else if ((errno != ENOSPC && errno != EDQUOT) || !store_spend_reserve(channel->store)) {
            return false;
        }
    }
    return true;
}

static bool has_next_on_disk(const struct channel *channel)
{
    const struct position *end = channel->marked ? &channel->end_at_mark : &channel->backlog.end;
    return channel->backlog.read.offset < end->offset;
}

bool channel_has_next(const struct channel *channel)
{
    return channel->hand != NULL || has_next_on_disk(channel) ||
           (channel->marked ? channel->parcels_before_mark : channel->memory.length) > 0;
}

bool channel_take(struct channel *channel, char **error)
{
    if (channel->hand != NULL)
        return true;
    channel->cursor_moved = true;
    channel->hand_from_memory = !has_next_on_disk(channel) && !channel->through_disk;
    if (channel->hand_from_memory) {
        channel->hand = pop_memory(channel);
        channel->handed_from_memory++;
        return true;
    }
    uint64_t before = channel->backlog.read.events;
    struct batch *batch;
    if ((!has_next_on_disk(channel) && !channel_spill(channel, 1, error)) ||
        !backlog_read(&channel->backlog, &batch, error))
        return false;
    channel->outcomes.lost += channel->backlog.read.events - before - (batch ? batch->count : 0);
    channel_release_hand(channel, batch);
    return true;
}

void channel_release_hand(struct channel *channel, struct batch *rest)
{
    parcel_free(channel->hand);
    channel->hand = rest ? parcel_new(rest, NULL) : NULL;
    channel->cursor_moved = true;
}

void channel_mark(struct channel *channel)
{
    channel->marked = true;
    channel->parcels_before_mark = channel->memory.length;
    channel->end_at_mark = channel->backlog.end;
}

bool channel_unmark(struct channel *channel, char **error)
{
    channel->marked = !channel_spill(channel, channel->parcels_before_mark, error);
    return !channel->marked;
}
