/* The names that rotation gives to the older files of a log. Each may end in the suffix of an
 * archive, such as .gz or .zst. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* What the caller knows of the log at a path, or NULL. */
typedef void *log_lookup(void *context, const char *log);

/* The first answer for a log that `path` is named as a rotation of, the longest name first: LOG.1,
 * LOG-20240131, LOG_2024-01-31T10:00, LOG.old, LOG.bak or LOG.gz. Or NULL. */
void *rotation_find_log(const char *path, log_lookup *lookup, void *context);

/* The same for a stamp before the extension, as in app.1.log and app-2024-01-31-1.log. Logs that
 * run side by side are often named so too. */
void *rotation_find_kin(const char *path, log_lookup *lookup, void *context);

/* Whether the file at `path` has either kind of name for `log`, whatever folders they are in. */
bool rotation_is_named_for(const char *path, const char *log);

/* Whether the file at `path` is named like `log` up to the first dot, as app-7.log is for app.log.
 * That alone does not make it a rotation. */
bool rotation_shares_stem(const char *path, const char *log);

/* Whether two rotations of `log` begin their stamps alike, as app.1 and app.12 do, but not app-1,
 * or app.20240131. */
bool rotation_styles_agree(const char *a, const char *b, const char *log);

/* The length of `path` without the suffix of an archive. */
size_t rotation_unpacked_len(const char *path);

/* The last name in `path`, unpacked, and with each run of digits as '#'; to g_free. */
char *rotation_shape(const char *path);
