/* The names that rotation gives to the older files of a log. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* What `logs`, a table by path, has for the log that `path` is named as a rotation of: LOG.1,
 * LOG-20240131, LOG_2024-01-31T10:00 or LOG.old, each with or without .gz, or LOG.gz. Or NULL. */
void *rotation_find_log(GHashTable *logs, const char *path);

/* Whether the file at `path` is named like `log` up to the first dot, as app-7.log is for app.log.
 * That alone does not make it a rotation. */
bool rotation_shares_stem(const char *path, const char *log);

/* The last name in `path` without .gz, and with each run of digits as '#'; to g_free. */
char *rotation_shape(const char *path);
