/* A channel's events on disk: one long log of checksummed batches, cut into segment files that are
 * named after the offset at which they start. Not thread-safe. */
#pragma once

#include "event/batch.h"

struct position {
    uint64_t offset;
    uint64_t events; /* before it; so damage costs a known number of them */
};

enum backlog_mode {
    BACKLOG_RESUME,  /* forgets what lies past `end` */
    BACKLOG_SALVAGE, /* keeps the whole batches there */
    BACKLOG_VISIT,   /* only reads, and changes no file */
};

struct backlog {
    enum backlog_mode mode;
    struct position read, end;
    char *directory;
    GArray *starts;      /* of the segments, ascending */
    GPtrArray *unsynced; /* paths */
    int write_fd;        /* of the last segment, if this process began it */
};

bool backlog_open(struct backlog *backlog, const char *directory, struct position read,
                  struct position end, enum backlog_mode mode, char **error);
void backlog_close(struct backlog *backlog);

/* On failure errno says why, and nothing has changed. */
bool backlog_append(struct backlog *backlog, const struct batch *batch, char **error);

/* Moves `read` past the next batch, or past damage, for which *batch is NULL. Damaged bytes are
 * kept in a file beside the segments. */
bool backlog_read(struct backlog *backlog, struct batch **batch, char **error);

/* The paths to sync before `end` may be committed; to unref. */
GPtrArray *backlog_take_unsynced(struct backlog *backlog);

/* Deletes the segments that lie wholly before `offset`. */
void backlog_release(struct backlog *backlog, uint64_t offset);
