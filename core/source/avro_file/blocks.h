/* Reads the header and the blocks of an Avro object container file. */
#pragma once

#include "format/avro.h"
#include "source/avro_file/shelf.h"

enum { LARGEST_BLOCK_BYTES = 64 << 20, BLOCK_SYNC_BYTES = 16 };

struct blocks {
    /* The caller's to set; the rest starts as zeros. */
    struct shelf *shelf;
    const char *path;
    uint64_t size;

    struct buffer schema;
    uint64_t first;       /* where the first block starts */
    uint64_t fingerprint; /* of the header and the first block */

    /* The block that was read last: */
    struct span records;
    uint64_t count, end;

    /* Why the last call failed, if it was not for damage: */
    bool cut_short, unreachable;

    enum compression compression;
    char sync[BLOCK_SYNC_BYTES];
    struct buffer window, expanded;
    uint64_t window_offset;
};

bool blocks_open(struct blocks *blocks, char **error);
bool blocks_read(struct blocks *blocks, uint64_t offset, char **error);

/* Leaves zeros. */
void blocks_close(struct blocks *blocks);
