/* Files whose records are ordered by some fields.
 *
 * Until it is finished, such a file is a spool: a header that says how to write the real file, and
 * then each encoded record behind its sort key, in order of arrival. The writer fills, syncs and
 * cuts back a spool like any other output. Publishing needs nothing but the spool, so it can be
 * done after a crash, whatever has become of the sink's options. */
#pragma once

#include "format/format.h"

/* How the name of a spool ends. */
#define SPOOL_SUFFIX ".unsorted"

/* The format of a spool for `inner`, which it takes. `options` are the sink's, with "sort".
 * `extension` is that of the published files, and is never freed. */
struct format *spool_format_new(struct format *inner, const char *extension,
                                const struct value *options);

static inline bool is_spool(const char *path)
{
    return g_str_has_suffix(path, SPOOL_SUFFIX);
}

/* Replaces the spool with the sorted file, or completes an attempt that was cut short. On failure
 * errno says why; as for rename, ENOENT means that there is nothing to publish. */
bool spool_publish(const char *spool, const char *final_path);
