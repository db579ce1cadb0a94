/* The rolling writer behind every sink that fills local files: one open output per path, rolled
 * when it is full, old or idle. The sinks differ in how an output gets its file. */
#pragma once

#include "sink/output.h"
#include "text/template.h"

/* 0 means never. */
struct roll {
    uint64_t bytes, events;
    int64_t age_ms, idle_ms;
};

struct writer {
    struct sink base;
    /* Gives the output, whose header is set, its row and descriptor. On failure errno says why. */
    bool (*open_output)(struct writer *writer, const char *path, struct output *output,
                        char **error);
    /* False if the output must be closed and its path opened again. */
    bool (*still_usable)(struct writer *writer, const char *path, struct output *output);
    bool shared; /* its files are another process's too, as in a backfill: never cut them back */
    struct roll roll;
    char *prefix;              /* of the names that it makes up, if it does */
    const char *hidden_suffix; /* of those names, until they are published */
    void *publisher;           /* for a sink that sends the published files on */

    struct path_template *pattern;
    size_t max_open;
    struct sink_setting setting;
    GHashTable *open;  /* outputs by path */
    GPtrArray *closed; /* since the last cut */
    size_t pending_bytes;
    uint32_t edition;
    char *broken; /* why the next cut must fail */
};

/* Reads "path", "zone", "round", "max_open", "format" and "compression". */
struct writer *writer_new(const struct value *options, char **error);

/* Such as ".json.gz". Never freed. */
const char *writer_extension(const struct writer *writer);
