/* Notices changes in a set of directories: at once through inotify, and by their modification
 * times where that is silent, as on network mounts or when the watches run out. */
#pragma once

#include <stdbool.h>

struct dirwatch;

struct dirwatch *dirwatch_new(void);
void dirwatch_free(struct dirwatch *watch);

void dirwatch_add(struct dirwatch *watch, const char *directory);

/* Drops the directories that were not added again since the last call. */
void dirwatch_sweep(struct dirwatch *watch);

/* Returns early if there is news. */
void dirwatch_wait(struct dirwatch *watch, int timeout_ms);

struct dirwatch_news {
    bool any;
    bool names_changed; /* or may have, because notifications were lost */
};

/* Calls `written` with the resolved path of each file that is known to have been written to. */
struct dirwatch_news dirwatch_collect(struct dirwatch *watch,
                                      void (*written)(void *context, const char *path),
                                      void *context);
