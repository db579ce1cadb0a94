/* Where archived files are: on this machine, or on HDFS. Listing and reading block. */
#pragma once

#include "base/buffer.h"
#include "event/value.h"

struct shelf;

/* Reads "paths", "exclude" and, if there is a "url", the options of webhdfs_new. */
struct shelf *shelf_new(const struct value *options, char **error);
void shelf_free(struct shelf *shelf);

typedef void shelf_visitor(void *context, const char *path, uint64_t size, int64_t modified_ns);

/* Visits the files that match and are not hidden. False if some may have been missed. */
bool shelf_list(struct shelf *shelf, shelf_visitor *visit, void *context, char **error);

/* Whether a local file at this path would be listed. */
bool shelf_would_list(const struct shelf *shelf, const char *path);

/* Appends exactly `size` bytes, or nothing. */
bool shelf_read(struct shelf *shelf, const char *path, uint64_t offset, size_t size,
                struct buffer *out, char **error);
