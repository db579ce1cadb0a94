/* Publishes a sealed file in HDFS.
 *
 *   waiting:   make the folder, delete the last hidden copy, commit a new hidden name, write it,
 *              check its length, commit "uploaded"
 *   uploaded:  rename it; if that is refused, commit "unrenamed"
 *   unrenamed: commit "uploaded" and rename it, or start again if it is gone
 *   done:      a while later, delete the hidden names whose writes were never seen
 *
 * Each try has a hidden name of its own, so it meets no lease, and a write that was given up and
 * still goes on cannot touch the copy that was checked. But a busy DataNode may start such a write
 * after its name has been deleted, and even after a later try has been published. */
#include "base/log.h"
#include "event/options.h"
#include "net/webhdfs.h"
#include "sink/destination.h"

#include <inttypes.h>

enum {
    LONGEST_PATH = 8000,
    /* An outage of the DataNodes uses up any number of names, of which only the latest matter. */
    MOST_SWEPT = 32,
};

struct hdfs {
    struct destination base;
    struct webhdfs *web;
    char *for_folders, *for_files; /* parameters */
};

typedef void step(void *upload, const struct webhdfs_reply *reply);

static struct hdfs *hdfs_of(const struct upload *upload)
{
    return (struct hdfs *)upload->destination;
}

static char *final_path(const struct sealed *file)
{
    return g_strconcat(file->base, file->partition, file->name, NULL);
}

static char *hidden_path(const struct sealed *file, uint64_t attempt)
{
    return g_strdup_printf("%s%s.%s.%" PRIu64 ".tmp", file->base, file->partition, file->name,
                           attempt);
}

/* Takes `path`. */
static void ask(struct upload *upload, const char *method, const char *op, char *path,
                const char *parameters, step *next)
{
    struct webhdfs_call call = {
        .method = method,
        .op = op,
        .path = path,
        .parameters = parameters,
        .file = upload->fd,
        .file_bytes = strcmp(op, "CREATE") == 0 ? upload->bytes : 0,
        .done = next,
        .context = upload,
    };
    webhdfs_start(hdfs_of(upload)->web, &call);
    g_free(path);
}

static void delete_hidden(struct upload *upload, uint64_t attempt, step *next)
{
    ask(upload, "DELETE", "DELETE", hidden_path(&upload->file, attempt), NULL, next);
}

static void look_at_hidden(struct upload *upload, step *next)
{
    ask(upload, "GET", "GETFILESTATUS", hidden_path(&upload->file, upload->file.attempt), NULL,
        next);
}

static void give_up(struct upload *upload, const char *why, bool bad_folder)
{
    const struct sealed *file = &upload->file;
    upload_failed(upload,
                  g_strdup_printf("cannot write to %s%s: %s", file->base, file->partition, why),
                  bad_folder);
}

/* Ends the try if the reply is an error. */
static bool succeeded(struct upload *upload, const struct webhdfs_reply *reply)
{
    static const char *const about_the_folder[] = {
        "AccessControlException", "FileAlreadyExistsException",    "ParentNotDirectoryException",
        "InvalidPathException",   "PathComponentTooLongException", NULL,
    };
    if (reply->error != NULL)
        give_up(upload, reply->error, g_strv_contains(about_the_folder, reply->exception));
    return reply->error == NULL;
}

static bool is_whole(const struct upload *upload, const struct webhdfs_reply *reply)
{
    const struct value *status = value_get(reply->json, "FileStatus");
    return (uint64_t)option_integer(status, "length") == upload->bytes;
}

static bool reach(struct upload *upload, enum sealed_stage stage)
{
    upload->file.stage = stage;
    return upload_save(upload);
}

static void on_spare_deleted(void *upload, const struct webhdfs_reply *reply)
{
    if (succeeded(upload, reply))
        upload_published(upload);
}

/* The name is this agent's alone, so a file that has it is an earlier copy of this one. */
static void on_final_seen(void *context, const struct webhdfs_reply *reply)
{
    struct upload *upload = context;
    if (webhdfs_not_found(reply))
        give_up(upload, "the server refused to rename a file there", false);
    else if (succeeded(upload, reply) && reach(upload, SEALED_UPLOADED))
        delete_hidden(upload, upload->file.attempt, on_spare_deleted);
}

/* A NameNode answers with nothing or an error. HttpFS knows no renameoptions, and says true or
 * false. */
static void on_renamed(void *context, const struct webhdfs_reply *reply)
{
    struct upload *upload = context;
    bool said_false = reply->json != NULL && !option_integer(reply->json, "boolean");
    bool refused = said_false || reply->declined || reply->exception[0] != '\0';
    if (refused && !reach(upload, SEALED_UNRENAMED))
        return;
    if (said_false || webhdfs_not_found(reply) ||
        strcmp(reply->exception, "FileAlreadyExistsException") == 0)
        ask(upload, "GET", "GETFILESTATUS", final_path(&upload->file), NULL, on_final_seen);
    else if (succeeded(upload, reply))
        upload_published(upload);
}

static void rename_hidden(struct upload *upload)
{
    struct sealed *file = &upload->file;
    g_free(file->servers);
    file->servers = g_strjoinv("\n", (char **)webhdfs_urls(hdfs_of(upload)->web));
    if (!reach(upload, SEALED_UPLOADED))
        return;
    g_autofree char *path = final_path(file), *escaped = g_uri_escape_string(path, "/", false);
    g_autofree char *parameters = g_strconcat("renameoptions=NONE&destination=", escaped, NULL);
    ask(upload, "PUT", "RENAME", hidden_path(file, file->attempt), parameters, on_renamed);
}

/* Hadoop 2 reports success even when it could not close the file. */
static void on_measured(void *context, const struct webhdfs_reply *reply)
{
    struct upload *upload = context;
    if (webhdfs_not_found(reply) || (reply->error == NULL && !is_whole(upload, reply)))
        give_up(upload, "the server accepted a file, but does not have all of it", false);
    else if (succeeded(upload, reply))
        rename_hidden(upload);
}

static void on_written(void *upload, const struct webhdfs_reply *reply)
{
    if (succeeded(upload, reply))
        look_at_hidden(upload, on_measured);
}

static void write_hidden(struct upload *upload)
{
    struct sealed *file = &upload->file;
    file->attempt++;
    if (upload_save(upload))
        ask(upload, "PUT", "CREATE", hidden_path(file, file->attempt), hdfs_of(upload)->for_files,
            on_written);
}

static void on_last_deleted(void *context, const struct webhdfs_reply *reply)
{
    struct upload *upload = context;
    if (!succeeded(upload, reply))
        return;
    /* `servers` is set once a write has been seen whole. */
    if (!option_integer(reply->json, "boolean") && upload->file.doubtful == 0 &&
        upload->file.servers[0] == '\0')
        upload->file.doubtful = upload->file.attempt;
    upload->file.servers[0] = '\0';
    write_hidden(upload);
}

static void on_folder_made(void *context, const struct webhdfs_reply *reply)
{
    struct upload *upload = context;
    if (!succeeded(upload, reply))
        return;
    if (upload->file.attempt > 0)
        delete_hidden(upload, upload->file.attempt, on_last_deleted);
    else
        write_hidden(upload);
}

/* CREATE would make the folder too, but any NameNode redirects that unchecked. This finds the
 * active one, and shows safe mode or a lack of permission, before any data is sent. */
static void make_folder(struct upload *upload)
{
    const struct sealed *file = &upload->file;
    char *folder = g_strconcat(file->base, file->partition, NULL);
    size_t len = strlen(folder);
    folder[len > 1 ? len - 1 : len] = '\0';
    ask(upload, "PUT", "MKDIRS", folder, hdfs_of(upload)->for_folders, on_folder_made);
}

static bool is_same_cluster(const struct upload *upload)
{
    g_auto(GStrv) servers = g_strsplit(upload->file.servers, "\n", 0);
    for (char **server = servers; *server != NULL; server++)
        if (g_strv_contains(webhdfs_urls(hdfs_of(upload)->web), *server))
            return true;
    return false;
}

/* If the last rename had no answer, a hidden copy that is gone has been renamed, even if a consumer
 * has moved the file since. */
static void on_resumed(void *context, const struct webhdfs_reply *reply)
{
    struct upload *upload = context;
    if (webhdfs_not_found(reply) && upload->file.stage == SEALED_UPLOADED &&
        is_same_cluster(upload)) {
        upload_published(upload);
    } else if (!webhdfs_not_found(reply) && !succeeded(upload, reply)) {
        return;
    } else if (is_whole(upload, reply)) {
        rename_hidden(upload);
    } else if (reach(upload, SEALED_WAITING)) {
        make_folder(upload);
    }
}

static void start(struct upload *upload)
{
    if (upload->file.stage != SEALED_WAITING)
        look_at_hidden(upload, on_resumed);
    else
        make_folder(upload);
}

static void sweep(struct upload *upload);

static void on_swept(void *context, const struct webhdfs_reply *reply)
{
    struct upload *upload = context;
    if (!succeeded(upload, reply))
        return;
    if (++upload->file.doubtful < upload->file.attempt) {
        sweep(upload);
        return;
    }
    upload->file.doubtful = 0;
    upload_published(upload);
}

static void delete_doubtful(struct upload *upload, step *next)
{
    struct sealed *file = &upload->file;
    if (file->attempt - file->doubtful > MOST_SWEPT)
        file->doubtful = file->attempt - MOST_SWEPT;
    delete_hidden(upload, file->doubtful, next);
}

static void sweep(struct upload *upload)
{
    delete_doubtful(upload, on_swept);
}

static void on_vacated(void *context, const struct webhdfs_reply *reply)
{
    struct upload *upload = context;
    struct sealed *file = &upload->file;
    if (reply->error != NULL) {
        log_warning("hidden copies may remain as %s%s.%s.*.tmp, and can be deleted: %s", file->base,
                    file->partition, file->name, reply->error);
    } else if (++file->doubtful <= file->attempt) {
        delete_doubtful(upload, on_vacated);
        return;
    }
    upload_move(upload);
}

static void vacate(struct upload *upload)
{
    if (upload->file.doubtful == 0)
        upload->file.doubtful = upload->file.attempt;
    delete_doubtful(upload, on_vacated);
}

static struct destination *create(const struct value *options, char **error)
{
    struct webhdfs *web = webhdfs_new(options, error);
    if (web == NULL)
        return NULL;
    GString *for_files = g_string_new("overwrite=true&permission=");
    g_string_append(for_files, option_text(options, "file_mode"));
    if (option_integer(options, "replication") > 0)
        g_string_append_printf(for_files, "&replication=%" PRId64,
                               option_integer(options, "replication"));
    struct hdfs *hdfs = g_new(struct hdfs, 1);
    *hdfs = (struct hdfs){
        .base.client = webhdfs_client(web),
        .web = web,
        .for_folders = g_strconcat("permission=", option_text(options, "folder_mode"), NULL),
        .for_files = g_string_free(for_files, false),
    };
    return &hdfs->base;
}

static void release(struct destination *destination)
{
    struct hdfs *hdfs = (struct hdfs *)destination;
    webhdfs_free(hdfs->web);
    g_free(hdfs->for_folders);
    g_free(hdfs->for_files);
    g_free(hdfs);
}

struct sink *hdfs_sink_new(const struct value *options, char **error)
{
    static const struct destination_ops ops = {
        create, start, sweep, vacate, release, LONGEST_PATH
    };
    return remote_sink_new(&ops, options, error);
}
