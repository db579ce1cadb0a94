#include "step/history.h"

#include "base/thread.h"
#include "text/time.h"

/* A stream needs a mark for each later batch that may overtake one that is waiting. */
enum { STREAMS = 256, MARKS = 64 };

struct stream {
    uint64_t generation;
    uint64_t last_use;
    uint32_t count;
    struct mark {
        uint64_t offset;
        int64_t time_ns;
    } marks[MARKS];
};

struct time_history {
    pthread_mutex_t lock;
    uint64_t uses;
    uint32_t count;
    struct stream *streams[STREAMS];
};

struct time_history *time_history_new(void)
{
    struct time_history *history = g_new0(struct time_history, 1);
    pthread_mutex_init(&history->lock, NULL);
    return history;
}

void time_history_free(struct time_history *history)
{
    if (history == NULL)
        return;
    for (uint32_t i = 0; i < history->count; i++)
        g_free(history->streams[i]);
    pthread_mutex_destroy(&history->lock);
    g_free(history);
}

/* When the table is full, a new stream takes the place of the one that has been quiet longest. */
static struct stream *stream_of(struct time_history *history, uint64_t generation)
{
    struct stream *stream = NULL;
    for (uint32_t i = 0; i < history->count; i++) {
        if (history->streams[i]->generation == generation)
            return history->streams[i];
        if (stream == NULL || history->streams[i]->last_use < stream->last_use)
            stream = history->streams[i];
    }
    if (stream == NULL || history->count < STREAMS)
        stream = history->streams[history->count++] = g_new0(struct stream, 1);
    stream->generation = generation;
    stream->count = 0;
    return stream;
}

void time_history_note(struct time_history *history, uint64_t generation, uint64_t offset,
                       int64_t time_ns)
{
    HOLD(&history->lock);
    struct stream *stream = stream_of(history, generation);
    stream->last_use = ++history->uses;
    struct mark *mark = stream->marks;
    if (stream->count < MARKS)
        mark += stream->count++;
    else
        for (uint32_t i = 1; i < MARKS; i++)
            mark = stream->marks[i].offset < mark->offset ? &stream->marks[i] : mark;
    *mark = (struct mark){ offset, time_ns };
}

int64_t time_history_before(struct time_history *history, uint64_t generation, uint64_t offset)
{
    HOLD(&history->lock);
    const struct stream *stream = stream_of(history, generation);
    const struct mark *best = NULL;
    for (const struct mark *mark = stream->marks; mark < stream->marks + stream->count; mark++)
        if (mark->offset < offset && (best == NULL || mark->offset >= best->offset))
            best = mark;
    return best ? best->time_ns : TIME_NONE;
}
