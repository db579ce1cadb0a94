/* The files that a scan leaves unread, each with its reason. An entry lasts for as long as every
 * scan renews it. */
#pragma once

#include "source/tail/tail.h"

struct aside {
    const char *reason;
    bool is_fault; /* logged as an error, and counted as unreadable */
    /* If set, the verdict holds while the file has these facts, and the original, if any, its. */
    struct file_facts facts, original;
};

GHashTable *asides_new(void);
void asides_put(struct tail_lane *lane, const char *path, const struct aside *aside);

/* Renews the verdict on a file if it still holds. */
bool asides_renew(struct tail_lane *lane, const char *path, const struct file_facts *facts);

/* Ends a scan. */
void asides_sweep(struct tail_lane *lane);
