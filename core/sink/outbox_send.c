/* The thread that empties an outbox: it fills requests, spreads them over the endpoints, and sets
 * its pace by the replies. */
#include "sink/outbox_state.h"

#include "base/clock.h"

enum {
    IDLE_MS = 60000,
    /* While one request is out, a second that is not full waits this long for more events. */
    LINGER_MS = 100,
    /* An overload is over once requests have gone through for this long. */
    CALM_MS = 3000,
    SMALLEST_PACE_BYTES = 4096,
    /* After this many refusals in a row, the URL is more likely to be wrong than the events. */
    MOST_REFUSALS = 20,
    MOST_STRIKES = 8,
    REPLY_BYTES = 1 << 20,
    REPLY_BYTES_PER_ITEM = 2048,
};

struct request {
    struct exchange exchange;
    uint32_t room;
    size_t bytes; /* before compression; at most this */
    struct buffer body;
    bool hopeful;
    struct sender *sender;
    struct endpoint *endpoint; /* NULL while it is not in use */
};

struct sender {
    struct outbox *outbox;
    struct outbox_state *state;
    struct request *requests;
    struct buffer plain;
    unsigned turn; /* among the endpoints */

    size_t largest_bytes; /* lowered for good by a 413 */
    /* These fall at an overload, and recover with each success. */
    size_t pace_bytes;
    unsigned window;
    struct retry overload;
    int64_t overloaded_ms;
    uint32_t probe_events; /* halved to find the event that gets a request refused */
};

static void add_item(struct request *request, struct entry *entry, uint32_t position)
{
    struct exchange *exchange = &request->exchange;
    if (exchange->count == request->room) {
        request->room = MAX(request->room * 2, 64);
        exchange->items = g_renew(struct item, exchange->items, request->room);
    }
    exchange->items[exchange->count++] =
        (struct item){ &entry->load, position, FATE_DEFERRED, NULL };
    entry->states[position] = RECORD_SENT;
    entry->unsent--;
}

/* Returns false once the request is full. */
static bool fill_from(const struct sender *sender, struct request *request, struct entry *entry)
{
    const struct exchange *exchange = &request->exchange;
    GBytes *header = entry->load.records.header;
    if (exchange->count > 0 && header != exchange->items[0].load->records.header)
        return false;
    for (; entry->unsent > 0; entry->first_unsent++) {
        if (entry->states[entry->first_unsent] != RECORD_UNSENT)
            continue;
        struct item item = { .load = &entry->load, .position = entry->first_unsent };
        size_t bytes = request->bytes + item_record(&item).len + entry->load.record_overhead;
        if (exchange->count >= sender->probe_events ||
            (exchange->count > 0 && bytes > sender->pace_bytes))
            return false;
        request->bytes = bytes;
        add_item(request, entry, entry->first_unsent);
    }
    return true;
}

static bool is_released(const struct outbox_state *state, const GList *link)
{
    return link != NULL && ((struct entry *)link->data)->needs_cut <= state->cuts_committed;
}

/* When a request is worth sending. */
static int64_t events_due_ms(const struct sender *sender)
{
    const struct outbox_state *state = sender->state;
    int64_t due_ms = INT64_MAX;
    size_t bytes = 0, events = 0;
    for (GList *link = state->entries.head; is_released(state, link); link = link->next) {
        const struct entry *entry = link->data;
        if (entry->unsent == 0)
            continue;
        const struct records *records = &entry->load.records;
        events += entry->unsent;
        bytes +=
            entry->unsent * (records->bytes.len / records->count + entry->load.record_overhead);
        if (state->in_flight == 0 || bytes >= sender->pace_bytes || events >= sender->probe_events)
            return 0;
        due_ms = MIN(due_ms, entry->queued_ms + LINGER_MS);
    }
    return due_ms;
}

/* An endpoint that is failing gets one request at a time. */
static int64_t endpoint_due_ms(const struct endpoint *endpoint)
{
    return endpoint->retry.error && endpoint->busy > 0 ? INT64_MAX : endpoint->retry.next_ms;
}

/* The least busy of those that are due, taking turns; or else the one that is due first. */
static struct endpoint *choose_endpoint(const struct sender *sender, int64_t now)
{
    const struct outbox_state *state = sender->state;
    struct endpoint *best = &state->endpoints[sender->turn % state->endpoint_count];
    for (unsigned i = 1; i < state->endpoint_count; i++) {
        struct endpoint *other = &state->endpoints[(sender->turn + i) % state->endpoint_count];
        int64_t lead = MAX(endpoint_due_ms(best), now) - MAX(endpoint_due_ms(other), now);
        if (lead > 0 || (lead == 0 && other->busy < best->busy))
            best = other;
    }
    return best;
}

/* Fills a request, or returns NULL and sets when to look again. */
static struct request *next_request(struct sender *sender, int64_t *wake_ms)
{
    struct outbox_state *state = sender->state;
    int64_t now = clock_steady_ms();
    HOLD(&state->lock);
    *wake_ms = INT64_MAX;
    if (state->paused || state->winding_down || state->in_flight >= sender->window)
        return NULL;
    struct endpoint *endpoint = choose_endpoint(sender, now);
    *wake_ms = MAX(MAX(endpoint_due_ms(endpoint), sender->overload.next_ms), events_due_ms(sender));
    if (*wake_ms > now)
        return NULL;

    struct request *request = sender->requests;
    while (request->endpoint != NULL)
        request++;
    request->sender = sender;
    request->endpoint = endpoint;
    request->bytes = request->exchange.count = 0;
    GList *link = state->entries.head;
    while (is_released(state, link) && fill_from(sender, request, link->data))
        link = link->next;
    endpoint->busy++;
    sender->turn++;
    state->in_flight++;
    request->hopeful = state->stuck_ms == 0;
    state->hopeful += request->hopeful;
    return request;
}

static void note_problem(struct outbox_state *state, const char *problem)
{
    g_free(state->problem);
    state->problem = g_strdup(problem);
    if (state->stuck_ms == 0)
        state->stuck_ms = clock_steady_ms();
}

static void back_off(const struct request *request, struct retry *retry, int64_t at_least_ms)
{
    retry_fail(retry, request->sender->state->place,
               g_strdup_printf("%s: %s", request->endpoint->shown, request->exchange.problem));
    retry->next_ms = MAX(retry->next_ms, clock_steady_ms() + at_least_ms);
}

static void slow_down(struct sender *sender, const struct request *request, int64_t at_least_ms)
{
    int64_t promised_ms = sender->overload.next_ms - clock_steady_ms();
    back_off(request, &sender->overload, MAX(at_least_ms, promised_ms));
    note_problem(sender->state, sender->overload.error);
    sender->overloaded_ms = clock_steady_ms();
    sender->window = MAX(sender->window / 2, 1);
}

static void speed_up(struct sender *sender)
{
    const struct outbox_state *state = sender->state;
    sender->window = MIN(sender->window + 1, state->most_in_flight);
    sender->pace_bytes =
        MIN(sender->pace_bytes + sender->pace_bytes / 8 + 1, sender->largest_bytes);
    sender->probe_events = MIN(sender->probe_events * 2, state->most_events);
    sender->overload.delay_ms /= 2;
    if (clock_steady_ms() - sender->overloaded_ms >= CALM_MS)
        retry_succeed(&sender->overload, state->place);
}

static bool has_other_working(const struct outbox_state *state, const struct endpoint *endpoint)
{
    for (unsigned i = 0; i < state->endpoint_count; i++)
        if (&state->endpoints[i] != endpoint && state->endpoints[i].retry.error == NULL)
            return true;
    return false;
}

static void fail_endpoint(struct outbox_state *state, const struct request *request,
                          int64_t at_least_ms)
{
    back_off(request, &request->endpoint->retry, at_least_ms);
    if (!has_other_working(state, request->endpoint))
        note_problem(state, request->endpoint->retry.error);
}

static uint32_t count_fate(const struct exchange *exchange, enum fate fate)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < exchange->count; i++)
        count += exchange->items[i].fate == fate;
    return count;
}

/* A failure counts against an event only when the server took others of the same request. */
static void strike_suspects(struct exchange *exchange, bool others_passed)
{
    for (struct item *item = exchange->items; item < exchange->items + exchange->count; item++) {
        struct entry *entry = (struct entry *)item->load;
        if (item->fate != FATE_SUSPECT)
            continue;
        if (entry->strikes == NULL)
            entry->strikes = g_new0(uint8_t, entry->load.records.count);
        if (others_passed && ++entry->strikes[item->position] >= MOST_STRIKES)
            item->fate = FATE_REFUSED;
    }
}

/* Returns how many items are deferred. */
static uint32_t settle_items(struct outbox_state *state, const struct exchange *exchange)
{
    uint32_t deferred = 0;
    for (const struct item *item = exchange->items; item < exchange->items + exchange->count;
         item++) {
        struct entry *entry = (struct entry *)item->load;
        if (item_is_kept(item)) {
            entry->states[item->position] = RECORD_UNSENT;
            entry->first_unsent = MIN(entry->first_unsent, item->position);
            entry->unsent++;
            deferred++;
            continue;
        }
        if (item->fate == FATE_REFUSED)
            outbox_refuse(state, entry->load.batch, entry->load.records.order[item->position],
                          item->reason);
        entry->states[item->position] = RECORD_SETTLED;
        entry->unsettled--;
    }
    state->unsettled -= exchange->count - deferred;
    state->unsaved |= deferred < exchange->count;
    return deferred;
}

/* An endpoint that refuses everything is treated as failing. If there is no other, each try still
 * costs one event, so that a run of bad events cannot block the sink for ever. */
static enum verdict judge_refusal(struct request *request, enum verdict verdict)
{
    struct exchange *exchange = &request->exchange;
    bool doubted = request->endpoint->refusals >= MOST_REFUSALS;
    if (doubted && has_other_working(request->sender->state, request->endpoint))
        return VERDICT_FAILED;
    if (exchange->count > 1)
        return verdict;
    request->endpoint->refusals += !doubted;
    exchange->items[0].fate = FATE_REFUSED;
    exchange->items[0].reason = exchange->problem;
    return doubted ? VERDICT_FAILED : VERDICT_ANSWERED;
}

static enum verdict judge(struct request *request, const struct http_reply *reply)
{
    const struct outbox *outbox = request->sender->outbox;
    struct exchange *exchange = &request->exchange;
    enum verdict verdict = VERDICT_FAILED;
    if (reply->status == 413) {
        verdict = VERDICT_TOO_LARGE;
        exchange->problem = g_strdup("HTTP 413: the event is larger than the server accepts");
    } else if (reply->status == 429) {
        verdict = VERDICT_OVERLOAD;
        exchange->problem = g_strdup(OVERLOADED);
    } else if (reply->status == 503) {
        verdict = outbox->state->endpoint_count > 1 ? VERDICT_FAILED : VERDICT_OVERLOAD;
    } else if (reply->status != 0) {
        verdict = outbox->protocol->judge(exchange, reply);
    }
    if (verdict != VERDICT_ANSWERED && exchange->problem == NULL)
        exchange->problem = http_describe(outbox->state->client, reply);
    bool refused = verdict == VERDICT_TOO_LARGE || verdict == VERDICT_REFUSED;
    return refused ? judge_refusal(request, verdict) : verdict;
}

static void take_reply(void *context, const struct http_reply *reply)
{
    struct request *request = context;
    struct exchange *exchange = &request->exchange;
    struct sender *sender = request->sender;
    struct outbox_state *state = sender->state;
    enum verdict verdict = judge(request, reply);

    HOLD(&state->lock);
    bool some_passed = count_fate(exchange, FATE_ACCEPTED) > 0;
    if (some_passed)
        request->endpoint->refusals = 0;
    strike_suspects(exchange, some_passed);
    uint32_t deferred = settle_items(state, exchange);
    if (deferred < exchange->count && verdict != VERDICT_FAILED)
        state->stuck_ms = 0;
    if (verdict != VERDICT_FAILED)
        retry_succeed(&request->endpoint->retry, state->place);
    switch (verdict) {
    case VERDICT_ANSWERED:
        /* Suspects alone are no sign of overload, so the pauses between tries do not grow. */
        if (some_passed && deferred > 0 && deferred == count_fate(exchange, FATE_SUSPECT))
            sender->overload.delay_ms = 0;
        if (deferred > 0)
            slow_down(sender, request, reply->retry_after_ms);
        else
            speed_up(sender);
        break;
    case VERDICT_FAILED:
        fail_endpoint(state, request, reply->retry_after_ms);
        break;
    case VERDICT_OVERLOAD:
        slow_down(sender, request, reply->retry_after_ms);
        /* One large request can cause it, so the sink is not stuck until small ones fail too. */
        if (exchange->count > 1 && request->bytes / 2 >= SMALLEST_PACE_BYTES) {
            sender->pace_bytes = MIN(sender->pace_bytes, request->bytes / 2);
            state->stuck_ms = clock_steady_ms();
        }
        break;
    case VERDICT_TOO_LARGE:
        sender->largest_bytes = MIN(sender->largest_bytes, request->bytes / 2);
        sender->pace_bytes = MIN(sender->pace_bytes, sender->largest_bytes);
        break;
    case VERDICT_REFUSED:
        sender->probe_events = exchange->count / 2;
        break;
    }
    g_clear_pointer(&exchange->problem, g_free);
    arena_free(&exchange->arena);
    request->endpoint->busy--;
    request->endpoint = NULL;
    state->in_flight--;
    state->hopeful -= request->hopeful;
    outbox_shrink(sender->outbox);
    outbox_sweep(state);
}

static bool discard(G_GNUC_UNUSED void *context, G_GNUC_UNUSED struct span piece)
{
    return true;
}

static void send_request(struct sender *sender, struct request *request)
{
    const struct outbox *outbox = sender->outbox;
    const struct exchange *exchange = &request->exchange;
    const struct format *format = outbox->sink.format;
    struct buffer *plain = format_has_blocks(format) ? &sender->plain : &request->body;
    plain->len = request->body.len = 0;
    buffer_reserve(plain, request->bytes);
    outbox->protocol->write(outbox, exchange, plain);
    if (format_has_blocks(format)) {
        GBytes *header = exchange->items[0].load->records.header;
        if (header != NULL)
            buffer_add(&request->body, bytes_span(header));
        format_frame(format, header, buffer_span(plain), exchange->count, &request->body);
    }
    struct http_request http = {
        .method = sender->state->method,
        .url = request->endpoint->url,
        .headers = sender->state->headers,
        .body = buffer_span(&request->body),
        /* A reason for refusing an event may quote it, several times over. */
        .reply_bytes =
            REPLY_BYTES + 4 * plain->len + (size_t)exchange->count * REPLY_BYTES_PER_ITEM,
        .receive = outbox->protocol->reads_success ? NULL : discard,
        .done = take_reply,
        .context = request,
    };
    http_start(sender->state->client, &http);
}

static void free_buffers(struct sender *sender)
{
    for (unsigned i = 0; i < sender->state->most_in_flight; i++) {
        g_free(sender->requests[i].exchange.items);
        buffer_free(&sender->requests[i].body);
        sender->requests[i] = (struct request){ 0 };
    }
    buffer_free(&sender->plain);
}

static bool is_closing(struct outbox_state *state)
{
    HOLD(&state->lock);
    return state->closing;
}

void *outbox_sender(void *outbox)
{
    struct outbox_state *state = ((struct outbox *)outbox)->state;
    struct sender sender = {
        .outbox = outbox,
        .state = state,
        .requests = g_new0(struct request, state->most_in_flight),
        .largest_bytes = state->most_bytes,
        .pace_bytes = state->most_bytes,
        .window = state->most_in_flight,
        .probe_events = state->most_events,
    };
    while (!is_closing(state)) {
        int64_t wake_ms;
        for (struct request *request; (request = next_request(&sender, &wake_ms)) != NULL;)
            send_request(&sender, request);
        int64_t now = clock_steady_ms();
        http_poll(state->client, (int)CLAMP(wake_ms - now, 0, IDLE_MS));
    }
    http_abandon(state->client);
    free_buffers(&sender);
    g_free(sender.requests);
    retry_succeed(&sender.overload, NULL);
    for (unsigned i = 0; i < state->endpoint_count; i++) {
        retry_succeed(&state->endpoints[i].retry, NULL);
        state->endpoints[i].busy = 0;
    }
    return NULL;
}
