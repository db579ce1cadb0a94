#include "source/tail/dirwatch.h"

#include "base/clock.h"
#include "base/fs.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <unistd.h>

enum {
    NAME_EVENTS = IN_CREATE | IN_DELETE | IN_MOVE | IN_DELETE_SELF | IN_MOVE_SELF,
    POLL_MS = 250,
    LONGEST_POLL_MS = 5000,
    REST_FACTOR = 50, /* polling rests this many times as long as it works */
    READS_PER_CALL = 16,
};

struct directory {
    struct file_facts facts;
    int descriptor; /* of its watch, or -1 */
    bool wanted;
};

/* Several paths can lead to one directory, and inotify gives them one watch. */
struct shared_watch {
    char *resolved;
    unsigned users;
};

struct dirwatch {
    int inotify;             /* -1 if the user has none left */
    GHashTable *directories; /* of struct directory, by path */
    GHashTable *watches;     /* of struct shared_watch, by descriptor */
    int64_t next_poll_ms;
};

static void shared_watch_free(void *shared)
{
    free(((struct shared_watch *)shared)->resolved);
    g_free(shared);
}

struct dirwatch *dirwatch_new(void)
{
    struct dirwatch *watch = g_new0(struct dirwatch, 1);
    watch->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    watch->directories = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    watch->watches = g_hash_table_new_full(NULL, NULL, NULL, shared_watch_free);
    return watch;
}

void dirwatch_free(struct dirwatch *watch)
{
    fs_close(&watch->inotify);
    g_hash_table_unref(watch->directories);
    g_hash_table_unref(watch->watches);
    g_free(watch);
}

static struct shared_watch *watch_of(struct dirwatch *watch, int descriptor)
{
    return g_hash_table_lookup(watch->watches, GINT_TO_POINTER(descriptor));
}

static void release(struct dirwatch *watch, int descriptor)
{
    struct shared_watch *shared = watch_of(watch, descriptor);
    if (shared != NULL && --shared->users == 0) {
        inotify_rm_watch(watch->inotify, descriptor);
        g_hash_table_remove(watch->watches, GINT_TO_POINTER(descriptor));
    }
}

static int acquire(struct dirwatch *watch, const char *path)
{
    int descriptor = inotify_add_watch(watch->inotify, path, NAME_EVENTS | IN_MODIFY | IN_ONLYDIR);
    if (descriptor < 0)
        return -1;
    struct shared_watch *shared = watch_of(watch, descriptor);
    if (shared == NULL) {
        shared = g_new0(struct shared_watch, 1);
        g_hash_table_insert(watch->watches, GINT_TO_POINTER(descriptor), shared);
    }
    free(shared->resolved);
    shared->resolved = realpath(path, NULL);
    shared->users++;
    return descriptor;
}

static struct file_facts facts_or_zeros(const char *path)
{
    struct file_facts facts = { 0 };
    fs_facts(path, &facts);
    return facts;
}

void dirwatch_add(struct dirwatch *watch, const char *path)
{
    struct directory *directory = g_hash_table_lookup(watch->directories, path);
    if (directory == NULL) {
        directory = g_new0(struct directory, 1);
        directory->descriptor = -1;
        g_hash_table_insert(watch->directories, g_strdup(path), directory);
    }
    if (directory->wanted)
        return;
    struct file_facts facts = facts_or_zeros(path);
    if (!file_id_equal(facts.id, directory->facts.id)) {
        release(watch, directory->descriptor);
        directory->descriptor = acquire(watch, path);
    }
    directory->facts = facts;
    directory->wanted = true;
}

static gboolean drop_unwanted(void *path G_GNUC_UNUSED, void *value, void *watch)
{
    struct directory *directory = value;
    bool wanted = directory->wanted;
    directory->wanted = false;
    if (!wanted)
        release(watch, directory->descriptor);
    return !wanted;
}

void dirwatch_sweep(struct dirwatch *watch)
{
    g_hash_table_foreach_remove(watch->directories, drop_unwanted, watch);
}

void dirwatch_wait(struct dirwatch *watch, int timeout_ms)
{
    poll(&(struct pollfd){ .fd = watch->inotify, .events = POLLIN }, 1, timeout_ms);
}

static gboolean has_changed(void *path, void *value, void *unused G_GNUC_UNUSED)
{
    const struct directory *directory = value;
    struct file_facts facts = facts_or_zeros(path);
    return facts.modified_ns != directory->facts.modified_ns ||
           !file_id_equal(facts.id, directory->facts.id);
}

struct dirwatch_news dirwatch_collect(struct dirwatch *watch, dirwatch_listener *changed,
                                      void *context)
{
    struct dirwatch_news news = { 0 };
    _Alignas(struct inotify_event) char events[16 * 1024];
    ssize_t got;
    for (int i = 0; i < READS_PER_CALL && (got = read(watch->inotify, events, sizeof events)) > 0;
         i++) {
        news.any = true;
        for (const char *at = events; at < events + got;) {
            const struct inotify_event *event = (const void *)at;
            at += sizeof *event + event->len;
            news.names_changed |= (event->mask & (NAME_EVENTS | IN_Q_OVERFLOW)) != 0;
            const struct shared_watch *shared = watch_of(watch, event->wd);
            if (event->mask & (IN_MODIFY | IN_MOVED_TO) && event->len > 0 && shared &&
                shared->resolved) {
                g_autofree char *path = g_build_filename(shared->resolved, event->name, NULL);
                changed(context, path, (event->mask & IN_MOVED_TO) != 0);
            }
        }
    }

    int64_t now_ms = clock_steady_ms();
    if (now_ms >= watch->next_poll_ms) {
        news.names_changed |= g_hash_table_find(watch->directories, has_changed, NULL) != NULL;
        int64_t took_ms = clock_steady_ms() - now_ms;
        watch->next_poll_ms = now_ms + CLAMP(took_ms * REST_FACTOR, POLL_MS, LONGEST_POLL_MS);
    }
    return news;
}
