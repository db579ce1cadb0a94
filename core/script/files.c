#include "script/files.h"

#include "base/error.h"
#include "base/fs.h"
#include "base/hash.h"
#include "base/thread.h"

#include <fcntl.h>
#include <sys/stat.h>

enum { LARGEST_FILE = 64 << 20 };

struct files {
    pthread_mutex_t lock;
    GHashTable *contents; /* GBytes by path; NULL for a file that could not be read */
};

struct files *files_new(void)
{
    struct files *files = g_atomic_rc_box_new0(struct files);
    pthread_mutex_init(&files->lock, NULL);
    files->contents =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_bytes_unref);
    return files;
}

struct files *files_ref(struct files *files)
{
    return g_atomic_rc_box_acquire(files);
}

static void clear_files(void *files)
{
    g_hash_table_unref(((struct files *)files)->contents);
}

void files_unref(struct files *files)
{
    if (files != NULL)
        g_atomic_rc_box_release_full(files, clear_files);
}

static GBytes *read_whole(const char *path, char **error)
{
    AUTO_FD fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct file_facts facts;
    if (fd < 0 || !fs_facts_of(fd, &facts)) {
        error_set_errno(error, "cannot read %s", path);
        return NULL;
    }
    if (!S_ISREG(facts.mode) || facts.size > LARGEST_FILE) {
        error_set(error, "cannot read %s: it is %s", path,
                  S_ISREG(facts.mode) ? "larger than 64 MiB" : "not a regular file");
        return NULL;
    }
    g_autofree char *contents = g_malloc(facts.size + 1);
    ssize_t len = fs_read_at(fd, contents, facts.size, 0);
    if (len >= 0)
        return g_bytes_new_take(g_steal_pointer(&contents), (size_t)len);
    error_set_errno(error, "cannot read %s", path);
    return NULL;
}

static GBytes *remembered(struct files *files, const char *path)
{
    HOLD(&files->lock);
    return g_hash_table_lookup(files->contents, path);
}

bool files_read(struct files *files, const char *path, struct span *contents, char **error)
{
    GBytes *bytes = remembered(files, path);
    if (bytes == NULL) {
        bytes = read_whole(path, error);
        HOLD(&files->lock);
        g_hash_table_insert(files->contents, g_strdup(path), bytes);
    }
    if (bytes != NULL)
        *contents = bytes_span(bytes);
    return bytes != NULL;
}

/* A copy, so that no lock is held while the files are looked at. */
static GPtrArray *all_paths(struct files *files)
{
    HOLD(&files->lock);
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    GHashTableIter each;
    g_hash_table_iter_init(&each, files->contents);
    for (void *path; g_hash_table_iter_next(&each, &path, NULL);)
        g_ptr_array_add(paths, g_strdup(path));
    return paths;
}

uint64_t files_signature(struct files *files)
{
    g_autoptr(GPtrArray) paths = all_paths(files);
    uint64_t signature = 0;
    for (guint i = 0; i < paths->len; i++) {
        struct stat now = { 0 };
        stat(paths->pdata[i], &now);
        const uint64_t facts[] = { now.st_dev, now.st_ino, (uint64_t)now.st_size,
                                   (uint64_t)now.st_ctim.tv_sec, (uint64_t)now.st_ctim.tv_nsec };
        signature += hash_bytes((struct span){ (const char *)facts, sizeof facts });
    }
    return signature;
}

bool files_changed(struct files *files)
{
    g_autoptr(GPtrArray) paths = all_paths(files);
    for (guint i = 0; i < paths->len; i++) {
        g_autofree char *error = NULL;
        g_autoptr(GBytes) now = read_whole(paths->pdata[i], &error);
        GBytes *before = remembered(files, paths->pdata[i]);
        if (now && before ? !g_bytes_equal(now, before) : now != before)
            return true;
    }
    return false;
}

uint64_t files_version(struct files *files)
{
    g_autoptr(GPtrArray) paths = all_paths(files);
    uint64_t version = 0;
    for (guint i = 0; i < paths->len; i++) {
        GBytes *bytes = remembered(files, paths->pdata[i]);
        version += bytes ? hash_bytes(bytes_span(bytes)) : 0;
    }
    return version;
}

void files_pack(struct files *files, struct buffer *out)
{
    g_autoptr(GPtrArray) paths = all_paths(files);
    for (guint i = 0; i < paths->len; i++) {
        GBytes *bytes = remembered(files, paths->pdata[i]);
        if (bytes != NULL) {
            pack_bytes(out, span_of(paths->pdata[i]));
            pack_bytes(out, bytes_span(bytes));
        }
    }
}

struct files *files_unpack(struct unpacker *in)
{
    struct files *files = files_new();
    while (in->rest.len > 0 && !in->broken) {
        char *path = unpack_text(in);
        struct span contents = unpack_bytes(in);
        g_hash_table_insert(files->contents, path, g_bytes_new(contents.ptr, contents.len));
    }
    return files;
}
