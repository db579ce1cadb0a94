/* Noticing edits, and loading them. */
#include "engine/engine_state.h"

#include "base/error.h"
#include "base/log.h"
#include "event/options.h"

#include <inttypes.h>

/* A file must look the same twice, this far apart, so that one half saved is not loaded. Polling a
 * few files sees every kind of save, including a swapped symlink and one on a network mount. */
enum { POLL_MS = 100 };

void plan_announce(const struct plan *plan, const char *verb, const char *path)
{
    AUTO_BUFFER notes = { 0 };
    for (uint32_t i = 0; i < plan->notes.len; i++)
        buffer_printf(&notes, "; %s", plan->notes.items[i].text);
    log_info("%s %s, version %08" PRIx32 "%s", verb, path, plan->version, buffer_text(&notes));
}

bool reload(struct engine *engine, char **error)
{
    if (engine->options.once)
        return fail(error, "a pipeline that runs with --once is not reloaded");
    HOLD(&engine->reload_lock);
    struct files *files = files_new();
    struct plan *plan = plan_load(engine->options.pipeline, files, error);

    bool ok = false;
    if (plan != NULL && pthread_mutex_trylock(&engine->deploy_lock) == 0) {
        ok = deploy(engine, plan, error);
        if (ok)
            plan_announce(plan, "reloaded", engine->options.pipeline);
        pthread_mutex_unlock(&engine->deploy_lock);
    } else if (plan != NULL) {
        plan_free(plan);
        error_set(error, "the pipeline is stopping or restarting");
    }
    if (!ok)
        log_printf(LOG_ERROR, NULL, "%s; the edit is not live", *error);

    HOLD(&engine->lock);
    files_unref(engine->watched);
    engine->watched = files;
    engine->reloads += ok;
    g_free(engine->reload_error);
    engine->reload_error = ok ? NULL : g_strdup(*error);
    return ok;
}

bool watch_sees_edit(struct watch *watch, struct files *files)
{
    g_usleep((gulong)POLL_MS * 1000);
    uint64_t before = watch->signature;
    watch->signature = files_signature(files);
    if (watch->signature != before || watch->signature == watch->compared)
        return false;
    watch->compared = watch->signature;
    return files_changed(files);
}

void *reload_on_save(void *argument)
{
    struct engine *engine = argument;
    for (struct watch watch = { 0 }; !engine->signalled;) {
        pthread_mutex_lock(&engine->lock);
        struct files *files = files_ref(engine->watched);
        pthread_mutex_unlock(&engine->lock);
        g_autofree char *error = NULL;
        bool edited = watch_sees_edit(&watch, files);
        if (atomic_exchange(&engine->reload_wanted, false) || edited)
            reload(engine, &error);
        files_unref(files);
    }
    return NULL;
}
