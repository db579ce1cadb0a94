/* The archived files that a source knows, and how far each has been read. A row for each. */
#pragma once

#include "base/thread.h"
#include "source/avro_file/shelf.h"
#include "source/source.h"

struct position {
    uint64_t fingerprint, generation; /* of the contents that the rest counts in */
    uint64_t block;                   /* its offset; 0 before the file is first opened */
    uint64_t in_block, in_file;       /* records read */
    uint64_t finished;                /* the stamp of the file when it was read to its end */
};

struct archive {
    char *path;
    struct position position;
    int64_t missing_since_ns;
    char *problem; /* or NULL */
    _Atomic uint64_t size;

    /* The lane's alone: */
    int64_t modified_ns;
    uint64_t damaged; /* the stamp of the file when it was found damaged */
    bool listed;
};

/* Changes when the file does. */
static inline uint64_t archive_stamp(const struct archive *archive)
{
    return hash_pair(archive->size, (uint64_t)archive->modified_ns);
}

/* One lane changes it; catalog_save and catalog_describe may run beside that lane. */
struct catalog {
    struct source *source;
    struct store *store;
    uint64_t owner;
    GQueue unread; /* of struct archive, by path; the lane's alone */

    pthread_mutex_t lock;
    GHashTable *archives; /* by path */
    GHashTable *changed;  /* paths */
    char *problem;        /* with the last listing, or NULL */
};

void catalog_init(struct catalog *catalog, struct source *source);
void catalog_free(struct catalog *catalog);
bool catalog_load(struct catalog *catalog, const struct source_setting *setting, char **error);

/* Lists the shelf, and fills `unread`. */
void catalog_survey(struct catalog *catalog, struct shelf *shelf);
void catalog_move(struct catalog *catalog, struct archive *archive, struct position position);

/* Logs a problem that is new. NULL clears it. With no archive, it is the listing's. */
void catalog_report(struct catalog *catalog, struct archive *archive, const char *problem);

void catalog_save(struct catalog *catalog, struct ledger *ledger);
void catalog_describe(struct catalog *catalog, struct buffer *json);
