/* Which paths a tail source, or any other of the process, asks for. */
#include "source/tail/tail.h"
#include "source/tail/wildcard.h"

static pthread_mutex_t started_lock = PTHREAD_MUTEX_INITIALIZER;
static GSList *started;

bool tail_excludes(const struct tail *tail, const char *path)
{
    for (unsigned i = 0; i < tail->excludes->len; i++) {
        char **pattern = tail->excludes->pdata[i];
        bool name_only = pattern[0] != NULL && pattern[1] == NULL;
        if (wildcard_matches(pattern, name_only ? strrchr(path, '/') : path))
            return true;
    }
    return false;
}

const struct tail_pattern *tail_pattern_for(const struct tail *tail, const char *path)
{
    for (size_t i = 0; i < tail->pattern_count; i++)
        if (wildcard_matches(tail->patterns[i].components, path))
            return tail_excludes(tail, path) ? NULL : &tail->patterns[i];
    return NULL;
}

bool tail_names(const struct tail *tail, const char *path)
{
    return g_hash_table_contains(tail->named, path);
}

void tail_enlist(struct tail *tail)
{
    HOLD(&started_lock);
    started = g_slist_prepend(started, tail);
}

void tail_delist(struct tail *tail)
{
    HOLD(&started_lock);
    started = g_slist_remove(started, tail);
}

bool tail_other_source_follows(const struct tail *tail, const char *path, const char *log)
{
    HOLD(&started_lock);
    for (const GSList *item = started; item != NULL; item = item->next) {
        const struct tail *other = item->data;
        if (other != tail && !other->source.stopping && tail_pattern_for(other, path) != NULL &&
            (tail_names(other, path) || tail_pattern_for(other, log) == NULL))
            return true;
    }
    return false;
}
