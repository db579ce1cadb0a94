/* The files that one version of a pipeline read, with their contents at the time. Every function is
 * safe on any thread. */
#pragma once

#include "base/pack.h"

struct files;

struct files *files_new(void);
struct files *files_ref(struct files *files);
void files_unref(struct files *files);

/* Reads the file once, and from then on gives the same contents, which live as long as `files`.
 * A file that cannot be read is remembered too, so that its arrival counts as a change. */
bool files_read(struct files *files, const char *path, struct span *contents, char **error);

/* Differs whenever a file may have changed. Costs one stat each. */
uint64_t files_signature(struct files *files);

/* Whether any file's contents differ now. */
bool files_changed(struct files *files);

/* A hash of all the contents. */
uint64_t files_version(struct files *files);

void files_pack(struct files *files, struct buffer *out);
struct files *files_unpack(struct unpacker *in);
