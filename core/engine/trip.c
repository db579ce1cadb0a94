/* One batch's way through the graph. Nothing that it does shows outside until it settles. */
#include "engine/engine_state.h"

#include "base/clock.h"
#include "base/log.h"

#include <unistd.h>

struct stop {
    const struct node *node;
    struct batch *batch;
    struct prepared *prepared;
};

struct journey {
    struct trip *trip;
    const struct plan *plan;
    GArray *stops; /* batches at the nodes that they have reached */
    bool has_script_turn;
    struct counts counts;
    struct ledger ledger;
};

/* Needs the lock. */
static void wait_for_turn(struct trip *trip, const uint64_t *turn)
{
    struct engine *engine = trip->engine;
    while (*turn != trip->ticket || (engine->abandoned && trip->ticket >= engine->script_turn))
        pthread_cond_wait(&engine->turn, &engine->lock);
}

static void wait_for_earlier(struct step_run *run)
{
    struct trip *trip = (struct trip *)run;
    HOLD(&trip->engine->lock);
    wait_for_turn(trip, &trip->engine->settle_turn);
}

static void arrive(struct journey *journey, const struct node *node, struct batch *batch)
{
    struct stop stop = { .node = node, .batch = batch };
    if (batch->count > 0)
        g_array_append_val(journey->stops, stop);
    else
        batch_unref(batch);
}

/* The events that take an edge, as a new reference. */
static struct batch *take_edge(struct batch *batch, const struct edge *edge)
{
    if (edge->route == 0 && edge->salt == 0)
        return batch_ref(batch);
    struct batch *child = batch_child(batch);
    for (uint32_t i = 0; i < batch->count; i++) {
        if (edge->route != 0 && batch->events[i].route != edge->route)
            continue;
        struct event *event = batch_add_shared(child, &batch->events[i]);
        if (edge->salt != 0)
            event->lineage = hash_pair(edge->salt, event->lineage);
    }
    return child;
}

static void send_on(struct journey *journey, const struct node *node, struct batch *batch)
{
    for (const struct edge *edge = node->edges; edge < node->edges + node->edge_count; edge++) {
        if (edge > node->edges && edge->route == 0)
            journey->counts.of[COUNT_COPIED] += batch->count;
        arrive(journey, &journey->plan->nodes[edge->to], take_edge(batch, edge));
    }
    batch_unref(batch);
}

/* Takes a reference and returns one that may be changed. */
static struct batch *own(struct batch *batch)
{
    if (batch->references == 1)
        return batch;
    struct batch *fork = batch_fork(batch);
    batch_unref(batch);
    return fork;
}

/* What a source refused goes to dead letters. A replay lets it through as it is. */
static struct batch *divert_refused(struct journey *journey, struct batch *batch)
{
    uint32_t kept = 0;
    while (kept < batch->count && !(batch->events[kept].flags & EVENT_REFUSED))
        kept++;
    if (kept == batch->count)
        return batch;
    batch = own(batch);
    for (struct event *event = batch->events + kept; event < batch->events + batch->count;
         event++) {
        if (!(event->flags & EVENT_REFUSED)) {
            batch->events[kept++] = *event;
            continue;
        }
        event->flags &= (uint16_t)~EVENT_REFUSED;
        log_warning("%s: %s; it goes to dead letters",
                    batch->origin.file ? batch->origin.file : batch->origin.source, event->error);
        ledger_add_letter(&journey->ledger, journey->trip->input.place, event->error,
                          &batch->origin, event);
    }
    batch->count = kept;
    return batch;
}

static void take_script_turn(struct journey *journey)
{
    if (journey->has_script_turn)
        return;
    HOLD(&journey->trip->engine->lock);
    wait_for_turn(journey->trip, &journey->trip->engine->script_turn);
    journey->has_script_turn = true;
}

/* Needs the lock. */
static void pass_script_turn(struct trip *trip)
{
    struct engine *engine = trip->engine;
    wait_for_turn(trip, &engine->script_turn);
    memory_settle(engine->memory);
    engine->script_turn++;
    pthread_cond_broadcast(&engine->turn);
}

/* Returns how many events it emitted. */
static uint32_t run_script(struct journey *journey, const struct node *node, struct batch *batch)
{
    struct trip *trip = journey->trip;
    GArray *poisons = trip->input.poisons;
    struct script_run run = {
        .batch = batch,
        .node = node,
        .node_index = (uint32_t)(node - journey->plan->nodes),
        .memory = trip->engine->memory,
        .poisons = poisons ? (struct poison *)(void *)poisons->data : NULL,
        .poison_count = poisons ? poisons->len : 0,
        .letters = &journey->ledger,
    };
    if (script_run(journey->plan->script, &run))
        return run.emitted;
    pthread_mutex_lock(&trip->engine->lock);
    engine_abandon(trip->engine, "ran out of memory, and kept it (script_memory sets the limit)");
    pthread_mutex_unlock(&trip->engine->lock);
    for (;;)
        pause();
}

static struct batch *run_step(struct journey *journey, struct node *node, struct batch *batch)
{
    batch = own(batch);
    if (node->type == NODE_SCRIPT)
        take_script_turn(journey);
    int64_t start_ns = clock_read_ns(CLOCK_MONOTONIC);
    uint32_t count = batch->count, emitted = 0;
    uint64_t letters = journey->ledger.letters_added;

    struct step_run *run = &journey->trip->step;
    *run = (struct step_run){ .batch = batch, .wait_for_earlier = wait_for_earlier };
    if (node->type == NODE_SCRIPT) {
        emitted = run_script(journey, node, batch);
    } else {
        node->component->step->ops->run(node->component->step, run);
        emitted = MAX(batch->count, count) - count;
    }

    letters = journey->ledger.letters_added - letters;
    journey->counts.of[COUNT_EMITTED] += emitted;
    journey->counts.of[COUNT_FILTERED] += count + emitted - letters - batch->count;
    journey->counts.of[COUNT_UNPARSED] += run->unparsed;
    node->events += count;
    node->failures += letters + run->unparsed;
    node->busy_ns += (uint64_t)(clock_read_ns(CLOCK_MONOTONIC) - start_ns);
    return batch;
}

static void visit(struct journey *journey, struct node *node)
{
    for (guint i = 0; i < journey->stops->len; i++) {
        struct stop *stop = &g_array_index(journey->stops, struct stop, i);
        if (stop->node != node)
            continue;
        if (node->type == NODE_SINK) {
            stop->prepared = sink_prepare(node->outlet->sink, stop->batch);
            continue;
        }
        struct batch *batch = g_steal_pointer(&stop->batch);
        send_on(journey, node,
                node->type == NODE_SOURCE ? divert_refused(journey, batch)
                                          : run_step(journey, node, batch));
    }
}

static const struct node *last_script(const struct plan *plan)
{
    for (uint32_t i = plan->node_count; i > 0; i--)
        if (plan->nodes[i - 1].type == NODE_SCRIPT)
            return &plan->nodes[i - 1];
    return NULL;
}

static void enter(struct journey *journey, const struct node *entry, bool keep_input)
{
    struct input *input = &journey->trip->input;
    struct batch *batch = input->batch;
    journey->counts.of[input->replayed ? COUNT_REPLAYED : COUNT_READ] = batch->count;
    if (entry != NULL) {
        arrive(journey, entry, keep_input ? batch_ref(batch) : g_steal_pointer(&input->batch));
        return;
    }
    for (uint32_t i = 0; i < batch->count; i++)
        ledger_add_letter(&journey->ledger, input->place, "this place is no longer in the pipeline",
                          &batch->origin, &batch->events[i]);
}

static void settle(struct journey *journey, size_t input_bytes)
{
    struct trip *trip = journey->trip;
    struct engine *engine = trip->engine;
    struct stop *stops = (struct stop *)(void *)journey->stops->data;
    for (guint i = 0; i < journey->stops->len; i++)
        if (stops[i].batch != NULL)
            courier_make_room(stops[i].node->outlet->courier);

    HOLD(&engine->lock);
    if (engine->script_turn <= trip->ticket)
        pass_script_turn(trip);
    wait_for_turn(trip, &engine->settle_turn);
    for (guint i = 0; i < journey->stops->len; i++) {
        uint32_t count = stops[i].batch ? stops[i].batch->count : 0;
        if (count > 0 && !courier_push(stops[i].node->outlet->courier,
                                       parcel_new(stops[i].batch, stops[i].prepared)))
            journey->counts.of[COUNT_LOST] += count;
    }
    journey->counts.of[COUNT_DEAD] = journey->ledger.letters_added;
    for (int i = 0; i < COUNT_KINDS; i++)
        engine->counts.of[i] += journey->counts.of[i];
    ledger_move(&engine->ledger, &journey->ledger);
    input_consume(&trip->input, &engine->ledger);

    engine->uncut_bytes += input_bytes;
    if (!trip->rereadable && trip->input.batch != NULL) {
        engine->unrepeatable_bytes += input_bytes;
        g_queue_push_tail(&engine->unrepeatable, g_memdup2(&trip->input, sizeof trip->input));
        trip->input = (struct input){ 0 };
    }
    g_ptr_array_remove(engine->trips, trip);
    engine->settle_turn++;
    pthread_cond_broadcast(&engine->turn);
}

void trip_run(struct trip *trip, const struct plan *plan, const struct node *entry)
{
    g_autoptr(GArray) stops = g_array_new(false, false, sizeof(struct stop));
    struct journey journey = { .trip = trip, .plan = plan, .stops = stops };
    const struct node *end_of_scripts = last_script(plan);
    size_t input_bytes = batch_bytes(trip->input.batch);
    /* A restart must be able to feed the batch again as it was read. */
    if (trip->input.batch != NULL)
        enter(&journey, entry, end_of_scripts != NULL || !trip->rereadable);

    for (struct node *node = plan->nodes; node < plan->nodes + plan->node_count; node++) {
        visit(&journey, node);
        if (node == end_of_scripts) {
            HOLD(&trip->engine->lock);
            pass_script_turn(trip);
        }
    }
    settle(&journey, input_bytes);
}
