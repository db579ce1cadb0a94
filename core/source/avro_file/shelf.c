#include "source/avro_file/shelf.h"

#include "base/clock.h"
#include "base/error.h"
#include "event/options.h"
#include "net/webhdfs.h"
#include "source/tail/wildcard.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <sys/stat.h>

enum { POLL_MS = 1000, DEEPEST_FOLDER = 64 };

struct shelf {
    struct arena arena;
    struct value paths, exclude;
    struct webhdfs *hdfs; /* or NULL */
};

struct listing {
    struct shelf *shelf;
    char **pattern;
    shelf_visitor *visit;
    void *context;
    char **error;
    bool complete;
};

/* As Hadoop hides them, and as Flume marks the files that it has open. What a pattern spells out
 * before its first wildcard is never hidden. */
static bool is_hidden(char *const *pattern, const char *path)
{
    g_autofree char *fixed = wildcard_fixed_part(pattern);
    const char *rest = path + MIN(strlen(fixed), strlen(path));
    return strstr(rest, "/.") || strstr(rest, "/_") || g_str_has_suffix(rest, ".tmp");
}

static bool is_wanted(const struct shelf *shelf, char *const *pattern, const char *path)
{
    for (uint32_t i = 0; i < shelf->exclude.len; i++) {
        const char *text = shelf->exclude.items[i].text;
        g_auto(GStrv) excluded = wildcard_split(text);
        if (strchr(text, '/') ? wildcard_matches(excluded, path)
                              : fnmatch(text, strrchr(path, '/') + 1, 0) == 0)
            return false;
    }
    return wildcard_matches(pattern, path) && !is_hidden(pattern, path);
}

static void see_local_file(void *context, const char *path, const struct file_facts *facts)
{
    struct listing *listing = context;
    if (S_ISREG(facts->mode) && is_wanted(listing->shelf, listing->pattern, path))
        listing->visit(listing->context, path, facts->size, facts->modified_ns);
}

static void see_local_folder(G_GNUC_UNUSED void *context, G_GNUC_UNUSED const char *path)
{
}

static void see_local_failure(void *context, const char *path)
{
    struct listing *listing = context;
    listing->complete = fail_errno(listing->error, "cannot list %s", path);
}

struct exchange {
    bool done, missing;
    char *error;
    struct arena arena;
    struct value json;
    struct buffer *data;
    size_t wanted;
};

static bool receive(void *context, struct span piece)
{
    struct exchange *exchange = context;
    if (piece.len > exchange->wanted)
        return false;
    exchange->wanted -= piece.len;
    buffer_add(exchange->data, piece);
    return true;
}

static void finish(void *context, const struct webhdfs_reply *reply)
{
    struct exchange *exchange = context;
    exchange->done = true;
    exchange->missing = webhdfs_not_found(reply);
    exchange->error = g_strdup(reply->error);
    if (reply->json != NULL)
        exchange->json = value_copy(&exchange->arena, reply->json);
}

static bool ask(struct webhdfs *hdfs, struct webhdfs_call call, struct exchange *exchange,
                char **error)
{
    call.method = "GET";
    call.done = finish;
    call.context = exchange;
    webhdfs_start(hdfs, &call);
    while (!exchange->done)
        http_poll(webhdfs_client(hdfs), POLL_MS);
    g_autofree char *problem = exchange->error;
    return problem == NULL || fail(error, "%s", problem);
}

/* Whether a match can lie under this folder. */
static bool leads_to_match(char *const *pattern, const char *folder)
{
    g_auto(GStrv) names = g_strsplit(folder + 1, "/", -1);
    for (char **name = names; *name != NULL; name++, pattern++) {
        if (g_strcmp0(*pattern, "**") == 0)
            return true;
        if (*pattern == NULL || fnmatch(*pattern, *name, 0) != 0)
            return false;
    }
    return *pattern != NULL;
}

static void list_remote(struct listing *listing, const char *path, unsigned depth)
{
    struct exchange exchange = { 0 };
    g_autofree char *problem = NULL;
    struct webhdfs_call call = { .op = "LISTSTATUS", .path = path };
    if (!ask(listing->shelf->hdfs, call, &exchange, &problem) && !exchange.missing)
        listing->complete = fail(listing->error, "cannot list %s: %s", path, problem);

    struct value entries = option_list(value_get(&exchange.json, "FileStatuses"), "FileStatus");
    for (uint32_t i = 0; i < entries.len; i++) {
        const struct value *entry = &entries.items[i];
        g_autofree char *inner = g_build_filename(path, option_text(entry, "pathSuffix"), NULL);
        if (option_is(entry, "type", "FILE") && is_wanted(listing->shelf, listing->pattern, inner))
            listing->visit(listing->context, inner, (uint64_t)option_integer(entry, "length"),
                           (int64_t)((uint64_t)option_integer(entry, "modificationTime") *
                                     (uint64_t)NS_PER_MS));
        if (!option_is(entry, "type", "DIRECTORY") || is_hidden(listing->pattern, inner) ||
            !leads_to_match(listing->pattern, inner))
            continue;
        if (depth < DEEPEST_FOLDER)
            list_remote(listing, inner, depth + 1);
        else
            listing->complete = fail(listing->error, "cannot list %s: it lies too deep", inner);
    }
    arena_free(&exchange.arena);
}

bool shelf_list(struct shelf *shelf, shelf_visitor *visit, void *context, char **error)
{
    struct listing listing = { shelf, NULL, visit, context, error, true };
    const struct wildcard_visitor local = { see_local_file, see_local_folder, see_local_failure,
                                            &listing };
    for (uint32_t i = 0; i < shelf->paths.len; i++) {
        g_auto(GStrv) pattern = listing.pattern = wildcard_split(shelf->paths.items[i].text);
        g_autofree char *fixed = wildcard_fixed_part(pattern);
        if (shelf->hdfs != NULL)
            list_remote(&listing, fixed[0] ? fixed : "/", 0);
        else
            wildcard_walk(pattern, &local);
    }
    return listing.complete;
}

bool shelf_would_list(const struct shelf *shelf, const char *path)
{
    for (uint32_t i = 0; shelf->hdfs == NULL && i < shelf->paths.len; i++) {
        g_auto(GStrv) pattern = wildcard_split(shelf->paths.items[i].text);
        if (is_wanted(shelf, pattern, path))
            return true;
    }
    return false;
}

static bool read_remote(struct webhdfs *hdfs, const char *path, uint64_t offset, size_t size,
                        struct buffer *out, char **error)
{
    g_autofree char *range = g_strdup_printf("offset=%" PRIu64 "&length=%zu", offset, size);
    struct exchange exchange = { .data = out, .wanted = size };
    struct webhdfs_call call = {
        .op = "OPEN", .path = path, .parameters = range, .receive = receive
    };
    bool ok = ask(hdfs, call, &exchange, error);
    arena_free(&exchange.arena);
    return ok;
}

static bool read_local(const char *path, uint64_t offset, size_t size, struct buffer *out,
                       char **error)
{
    AUTO_FD fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t got = fd < 0 ? -1 : fs_read_at(fd, buffer_reserve(out, size), size, offset);
    if (got < 0)
        return fail_errno(error, "reading failed");
    out->len += (size_t)got;
    return true;
}

bool shelf_read(struct shelf *shelf, const char *path, uint64_t offset, size_t size,
                struct buffer *out, char **error)
{
    size_t start = out->len;
    bool ok = shelf->hdfs ? read_remote(shelf->hdfs, path, offset, size, out, error)
                          : read_local(path, offset, size, out, error);
    ok = ok && (out->len - start == size || fail(error, "it has become shorter"));
    if (!ok)
        out->len = start;
    return ok;
}

struct shelf *shelf_new(const struct value *options, char **error)
{
    struct webhdfs *hdfs = NULL;
    if (value_get(options, "url") != NULL && (hdfs = webhdfs_new(options, error)) == NULL)
        return NULL;
    struct shelf *shelf = g_new0(struct shelf, 1);
    struct value paths = option_list(options, "paths"), exclude = option_list(options, "exclude");
    shelf->paths = value_copy(&shelf->arena, &paths);
    shelf->exclude = value_copy(&shelf->arena, &exclude);
    shelf->hdfs = hdfs;
    return shelf;
}

void shelf_free(struct shelf *shelf)
{
    webhdfs_free(shelf->hdfs);
    arena_free(&shelf->arena);
    g_free(shelf);
}
