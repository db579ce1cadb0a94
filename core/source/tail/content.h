/* What a file holds: its bytes or, if it is a gzip archive, the bytes inside. */
#pragma once

#include "base/fs.h"

#include <zlib.h>

struct content {
    int fd; /* -1 when closed */
    bool gzip;
    gzFile stream; /* made by the first read of an archive */
};

/* Sets `fd`, and leaves `gzip` to the caller. On failure errno says why. */
bool content_open(struct content *content, const char *path, struct file_facts *facts);
void content_close(struct content *content);

/* Frees the memory that reading an archive takes. */
void content_end_stream(struct content *content);

/* Returns fewer than `size` bytes at the end, or -1 with errno, which is EBADMSG for a damaged
 * archive. Going backwards in an archive means inflating it again from its start. */
ssize_t content_read(struct content *content, void *into, size_t size, uint64_t offset);

/* After a short read: whether the archive breaks off, as one does while it is being written. */
bool content_unfinished(const struct content *content);

/* After a short read: the length of the content. */
uint64_t content_length(const struct content *content);

/* Whether an archive's trailer gives this length, which is right if it has a single member. */
bool content_declares_length(const struct content *content, uint64_t length);

/* The offset of a plain file's first byte from `offset` on that is not NUL, or 0 if none is. */
uint64_t content_find_data(struct content *content, uint64_t offset);

bool content_is_gzip(struct span head);

/* Why content that starts with `head` is not text, or NULL. */
const char *content_objection(struct span head);

#define AUTO_CONTENT __attribute__((cleanup(content_close))) struct content
