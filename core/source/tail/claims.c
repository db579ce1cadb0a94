#include "source/tail/tail.h"

static guint hash_id(const void *key)
{
    const struct file_id *id = key;
    return (guint)hash_pair(id->device, id->inode);
}

static gboolean equal_ids(const void *a, const void *b)
{
    return file_id_equal(*(const struct file_id *)a, *(const struct file_id *)b);
}

GHashTable *claims_new(void)
{
    return g_hash_table_new(hash_id, equal_ids);
}

static void release(struct tail *tail, struct track *track)
{
    if (g_hash_table_lookup(tail->claims, &track->id) == track)
        g_hash_table_remove(tail->claims, &track->id);
    track->id = (struct file_id){ 0 };
}

bool claims_take(struct tail *tail, struct track *track, struct file_id id)
{
    HOLD(&tail->claims_lock);
    if (g_hash_table_contains(tail->claims, &id))
        return false;
    release(tail, track);
    track->id = id;
    g_hash_table_insert(tail->claims, &track->id, track);
    return true;
}

void claims_release(struct tail *tail, struct track *track)
{
    HOLD(&tail->claims_lock);
    release(tail, track);
}

bool claims_find(struct tail_lane *lane, struct file_id id, struct track **track)
{
    HOLD(&lane->tail->claims_lock);
    struct track *found = g_hash_table_lookup(lane->tail->claims, &id);
    if (found != NULL && found->lane == NULL)
        found->lane = lane;
    *track = found != NULL && found->lane == lane ? found : NULL;
    return found != NULL;
}
