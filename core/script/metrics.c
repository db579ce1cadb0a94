#include "script/metrics.h"

#include "base/error.h"
#include "base/thread.h"
#include "text/json.h"
#include "text/utf8.h"

#include <math.h>
#include <stdatomic.h>

struct series {
    _Atomic double number;
    struct span value; /* of the label */
};

struct metric {
    const char *name, *kind, *label;
    GHashTable *by_value;
    GPtrArray *series; /* in the order of their first use */
};

static struct {
    pthread_mutex_t lock;
    struct arena arena;
    struct buffer key;
    struct metric each[METRICS_MOST_NAMES];
    size_t count;
} metrics = { .lock = PTHREAD_MUTEX_INITIALIZER };

struct metric *metric_open(const char *name, const char *kind, const char *label, char **error)
{
    HOLD(&metrics.lock);
    struct metric *metric = metrics.each;
    for (; metric < metrics.each + metrics.count; metric++)
        if (strcmp(metric->name, name) == 0 && strcmp(metric->kind, kind) == 0 &&
            g_strcmp0(metric->label, label) == 0)
            return metric;
    if (metrics.count == METRICS_MOST_NAMES) {
        error_set(error,
                  "this process has had %d metrics, which is the most; use a label for what "
                  "varies, or restart to forget the old names",
                  METRICS_MOST_NAMES);
        return NULL;
    }
    metrics.count++;
    *metric = (struct metric){
        .name = arena_text(&metrics.arena, span_of(name)),
        .kind = arena_text(&metrics.arena, span_of(kind)),
        .label = label ? arena_text(&metrics.arena, span_of(label)) : NULL,
        .by_value = g_hash_table_new(g_str_hash, g_str_equal),
        .series = g_ptr_array_new(),
    };
    return metric;
}

/* The value as JSON will show it, so that no two series look alike there. Needs the lock. */
static const char *key_of(struct span value)
{
    char padded[METRICS_LONGEST_LABEL + PADDING] = "";
    size_t len = MIN(value.len, METRICS_LONGEST_LABEL);
    memcpy(padded, value.ptr, len);
    metrics.key.len = 0;
    utf8_add_repaired(&metrics.key, (struct span){ padded, len });
    return buffer_text(&metrics.key);
}

struct series *metric_series(struct metric *metric, const char *value, size_t len)
{
    HOLD(&metrics.lock);
    const char *key = key_of((struct span){ value, len });
    struct series *series = g_hash_table_lookup(metric->by_value, key);
    if (series == NULL && metric->series->len >= METRICS_MOST_LABELS) {
        key = "(other)";
        series = g_hash_table_lookup(metric->by_value, key);
    }
    if (series == NULL) {
        char *copy = arena_text(&metrics.arena, span_of(key));
        series = arena_alloc(&metrics.arena, sizeof *series);
        *series = (struct series){ .value = span_of(copy) };
        g_hash_table_insert(metric->by_value, copy, series);
        g_ptr_array_add(metric->series, series);
    }
    return series;
}

void series_add(struct series *series, double amount)
{
    double seen = series->number;
    while (!atomic_compare_exchange_weak(&series->number, &seen, seen + amount))
        continue;
}

void series_set(struct series *series, double number)
{
    series->number = number;
}

double series_get(const struct series *series)
{
    return series->number;
}

static void write_number(struct buffer *json, const struct series *series)
{
    double number = series->number;
    bool is_whole = fabs(number) <= 0x1p53 && floor(number) == number;
    struct value value = is_whole ? value_integer((int64_t)number) : value_float(number);
    json_write(json, &value);
}

static void write_metric(struct buffer *json, const struct metric *metric)
{
    buffer_add(json, SPAN("{\"name\":"));
    json_write_string(json, span_of(metric->name));
    buffer_add(json, SPAN(",\"kind\":"));
    json_write_string(json, span_of(metric->kind));
    if (metric->label == NULL) {
        buffer_add(json, SPAN(",\"value\":"));
        write_number(json, metric->series->pdata[0]);
        buffer_add_byte(json, '}');
        return;
    }
    buffer_add(json, SPAN(",\"label\":"));
    json_write_string(json, span_of(metric->label));
    buffer_add(json, SPAN(",\"values\":"));
    for (guint i = 0; i < metric->series->len; i++) {
        const struct series *series = metric->series->pdata[i];
        buffer_add_byte(json, i == 0 ? '{' : ',');
        json_write_string(json, series->value);
        buffer_add_byte(json, ':');
        write_number(json, series);
    }
    buffer_add(json, SPAN("}}"));
}

void metrics_write(struct buffer *json)
{
    HOLD(&metrics.lock);
    buffer_add_byte(json, '[');
    size_t start = json->len;
    for (size_t i = 0; i < metrics.count; i++) {
        if (metrics.each[i].series->len == 0)
            continue;
        if (json->len > start)
            buffer_add_byte(json, ',');
        write_metric(json, &metrics.each[i]);
    }
    buffer_add_byte(json, ']');
}
