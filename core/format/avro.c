/* The Avro format: keeps the current edition of the schema, and replaces it when an inferred one
 * has to grow. */
#include "format/avro.h"

#include "base/error.h"
#include "base/thread.h"
#include "event/options.h"

#include <avro.h>

/* Reference-counted, and never changed once an encoder has it. */
struct edition {
    struct plan plan;
    GBytes *header; /* made on first use, because the salt arrives after the format is made */
    uint32_t number;
};

struct avro_format {
    struct format format;
    const struct container_codec *codec;
    struct arena arena;
    struct extras extras;
    pthread_mutex_t mutex;
    struct edition *current;     /* under the mutex */
    struct inference *inference; /* its contents are under the mutex; NULL with a user's schema */
};

static void edition_clear(void *memory)
{
    struct edition *edition = memory;
    arena_free(&edition->plan.arena);
    g_clear_pointer(&edition->header, g_bytes_unref);
}

static void edition_unref(struct edition *edition)
{
    g_atomic_rc_box_release_full(edition, edition_clear);
}

/* With `grow`, an edition that has room for the records. */
static struct edition *edition_take(struct avro_format *avro, const struct batch *batch,
                                    const struct records *records, bool grow)
{
    HOLD(&avro->mutex);
    if (grow && inference_grow(avro->inference, &avro->extras, batch, records)) {
        struct edition *next = g_atomic_rc_box_new0(struct edition);
        inference_compile(avro->inference, &next->plan);
        next->number = avro->current->number + 1;
        edition_unref(avro->current);
        avro->current = next;
    }
    struct edition *edition = avro->current;
    if (edition->header == NULL)
        edition->header = container_header(avro->codec, edition->plan.schema, avro->format.salt);
    return g_atomic_rc_box_acquire(edition);
}

static void encode(struct format *format, const struct batch *batch, struct records *records)
{
    struct avro_format *avro = (struct avro_format *)format;
    struct edition *edition = edition_take(avro, batch, records, false);
    if (!plan_encode(&edition->plan, &avro->extras, batch, records, avro->inference != NULL)) {
        edition_unref(edition);
        edition = edition_take(avro, batch, records, true);
        plan_encode(&edition->plan, &avro->extras, batch, records, false);
    }
    records->header = g_bytes_ref(edition->header);
    records->edition = edition->number;
    edition_unref(edition);
}

static void frame(const struct format *format, GBytes *header, struct span records, uint32_t count,
                  struct buffer *out)
{
    container_add_block(((const struct avro_format *)format)->codec, header, records, count, out);
}

static void destroy(struct format *format)
{
    struct avro_format *avro = (struct avro_format *)format;
    edition_unref(avro->current);
    g_clear_pointer(&avro->inference, inference_free);
    pthread_mutex_destroy(&avro->mutex);
    arena_free(&avro->arena);
    g_free(avro);
}

/* The plan comes from our own reading of the JSON, because avro-c drops defaults and logical
 * types. This is a second opinion, from a library that readers of the files use. */
static bool check_with_library(struct span text, char **error)
{
    avro_schema_t schema;
    if (avro_schema_from_json_length(text.ptr, text.len, &schema) != 0)
        return fail(error, "the schema is not valid Avro: %s", avro_strerror());
    avro_schema_decref(schema);
    return true;
}

struct format *avro_format_new(const struct value *options, char **error)
{
    static const struct format_ops ops = { encode, frame, destroy };
    const char *codec_name = option_text(options, "codec");
    const struct container_codec *codec = container_codec_find(codec_name ? codec_name : "snappy");
    if (codec == NULL) {
        error_set(error, "there is no Avro codec \"%s\"", codec_name);
        return NULL;
    }
    bool infer = option_text(options, "schema") == NULL;
    struct avro_format *avro = g_new0(struct avro_format, 1);
    avro->format = (struct format){ .ops = &ops, .extension = ".avro", .header_may_change = infer };
    avro->codec = codec;
    avro->extras = extras_of(options, &avro->arena);
    avro->current = g_atomic_rc_box_new0(struct edition);
    pthread_mutex_init(&avro->mutex, NULL);

    struct span schema = option_span(options, "schema");
    if (infer) {
        avro->inference = inference_new();
        inference_compile(avro->inference, &avro->current->plan);
    } else if (!plan_compile(&avro->current->plan, schema, error) ||
               !check_with_library(schema, error)) {
        destroy(&avro->format);
        return NULL;
    }
    return &avro->format;
}
