/* Appends to files under their own names. */
#include "base/error.h"
#include "base/log.h"
#include "event/options.h"
#include "sink/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

enum { CLOSE_WHEN_IDLE_MS = 30000, MOST_SIBLINGS = 10000 };

/* Whether the file so far is of the kind that the output would add to it. */
static bool starts_alike(const struct output *output, const struct format *format)
{
    const struct span magics[] = {
        [COMPRESSION_NONE] = SPAN("Obj\1"),
        [COMPRESSION_GZIP] = SPAN("\x1f\x8b"),
        [COMPRESSION_DEFLATE] = SPAN("\x1f\x8b"),
        [COMPRESSION_ZSTD] = SPAN("\x28\xb5\x2f\xfd"),
    };
    struct span expected =
        output->header ? bytes_span(output->header) : magics[format->compression];
    size_t room = MAX(expected.len, 4);
    g_autofree char *bytes = g_malloc(room);
    ssize_t len = fs_read_at(output->fd, bytes, room, 0);
    struct span start = { bytes, len < 0 ? 0 : (size_t)len };
    if (!output->row.lines)
        return span_starts_with(start, expected);
    for (size_t i = 0; i < G_N_ELEMENTS(magics); i++)
        if (span_starts_with(start, magics[i]))
            return false;
    return true;
}

/* For "logs/app.avro" and 2, "logs/app.2.avro". */
static char *sibling_path(const char *path, unsigned number)
{
    const char *name = strrchr(path, '/') + 1;
    const char *dot = strchrnul(name + (*name != '\0'), '.');
    return number == 0 ? g_strdup(path)
                       : g_strdup_printf("%.*s.%u%s", (int)(dot - path), path, number, dot);
}

/* Pipes, terminals and the like can block for as long as their reader does. The memory devices,
 * such as /dev/null, cannot. */
static bool can_block(const char *path)
{
    enum { MEMORY_DEVICES = 1 };
    struct stat facts;
    return stat(path, &facts) == 0 &&
           (S_ISFIFO(facts.st_mode) ||
            (S_ISCHR(facts.st_mode) && major(facts.st_rdev) != MEMORY_DEVICES));
}

static bool open_path(struct output *output, struct file_facts *facts, char **error)
{
    const char *path = output->row.path;
    g_autofree char *directory = g_path_get_dirname(path);
    output->device = fs_facts(path, facts) && !S_ISREG(facts->mode);
    if (output->device && can_block(path)) {
        errno = EINVAL;
        return fail(error,
                    "%s is a pipe or terminal; to write to one, name it without escapes, "
                    "and make it before the pipeline starts",
                    path);
    }
    int mode = output->device ? O_WRONLY : O_RDWR | O_CREAT;
    if (!fs_make_directories(directory, 0777) ||
        (output->fd = open(path, mode | O_APPEND | O_CLOEXEC, 0666)) < 0 ||
        !fs_facts_of(output->fd, facts))
        return fail_errno(error, "cannot open %s", path);
    return true;
}

static bool open_named(struct writer *writer, const char *path, struct output *output, char **error)
{
    struct output_row *row = &output->row;
    struct file_facts facts;
    for (unsigned number = 0;; number++) {
        row->path = sibling_path(path, number);
        if (!open_path(output, &facts, error))
            return false;
        if (output->device)
            return true;
        if (facts.size == 0 || starts_alike(output, writer->base.format))
            break;
        if (number == MOST_SIBLINGS)
            return fail(error, "%s and its numbered siblings all hold other formats", path);
        fs_close(&output->fd);
        g_clear_pointer(&row->path, g_free);
    }
    if (strcmp(row->path, path) != 0)
        log_warning("%s holds another format or schema, so events go to %s", path, row->path);

    row->id = facts.id;
    row->length = facts.size;
    row->shared =
        writer->shared || (flock(output->fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK);
    if (!output_register(output, &writer->setting, error))
        return false;

    char last = '\n';
    if (row->lines && !row->shared && row->length > 0)
        fs_read_at(output->fd, &last, 1, row->length - 1);
    return last == '\n' || output_write(output, SPAN("\n"), error);
}

/* Rotation may have moved or emptied the file, and someone else may be appending to it. */
static bool still_ours(struct writer *writer, G_GNUC_UNUSED const char *path, struct output *output)
{
    struct output_row *row = &output->row;
    struct file_facts facts;
    if (!fs_facts(row->path, &facts))
        return false;
    if (output->device)
        return !S_ISREG(facts.mode);
    if (!file_id_equal(facts.id, row->id) || facts.size < row->length)
        return false;
    if (facts.size > row->length && !row->shared && !output->torn) {
        g_autofree char *error = NULL;
        row->shared = output->unsaved = true; /* an older cut may yet commit the old row */
        if (!output_register(output, &writer->setting, &error))
            log_warning("%s", error);
    }
    row->length = facts.size;
    return true;
}

struct sink *file_sink_new(const struct value *options, char **error)
{
    struct writer *writer = writer_new(options, error);
    if (writer == NULL)
        return NULL;
    g_autofree char *path = writer->base.ops->sample_path(&writer->base);
    if (template_is_constant(writer->pattern) && can_block(path)) {
        sink_free(&writer->base);
        return stream_sink_new(path, options, error);
    }
    writer->shared = option_integer(options, "shared");
    writer->open_output = open_named;
    writer->still_usable = still_ours;
    writer->roll.idle_ms = CLOSE_WHEN_IDLE_MS;
    return &writer->base;
}
