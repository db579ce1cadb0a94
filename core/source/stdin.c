/* The source that reads standard input. */
#include "base/clock.h"
#include "base/log.h"
#include "event/options.h"
#include "source/framer.h"
#include "source/source.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

enum { WAIT_MS = 100 };

#define ROW_KEY SPAN("stream")

struct stdin_source {
    struct source source;
    struct lane lane;
    struct framing *framing;
    struct arena arena;
    struct origin origin;

    /* The saved row. Only `take` changes it. */
    struct framer framer;
    bool changed;
    uint64_t owner;

    bool left_over; /* the carry is from an earlier process, whose stream has ended */
    bool ended;
    int64_t active_ms;
    struct buffer fetched;
    enum flush flush;
    atomic_ullong hole_bytes;
};

static struct stdin_source *source_of(struct lane *lane)
{
    return (void *)((char *)lane - offsetof(struct stdin_source, lane));
}

static void give_up(struct stdin_source *in, const char *reason)
{
    log_error("%s: cannot read standard input: %s", in->source.name, reason);
    in->source.unreadable++;
    in->ended = true;
}

/* A pipe gives little at a time, so this reads on for as long as more is there at once. */
static void gather(struct stdin_source *in)
{
    size_t appetite = framer_appetite(&in->framer);
    int64_t deadline_ms = clock_steady_ms() + WAIT_MS;
    struct pollfd input = { .fd = STDIN_FILENO, .events = POLLIN };
    for (int wait_ms = WAIT_MS; in->fetched.len < appetite && poll(&input, 1, wait_ms) > 0;) {
        size_t room = appetite - in->fetched.len;
        ssize_t got = read(STDIN_FILENO, buffer_reserve(&in->fetched, room), room);
        if (got < 0 && errno != EINTR && errno != EAGAIN)
            give_up(in, g_strerror(errno));
        in->ended |= got == 0;
        if (got <= 0)
            return;
        in->fetched.len += (size_t)got;
        in->active_ms = clock_steady_ms();
        /* Each take copies the carry, so with a long one it pays to wait for more. */
        wait_ms = appetite > BATCH_INPUT_BYTES ? (int)MAX(deadline_ms - in->active_ms, 0) : 0;
    }
}

static enum fetch_result fetch(struct lane *lane, bool paused)
{
    struct stdin_source *in = source_of(lane);
    if (in->ended || (in->source.stopping && (paused || in->source.replaced)))
        return FETCH_END;
    if (paused) {
        poll(NULL, 0, WAIT_MS);
        return FETCH_NOTHING;
    }
    if (in->left_over || in->source.stopping) {
        in->flush = FLUSH_CUT;
        return framer_holds(&in->framer) ? FETCH_READY : FETCH_END;
    }

    gather(in);
    if (in->framer.offset == 0 && !framer_holds(&in->framer)) {
        const char *objection = encoding_objection(in->framing->orders, buffer_span(&in->fetched));
        if (objection != NULL) {
            give_up(in, objection);
            return FETCH_END;
        }
    }
    in->flush = in->ended ? FLUSH_END : FLUSH_NOTHING;
    if (!in->ended && in->fetched.len == 0)
        in->flush = framer_due(&in->framer, in->framing, clock_steady_ms() - in->active_ms);
    return in->fetched.len > 0 || in->flush != FLUSH_NOTHING ? FETCH_READY : FETCH_NOTHING;
}

static void begin_stream(struct stdin_source *in)
{
    framer_clear(&in->framer);
    in->origin.generation = random_id();
    in->left_over = false;
    in->changed = true;
}

static struct batch *take(struct lane *lane)
{
    struct stdin_source *in = source_of(lane);
    struct span fetched = buffer_span(&in->fetched);
    in->origin.written_ns = clock_wall_ns();
    struct batch *batch = batch_new(&in->origin);
    char *space = memcpy(framer_space(&in->framer, batch, fetched.len), fetched.ptr, fetched.len);
    in->hole_bytes += framer_push(&in->framer, in->framing, batch, space, fetched.len, in->flush);
    in->source.bytes_read += fetched.len;
    in->changed = true;
    in->fetched.len = 0;
    if (in->fetched.room / 4 > framer_appetite(&in->framer))
        buffer_free(&in->fetched);
    if (in->left_over)
        begin_stream(in);
    if (batch->count == 0)
        batch_clear(&batch);
    return batch;
}

static bool start(struct source *source, const struct source_setting *setting,
                  char **error G_GNUC_UNUSED)
{
    struct stdin_source *in = (struct stdin_source *)source;
    in->owner = setting->owner;
    in->origin.source = source->name;
    in->active_ms = clock_steady_ms();

    AUTO_BUFFER row = { 0 };
    store_get(setting->store, in->owner, ROW_KEY, &row);
    struct unpacker saved = { .rest = buffer_span(&row) };
    in->origin.generation = unpack_number(&saved);
    framer_unpack(&in->framer, &saved);
    bool same_stream = setting->continuing || setting->predecessor != NULL;
    in->left_over = !same_stream;
    if (saved.broken || (!same_stream && !framer_holds(&in->framer)))
        begin_stream(in);

    g_ptr_array_add(source->lanes, &in->lane);
    source->surveyed = true;
    return true;
}

static void save(struct source *source, struct ledger *ledger)
{
    struct stdin_source *in = (struct stdin_source *)source;
    if (!in->changed)
        return;
    AUTO_BUFFER row = { 0 };
    pack_number(&row, in->origin.generation);
    framer_pack(&in->framer, &row);
    ledger_put(ledger, in->owner, ROW_KEY, buffer_span(&row));
    in->changed = false;
}

static void describe(struct source *source, struct buffer *json)
{
    struct stdin_source *in = (struct stdin_source *)source;
    buffer_printf(json, ",\"bytes_read\":%llu,\"hole_bytes\":%llu",
                  atomic_load(&source->bytes_read), atomic_load(&in->hole_bytes));
}

static struct batch *frame_sample(struct source *source, const char *path, struct span text)
{
    const struct stdin_source *in = (struct stdin_source *)source;
    struct origin origin = { .source = source->name,
                             .file = path,
                             .written_ns = clock_wall_ns(),
                             .fields = in->origin.fields };
    return framer_frame_all(in->framing, &origin, text);
}

static void destroy(struct source *source)
{
    struct stdin_source *in = (struct stdin_source *)source;
    framing_free(in->framing);
    framer_clear(&in->framer);
    buffer_free(&in->fetched);
    arena_free(&in->arena);
    g_free(in);
}

struct source *stdin_source_new(const struct value *options, char **error)
{
    static const struct source_ops ops = {
        .start = start,
        .save = save,
        .describe = describe,
        .frame_sample = frame_sample,
        .free = destroy,
    };
    struct framing *framing = framing_new(options, error);
    if (framing == NULL)
        return NULL;
    struct stdin_source *in = g_new0(struct stdin_source, 1);
    struct value fields = option_object(options, "fields");
    in->source.ops = &ops;
    in->lane = (struct lane){ fetch, take };
    in->framing = framing;
    in->origin.fields = value_copy(&in->arena, &fields);
    return &in->source;
}
