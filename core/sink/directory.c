/* Fills hidden files in a folder, and publishes each under its final name when it rolls. */
#include "base/clock.h"
#include "base/error.h"
#include "event/options.h"
#include "sink/sorted.h"
#include "sink/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

/* Names sort by the time of opening. The agent keeps machines apart, the counter keeps the order
 * within a millisecond, and the serial makes a name unique even if the clock steps back. */
static char *make_name(const struct writer *writer, uint64_t serial)
{
    static atomic_uint counter;
    int64_t now_ms = clock_wall_ns() / NS_PER_MS;
    char stamp[32];
    struct tm parts;
    strftime(stamp, sizeof stamp, "%Y%m%dT%H%M%S", gmtime_r(&(time_t){ now_ms / 1000 }, &parts));
    return g_strdup_printf("%s-%s%03d-%08" PRIx32 "-%06u-%06" PRIx64 "%s", writer->prefix, stamp,
                           (int)(now_ms % 1000),
                           (uint32_t)hash_pair(store_agent(writer->setting.store), 0),
                           ++counter % 1000000, serial >> 40, writer_extension(writer));
}

static bool open_hidden(struct writer *writer, const char *directory, struct output *output,
                        char **error)
{
    g_autofree char *name = make_name(writer, output->row.serial);
    output->row.final_path = g_build_filename(directory, name, NULL);
    /* Hadoop and Spark skip a leading dot, and the suffix keeps it out of `*.avro`. */
    output->row.path = g_strdup_printf("%s/.%s%s", directory, name, writer->hidden_suffix);
    if (!fs_make_directories(directory, 0777) || access(directory, W_OK | X_OK) != 0)
        return fail_errno(error, "cannot write in %s", directory);
    if (!output_register(output, &writer->setting, error))
        return false;
    output->fd = open(output->row.path, O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (output->fd >= 0)
        return true;

    int cause = errno;
    AUTO_LEDGER ledger = { 0 };
    output_row_delete(&output->row, writer->setting.owner, &ledger);
    store_commit(writer->setting.store, &ledger, error);
    errno = cause;
    return fail_errno(error, "cannot create a file in %s", directory);
}

/* What is written to a file that someone has deleted would never be published. */
static bool still_there(G_GNUC_UNUSED struct writer *writer, G_GNUC_UNUSED const char *directory,
                        struct output *output)
{
    struct file_facts facts;
    return fs_facts_of(output->fd, &facts) && facts.links > 0;
}

struct sink *directory_sink_new(const struct value *options, char **error)
{
    struct writer *writer = writer_new(options, error);
    if (writer == NULL)
        return NULL;
    const struct value *roll = value_get(options, "roll");
    writer->open_output = open_hidden;
    writer->still_usable = still_there;
    writer->prefix = g_strdup(option_text(options, "prefix"));
    writer->roll = (struct roll){
        .bytes = (uint64_t)option_integer(roll, "size"),
        .events = (uint64_t)option_integer(roll, "events"),
        .age_ms = option_integer(roll, "age"),
        .idle_ms = option_integer(roll, "idle"),
    };
    writer->hidden_suffix = ".open";
    if (option_list(options, "sort").len > 0) {
        writer->base.format =
            spool_format_new(writer->base.format, writer_extension(writer), options);
        writer->hidden_suffix = SPOOL_SUFFIX;
    }
    return &writer->base;
}
