/* The tail source as the engine sees it: its options, its start and its lanes. */
#include "source/tail/tail.h"

#include "base/clock.h"
#include "event/options.h"
#include "source/tail/wildcard.h"

#include <mntent.h>
#include <stdio.h>

enum { MOST_DESCRIPTORS = 4096 };

static GPtrArray *list_mounts(void)
{
    GPtrArray *mounts = g_ptr_array_new_with_free_func(g_free);
    FILE *table = setmntent("/proc/self/mounts", "re");
    if (table == NULL)
        return mounts;
    struct mntent mount;
    char text[4 * PATH_MAX];
    while (getmntent_r(table, &mount, text, sizeof text) != NULL)
        g_ptr_array_add(mounts, g_strdup(mount.mnt_dir));
    endmntent(table);
    return mounts;
}

/* Goes by the text of the pattern alone, because looking at a hung mount would hang. */
static struct tail_lane *lane_for(struct tail *tail, const GPtrArray *mounts, char **pattern)
{
    g_autofree char *fixed = wildcard_fixed_part(pattern);
    const char *mount = "/";
    for (unsigned i = 0; i < mounts->len; i++) {
        const char *other = mounts->pdata[i];
        size_t len = strlen(other);
        if (len > strlen(mount) && g_str_has_prefix(fixed, other) &&
            (fixed[len] == '/' || fixed[len] == '\0'))
            mount = other;
    }
    for (unsigned i = 0; i < tail->lanes->len; i++) {
        struct tail_lane *lane = tail->lanes->pdata[i];
        if (strcmp(lane->mount, mount) == 0)
            return lane;
    }
    struct tail_lane *lane = tail_lane_new(tail, mount);
    g_ptr_array_add(tail->lanes, lane);
    g_ptr_array_add(tail->source.lanes, &lane->lane);
    return lane;
}

static bool start(struct source *source, const struct source_setting *setting, char **error)
{
    struct tail *tail = (struct tail *)source;
    tail->store = setting->store;
    tail->owner = setting->owner;
    tail->once = setting->once;
    tail->descriptor_budget = MIN(fs_descriptor_limit() / 3, MOST_DESCRIPTORS);

    g_autoptr(GPtrArray) mounts = list_mounts();
    for (size_t i = 0; i < tail->pattern_count; i++)
        tail->patterns[i].lane = lane_for(tail, mounts, tail->patterns[i].components);
    tail->unsurveyed = tail->lanes->len;
    if (!tail_load_rows(tail, error))
        return false;
    if (setting->predecessor != NULL)
        tail_inherit_from(tail, (struct tail *)setting->predecessor);
    tail_receive(tail, setting->handed_over);
    tail_enlist(tail);
    return true;
}

static void save(struct source *source, struct ledger *ledger)
{
    struct tail *tail = (struct tail *)source;
    board_save(tail->board, ledger, tail->owner);
    tail->saves++;
}

static void describe(struct source *source, struct buffer *json)
{
    struct tail *tail = (struct tail *)source;
    buffer_printf(json, ",\"bytes_read\":%llu,\"hole_bytes\":%llu,\"gaps\":%llu,\"gap_bytes\":%llu",
                  atomic_load(&source->bytes_read), atomic_load(&tail->hole_bytes),
                  atomic_load(&tail->gaps), atomic_load(&tail->gap_bytes));
    board_describe(tail->board, json);
}

/* The first pattern that matches a path however either is spelled, or NULL. */
static const struct tail_pattern *pattern_matching(const struct tail *tail, const char *path)
{
    g_autofree char *plain = g_canonicalize_filename(path, "/");
    for (size_t i = 0; i < tail->pattern_count; i++) {
        g_autofree char *written = g_strjoinv("/", tail->patterns[i].components);
        g_autofree char *text = g_canonicalize_filename(written, "/");
        g_auto(GStrv) pattern = wildcard_split(text);
        if (wildcard_matches(pattern, plain))
            return &tail->patterns[i];
    }
    return NULL;
}

static bool would_read(const struct source *source, const char *path)
{
    const struct tail *tail = (const struct tail *)source;
    return pattern_matching(tail, path) != NULL && !tail_excludes(tail, path);
}

static struct batch *frame_sample(struct source *source, const char *path, struct span text)
{
    const struct tail *tail = (struct tail *)source;
    const struct tail_pattern *pattern = path ? pattern_matching(tail, path) : NULL;
    struct origin origin = { .source = source->name,
                             .file = path,
                             .written_ns = clock_wall_ns(),
                             .fields = (pattern ? pattern : tail->patterns)->fields };
    return framer_frame_all(tail->framing, &origin, text);
}

static void free_if_dormant(void *id G_GNUC_UNUSED, void *track, void *unused G_GNUC_UNUSED)
{
    if (((struct track *)track)->family == NULL)
        track_free(track);
}

static void destroy(struct source *source)
{
    struct tail *tail = (struct tail *)source;
    tail_delist(tail);
    g_hash_table_unref(tail->named);
    g_hash_table_foreach(tail->claims, free_if_dormant, NULL);
    g_hash_table_unref(tail->claims);
    g_ptr_array_unref(tail->lanes);
    for (size_t i = 0; i < tail->pattern_count; i++)
        g_strfreev(tail->patterns[i].components);
    g_free(tail->patterns);
    g_ptr_array_unref(tail->excludes);
    board_free(tail->board);
    framing_free(tail->framing);
    arena_free(&tail->arena);
    pthread_mutex_destroy(&tail->claims_lock);
    g_free(tail);
}

/* "patterns" is a list of { path, fields }. An "exclude" with one component is a file's name. */
struct source *tail_source_new(const struct value *options, char **error)
{
    static const struct source_ops ops = {
        .start = start,
        .save = save,
        .describe = describe,
        .would_read = would_read,
        .frame_sample = frame_sample,
        .hand_over = tail_hand_over,
        .free = destroy,
    };
    struct framing *framing = framing_new(options, error);
    if (framing == NULL)
        return NULL;
    struct tail *tail = g_new0(struct tail, 1);
    tail->source.ops = &ops;
    tail->source.rereadable = true;
    tail->source.unheard = 1; /* until the survey has counted them */
    tail->framing = framing;
    tail->from_end = option_is(options, "from", "end");
    tail->board = board_new(&tail->source);
    tail->lanes = g_ptr_array_new_with_free_func((GDestroyNotify)tail_lane_free);
    tail->claims = claims_new();
    pthread_mutex_init(&tail->claims_lock, NULL);

    struct value patterns = option_list(options, "patterns");
    tail->named = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    tail->pattern_count = patterns.len;
    tail->patterns = g_new0(struct tail_pattern, patterns.len);
    for (uint32_t i = 0; i < patterns.len; i++) {
        struct value fields = option_object(&patterns.items[i], "fields");
        tail->patterns[i].components = wildcard_split(option_text(&patterns.items[i], "path"));
        tail->patterns[i].fields = value_copy(&tail->arena, &fields);
        if (wildcard_is_plain(tail->patterns[i].components))
            g_hash_table_add(tail->named, wildcard_fixed_part(tail->patterns[i].components));
    }
    struct value excludes = option_list(options, "exclude");
    tail->excludes = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
    for (uint32_t i = 0; i < excludes.len; i++)
        g_ptr_array_add(tail->excludes, wildcard_split(excludes.items[i].text));
    return &tail->source;
}
