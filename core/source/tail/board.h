/* Where a tail source's lanes post copies of what checkpoints and `runnel status` need, so that
 * neither ever waits for a lane. Every function is safe on any thread. */
#pragma once

#include "source/source.h"

/* One file, as status shows it. */
struct notice {
    const char *path;
    const char *location; /* where the file is now, or NULL */
    const char *state;    /* a string literal */
    const char *reason;   /* why it is not being read, or NULL */
    uint64_t offset, lag;
    uint64_t deleted_bytes; /* disk space that only our descriptor keeps in use */
    bool unreadable, unheard;
};

struct board;

/* Keeps the source's `bytes_left`, `unreadable` and `unheard` up to date. */
struct board *board_new(struct source *source);
void board_free(struct board *board);

/* Each replaces what was posted under `id`; NULL removes it. A row's id is its key in the store. */
void board_post_notice(struct board *board, uint64_t id, const struct notice *notice);
void board_post_row(struct board *board, uint64_t id, const struct buffer *row);

/* Writes a row to a ledger as board_save does. */
void board_put_row(struct ledger *ledger, uint64_t owner, uint64_t id, struct span row);

/* Moves the posted rows to the ledger. */
void board_save(struct board *board, struct ledger *ledger, uint64_t owner);
void board_describe(struct board *board, struct buffer *json);
