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

/* Is told the resolved path of a file that was written to, or `overlaid` by a rename onto it. */
typedef void dirwatch_listener(void *context, const char *path, bool overlaid);

struct dirwatch_news dirwatch_collect(struct dirwatch *watch, dirwatch_listener *changed,
                                      void *context);
