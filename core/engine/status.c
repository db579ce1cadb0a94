/* What the engine says about itself. */
#include "engine/engine_state.h"

#include "script/metrics.h"
#include "state/registry.h"
#include "text/json.h"

#include <inttypes.h>
#include <unistd.h>

static void add_outcomes(struct counts *counts, const struct outcomes *outcomes, uint64_t waiting)
{
    counts->of[COUNT_DELIVERED] += outcomes->delivered;
    counts->of[COUNT_DEAD] += outcomes->dead;
    counts->of[COUNT_LOST] += outcomes->lost;
    counts->of[COUNT_WAITING] += waiting;
}

struct counts counts_total(struct engine *engine)
{
    struct counts counts = engine->counts;
    for (guint i = 0; i < engine->outlets->len; i++) {
        struct courier_report report =
            courier_report(((struct outlet *)engine->outlets->pdata[i])->courier);
        add_outcomes(&counts, &report.outcomes, report.waiting);
    }
    return counts;
}

/* Starts a member, or with no name an item, after a comma if something comes before it. */
static void begin(struct buffer *json, const char *name)
{
    char last = json->data[json->len - 1];
    if (last != '{' && last != '[')
        buffer_add_byte(json, ',');
    if (name != NULL)
        buffer_printf(json, "\"%s\":", name);
}

static void open_with(struct buffer *json, const char *name, char bracket)
{
    begin(json, name);
    buffer_add_byte(json, bracket);
}

static void put_number(struct buffer *json, const char *name, uint64_t number)
{
    begin(json, name);
    buffer_printf(json, "%" PRIu64, number);
}

/* Leaves out a member with no text. */
static void put_text(struct buffer *json, const char *name, const char *text)
{
    if (text == NULL || text[0] == '\0')
        return;
    AUTO_BUFFER padded = { 0 };
    buffer_add(&padded, span_of(text));
    begin(json, name);
    json_write_string(json, buffer_span(&padded));
}

static void put_counts(struct buffer *json, const struct counts *counts)
{
    open_with(json, "counts", '{');
    for (int i = 0; i < COUNT_KINDS; i++)
        put_number(json, count_names[i], counts->of[i]);
    buffer_add_byte(json, '}');
}

static void write_source(struct buffer *json, const struct feed *feed)
{
    open_with(json, NULL, '{');
    put_text(json, "name", feed->source->name);
    put_text(json, "kind", feed->node->component->kind);
    feed->source->ops->describe(feed->source, json);
    buffer_add_byte(json, '}');
}

static void write_sink(struct buffer *json, const struct outlet *outlet)
{
    struct courier_report report = courier_report(outlet->courier);
    if (!report.has_sink && report.waiting == 0)
        return;
    open_with(json, NULL, '{');
    put_text(json, "name", outlet->name);
    put_text(json, "kind", outlet->kind);
    put_text(json, "state",
             !report.has_sink                   ? "removed"
             : courier_is_full(outlet->courier) ? "full"
             : report.error[0] != '\0'          ? "failing"
                                                : "ok");
    put_text(json, "error", report.error);
    put_number(json, "failing_ms", (uint64_t)report.failing_ms);
    put_number(json, "delivered", report.outcomes.delivered);
    put_number(json, "waiting", report.waiting);
    put_number(json, "dead", report.outcomes.dead);
    put_number(json, "lost", report.outcomes.lost);
    put_number(json, "memory_bytes", report.memory_bytes);
    put_number(json, "disk_bytes", report.disk_bytes);
    put_number(json, "repaired_bytes", report.outcomes.repaired_bytes);
    put_number(json, "fields_left_out", report.outcomes.fields_left_out);
    buffer_add_byte(json, '}');
}

static void write_step(struct buffer *json, const struct node *node)
{
    if (node->type != NODE_SCRIPT && node->type != NODE_NATIVE)
        return;
    open_with(json, NULL, '{');
    put_text(json, "place", node->place);
    put_text(json, "where", node->where);
    put_number(json, "events", node->events);
    put_number(json, "failures", node->failures);
    put_number(json, "busy_us", node->busy_ns / 1000);
    buffer_add_byte(json, '}');
}

void status_write(struct engine *engine, struct buffer *json)
{
    g_autofree char *version = g_strdup_printf("%08" PRIx32, engine->plan->version);
    buffer_add(json, SPAN("{\"running\":true"));
    put_text(json, "pipeline", engine->options.pipeline);
    put_number(json, "pid", (uint64_t)getpid());
    put_text(json, "version", version);
    put_number(json, "reloads", engine->reloads);
    put_text(json, "reload_error", engine->reload_error);
    put_number(json, "checkpoints", engine->checkpoints);
    put_text(json, "checkpoint_error", engine->commit_error);
    put_text(json, "paused", pause_reason(engine));
    put_number(json, "dead_letters", engine->letters.count);

    struct counts counts = counts_total(engine);
    put_counts(json, &counts);
    open_with(json, "sources", '[');
    for (guint i = 0; i < engine->feeds->len; i++)
        write_source(json, engine->feeds->pdata[i]);
    buffer_add(json, SPAN("],\"steps\":["));
    for (uint32_t i = 0; i < engine->plan->node_count; i++)
        write_step(json, &engine->plan->nodes[i]);
    buffer_add(json, SPAN("],\"sinks\":["));
    for (guint i = 0; i < engine->outlets->len; i++)
        write_sink(json, engine->outlets->pdata[i]);
    buffer_add(json, SPAN("],\"metrics\":"));
    metrics_write(json);
    buffer_add_byte(json, '}');
}

bool engine_describe_stopped(struct store *store, struct buffer *json, char **error)
{
    g_autoptr(GArray) registry = registry_load(store, error);
    if (registry == NULL)
        return false;
    AUTO_BUFFER row = { 0 };
    store_get(store, OWNER_META, SPAN("counts"), &row);
    struct counts counts = counts_unpack(&(struct unpacker){ .rest = buffer_span(&row) });
    for (guint i = 0; i < registry->len; i++) {
        const struct registration *entry = &g_array_index(registry, struct registration, i);
        struct outcomes outcomes;
        if (strcmp(entry->role, "sink") == 0) {
            uint64_t waiting = courier_stored_waiting(store, entry->owner, &outcomes);
            add_outcomes(&counts, &outcomes, waiting);
        }
    }
    buffer_add(json, SPAN("{\"running\":false"));
    put_text(json, "state", store_directory(store));
    static const char *const texts[] = { "pipeline", "load_error" };
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        row.len = 0;
        store_get(store, OWNER_META, span_of(texts[i]), &row);
        put_text(json, texts[i], buffer_text(&row));
    }
    put_number(json, "dead_letters", letters_total(store).count);
    put_counts(json, &counts);
    buffer_add_byte(json, '}');
    return true;
}

void status_write_reload(struct engine *engine, const char *error, struct buffer *json)
{
    g_autofree char *version = g_strdup_printf("%08" PRIx32, engine->plan->version);
    buffer_add_byte(json, '{');
    put_text(json, "pipeline", engine->options.pipeline);
    put_text(json, "version", version);
    put_text(json, "error", error);
    buffer_add_byte(json, '}');
}
