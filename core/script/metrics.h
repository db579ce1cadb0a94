/* The counters and gauges of `runnel.metrics`. They belong to the process, so they outlive a
 * reload, and may be used on any thread. Nothing is ever freed, and so everything has a bound.
 * LuaJIT's FFI reads the part of this header between the "ffi" marks. */
#pragma once

#include "base/buffer.h"

/* ffi: begin */
enum { METRICS_MOST_NAMES = 256, METRICS_MOST_LABELS = 1000, METRICS_LONGEST_LABEL = 255 };

struct metric;
struct series;

/* The metric with this name, kind and label, which is made if it is new. `label` may be NULL. */
struct metric *metric_open(const char *name, const char *kind, const char *label, char **error);

/* The number for one value of the label. Past the bound, new values share the one for "(other)". */
struct series *metric_series(struct metric *metric, const char *value, size_t len);

void series_add(struct series *series, double amount);
void series_set(struct series *series, double number);
double series_get(const struct series *series);
/* ffi: end */

/* A JSON array of the metrics that have been used. */
void metrics_write(struct buffer *json);
