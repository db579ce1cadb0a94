#include "channel/backlog.h"

#include "base/error.h"
#include "base/fs.h"
#include "base/log.h"
#include "event/codec.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

/* Small, so that draining frees space early when the disk is full. */
enum { SEGMENT_BYTES = 8 << 20 };

static const char magic[4] = { 'R', 'n', 'l', 1 };

/* Little-endian on disk, and followed by a packed batch. */
struct record_head {
    char magic[4];
    uint32_t len;
    uint64_t events_before;
    uint64_t checksum;
};

static uint64_t checksum(uint64_t events_before, struct span payload)
{
    return hash_pair(events_before, hash_bytes(payload));
}

static uint64_t start_of(const struct backlog *backlog, guint segment)
{
    return g_array_index(backlog->starts, uint64_t, segment);
}

/* Bytes past this offset in a segment's file are leftovers of a write that was never committed. */
static uint64_t limit_of(const struct backlog *backlog, guint segment)
{
    return segment + 1 < backlog->starts->len ? start_of(backlog, segment + 1)
                                              : backlog->end.offset;
}

static char *path_of(const struct backlog *backlog, uint64_t offset, const char *suffix)
{
    return g_strdup_printf("%s/%016" PRIx64 "%s", backlog->directory, offset, suffix);
}

static void delete_segment(struct backlog *backlog, guint segment)
{
    g_autofree char *path = path_of(backlog, start_of(backlog, segment), ".segment");
    unlink(path);
    g_array_remove_index(backlog->starts, segment);
}

static int compare_offsets(const void *a, const void *b)
{
    return *(const uint64_t *)a < *(const uint64_t *)b ? -1 : 1;
}

/* The batch whose record starts `bytes`, or NULL. */
static struct batch *read_record(struct span bytes, struct position *position)
{
    struct record_head head;
    if (bytes.len < sizeof head)
        return NULL;
    memcpy(&head, bytes.ptr, sizeof head);
    struct span payload = { bytes.ptr + sizeof head, GUINT32_FROM_LE(head.len) };
    uint64_t before = GUINT64_FROM_LE(head.events_before);
    if (memcmp(head.magic, magic, sizeof magic) != 0 || payload.len > bytes.len - sizeof head ||
        before < position->events || GUINT64_FROM_LE(head.checksum) != checksum(before, payload))
        return NULL;
    struct batch *batch = unpack_batch(payload);
    if (batch != NULL)
        *position = (struct position){ position->offset + sizeof head + payload.len,
                                       before + batch->count };
    return batch;
}

/* Moves `end` past the last whole batch of the last segment. */
static void salvage_end(struct backlog *backlog)
{
    uint64_t start = start_of(backlog, backlog->starts->len - 1);
    g_autofree char *path = path_of(backlog, start, ".segment"), *contents = NULL;
    size_t len = 0;
    g_file_get_contents(path, &contents, &len, NULL);
    struct position at = { MAX(start, backlog->end.offset), backlog->end.events };
    while (at.offset - start < len) {
        size_t skip = at.offset - start;
        AUTO_BATCH *batch = read_record((struct span){ contents + skip, len - skip }, &at);
        if (batch == NULL)
            break;
    }
    backlog->end = at;
}

bool backlog_open(struct backlog *backlog, const char *directory, struct position read,
                  struct position end, enum backlog_mode mode, char **error)
{
    *backlog = (struct backlog){
        .mode = mode,
        .read = read,
        .end = end,
        .directory = g_strdup(directory),
        .starts = g_array_new(false, false, sizeof(uint64_t)),
        .unsynced = g_ptr_array_new_with_free_func(g_free),
        .write_fd = -1,
    };
    g_autoptr(GError) failure = NULL;
    g_autoptr(GDir) listing = g_dir_open(directory, 0, &failure);
    if (listing == NULL)
        return failure->code == G_FILE_ERROR_NOENT || fail(error, "%s", failure->message);
    for (const char *name; (name = g_dir_read_name(listing)) != NULL;) {
        char *suffix;
        uint64_t start = g_ascii_strtoull(name, &suffix, 16);
        if (strcmp(suffix, ".segment") == 0)
            g_array_append_val(backlog->starts, start);
    }
    g_array_sort(backlog->starts, compare_offsets);

    if (mode == BACKLOG_VISIT)
        return true;
    if (mode == BACKLOG_SALVAGE && backlog->starts->len > 0)
        salvage_end(backlog);
    for (guint i = backlog->starts->len; i > 0 && start_of(backlog, i - 1) >= backlog->end.offset;)
        delete_segment(backlog, --i);
    backlog_release(backlog, read.offset);
    return true;
}

void backlog_close(struct backlog *backlog)
{
    fs_close(&backlog->write_fd);
    g_array_unref(backlog->starts);
    g_ptr_array_unref(backlog->unsynced);
    g_free(backlog->directory);
}

static void note_unsynced(struct backlog *backlog, const char *path)
{
    if (!g_ptr_array_find_with_equal_func(backlog->unsynced, path, g_str_equal, NULL))
        g_ptr_array_add(backlog->unsynced, g_strdup(path));
}

bool backlog_append(struct backlog *backlog, const struct batch *batch, char **error)
{
    struct record_head head = { .events_before = GUINT64_TO_LE(backlog->end.events) };
    AUTO_BUFFER record = { 0 };
    buffer_reserve(&record, batch_bytes(batch) / 2 + sizeof head);
    record.len = sizeof head;
    pack_batch(&record, batch);
    struct span payload = { record.data + sizeof head, record.len - sizeof head };
    memcpy(head.magic, magic, sizeof magic);
    head.len = GUINT32_TO_LE((uint32_t)payload.len);
    head.checksum = GUINT64_TO_LE(checksum(backlog->end.events, payload));
    memcpy(record.data, &head, sizeof head);

    uint64_t end = backlog->end.offset;
    uint64_t start = backlog->write_fd < 0 ? end : start_of(backlog, backlog->starts->len - 1);
    if (end - start >= SEGMENT_BYTES) {
        fs_close(&backlog->write_fd);
        start = end;
    }
    g_autofree char *path = path_of(backlog, start, ".segment");
    if (backlog->write_fd < 0) {
        if (!fs_make_directories(backlog->directory, 0700) ||
            (backlog->write_fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)) < 0)
            return fail_errno(error, "cannot create %s", path);
        g_array_append_val(backlog->starts, start);
        note_unsynced(backlog, backlog->directory);
    }
    if (lseek(backlog->write_fd, (off_t)(end - start), SEEK_SET) < 0 ||
        !fs_write(backlog->write_fd, buffer_span(&record)))
        return fail_errno(error, "cannot write %s", path);
    note_unsynced(backlog, path);
    backlog->end = (struct position){ end + record.len, backlog->end.events + batch->count };
    return true;
}

/* Appends up to `len` bytes from the read position. A missing file reads as an empty one. */
static bool read_bytes(const struct backlog *backlog, guint segment, size_t len, struct buffer *out,
                       char **error)
{
    uint64_t start = start_of(backlog, segment);
    g_autofree char *path = path_of(backlog, start, ".segment");
    AUTO_FD fd = open(path, O_RDONLY | O_CLOEXEC);
    struct file_facts facts;
    if (fd < 0 || !fs_facts_of(fd, &facts))
        return errno == ENOENT || fail_errno(error, "cannot open %s", path);
    len = MIN(MIN(len, facts.size), limit_of(backlog, segment) - backlog->read.offset);
    ssize_t got = fs_read_at(fd, buffer_reserve(out, len), len, backlog->read.offset - start);
    out->len = got < 0 ? 0 : (size_t)got;
    return got >= 0 || fail_errno(error, "cannot read %s", path);
}

/* `rest` is what can be read between the read position and `limit`. */
static void skip_damage(struct backlog *backlog, struct span rest, uint64_t limit)
{
    struct span bad = rest;
    for (const char *at = rest.ptr; (at = memmem(at, (size_t)(span_end(rest) - at), magic, 4));) {
        struct position next = backlog->read;
        AUTO_BATCH *batch = read_record(span_between(at, span_end(rest)), &next);
        if (batch != NULL) {
            bad = span_between(rest.ptr, at);
            limit = backlog->read.offset + bad.len;
            break;
        }
        at++;
    }
    g_autofree char *aside = path_of(backlog, backlog->read.offset, ".damaged");
    bool kept = bad.len > 0 && backlog->mode != BACKLOG_VISIT &&
                g_file_set_contents_full(aside, bad.ptr, (gssize)bad.len, G_FILE_SET_CONTENTS_NONE,
                                         0600, NULL);
    log_error("%" PRIu64 " bytes of the backlog in %s are damaged or missing%s%s",
              limit - backlog->read.offset, backlog->directory,
              kept ? "; what is left of them is in " : "", kept ? aside : "");
    backlog->read.offset = limit;
    if (limit == backlog->end.offset)
        backlog->read = backlog->end;
}

bool backlog_read(struct backlog *backlog, struct batch **batch, char **error)
{
    *batch = NULL;
    guint segment = 0, count = backlog->starts->len;
    while (segment < count && limit_of(backlog, segment) <= backlog->read.offset)
        segment++;
    if (segment == count || start_of(backlog, segment) > backlog->read.offset) {
        skip_damage(backlog, SPAN(""),
                    segment == count ? backlog->end.offset : start_of(backlog, segment));
        return true;
    }

    struct record_head head = { 0 };
    AUTO_BUFFER bytes = { 0 };
    if (!read_bytes(backlog, segment, sizeof head, &bytes, error))
        return false;
    memcpy(&head, buffer_span(&bytes).ptr, bytes.len);
    bytes.len = 0;
    if (!read_bytes(backlog, segment, sizeof head + GUINT32_FROM_LE(head.len), &bytes, error))
        return false;
    if ((*batch = read_record(buffer_span(&bytes), &backlog->read)) != NULL)
        return true;

    bytes.len = 0;
    if (!read_bytes(backlog, segment, SIZE_MAX, &bytes, error))
        return false;
    skip_damage(backlog, buffer_span(&bytes), limit_of(backlog, segment));
    return true;
}

GPtrArray *backlog_take_unsynced(struct backlog *backlog)
{
    GPtrArray *paths = backlog->unsynced;
    backlog->unsynced = g_ptr_array_new_with_free_func(g_free);
    return paths;
}

void backlog_release(struct backlog *backlog, uint64_t offset)
{
    while (backlog->starts->len > 0 && limit_of(backlog, 0) <= offset)
        delete_segment(backlog, 0);
    if (backlog->starts->len == 0)
        fs_close(&backlog->write_fd);
}
