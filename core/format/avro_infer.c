/* Inferring a schema: a tree of the shapes seen so far, which only grows, and its JSON. */
#include "format/avro.h"

#include "base/clock.h"
#include "text/json.h"

/* These bound the schema, and with it the number of times that it can change. */
enum { MAX_FIELDS = 1000, MAX_DEPTH = 16, LONGEST_KEY = 128 };

/* What has been seen in one place. */
struct shape {
    unsigned kinds; /* a bit for each enum plan_kind */
    struct shape *items;
    GPtrArray *fields;  /* of struct shape, in the order first seen; NULL until an object is */
    GHashTable *by_key; /* the same, by struct name */
    GHashTable *taken;  /* their Avro names, in lower case */
    bool has_extra;
    struct name key; /* of a field */
    char *name;
};

struct inference {
    struct shape *root;
    uint32_t field_count;
    bool has_nanos;
    bool changed;
};

bool inference_too_deep(const struct value *value, unsigned depth)
{
    if (depth >= MAX_DEPTH)
        return value->kind == VALUE_ARRAY || value->kind == VALUE_OBJECT;
    for (uint32_t i = 0; value->kind == VALUE_ARRAY && i < value->len; i++)
        if (inference_too_deep(&value->items[i], depth + 1))
            return true;
    return false;
}

/* The key must survive a trip through the schema's JSON, where some readers refuse a NUL. */
bool inference_can_name(const struct name *key)
{
    return key->len <= LONGEST_KEY && g_utf8_validate_len(key->text, key->len, NULL);
}

static void shape_free(void *memory)
{
    struct shape *shape = memory;
    g_clear_pointer(&shape->items, shape_free);
    g_clear_pointer(&shape->by_key, g_hash_table_unref);
    g_clear_pointer(&shape->taken, g_hash_table_unref);
    g_clear_pointer(&shape->fields, g_ptr_array_unref);
    g_free((char *)shape->key.text);
    g_free(shape->name);
    g_free(shape);
}

static unsigned hash_key(const void *key)
{
    return ((const struct name *)key)->hash;
}

static int same_key(const void *a, const void *b)
{
    return name_equal(a, b);
}

/* False if the name is taken. Case is ignored, as Hive ignores it. */
static bool claim(struct shape *record, const char *name)
{
    return g_hash_table_add(record->taken, g_ascii_strdown(name, -1));
}

static void make_record(struct shape *shape)
{
    shape->fields = g_ptr_array_new_with_free_func(shape_free);
    shape->by_key = g_hash_table_new(hash_key, same_key);
    shape->taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    claim(shape, "_extra");
}

static char *choose_name(struct shape *record, const char *key)
{
    GString *name = g_string_new(key[0] == '\0' || is_digit(key[0]) ? "_" : "");
    for (const char *at = key; *at != '\0'; at = g_utf8_next_char(at))
        g_string_append_c(name, g_ascii_isalnum(*at) ? *at : '_');
    size_t stem = name->len;
    for (unsigned suffix = 2; !claim(record, name->str); suffix++)
        g_string_append_printf(g_string_truncate(name, stem), "_%u", suffix);
    return g_string_free(name, false);
}

static void turn_on(struct inference *inference, bool *flag)
{
    inference->changed |= !*flag;
    *flag = true;
}

/* NULL if the member belongs in the extra map. */
static struct shape *field_for(struct inference *inference, struct shape *record,
                               const struct member *member, unsigned depth)
{
    if (inference_too_deep(&member->value, depth))
        return NULL;
    struct shape *field = g_hash_table_lookup(record->by_key, &member->name);
    if (field != NULL || inference->field_count == MAX_FIELDS || !inference_can_name(&member->name))
        return field;
    field = g_new0(struct shape, 1);
    field->key = member->name;
    field->key.text = g_strndup(member->name.text, member->name.len);
    field->name = choose_name(record, field->key.text);
    g_ptr_array_add(record->fields, field);
    g_hash_table_insert(record->by_key, &field->key, field);
    inference->field_count++;
    return field;
}

static void see_value(struct inference *inference, struct shape *shape, const struct value *value,
                      unsigned depth);

static void see_members(struct inference *inference, struct shape *record,
                        const struct member *members, uint32_t count, unsigned depth)
{
    for (uint32_t i = 0; i < count; i++) {
        struct shape *field = field_for(inference, record, &members[i], depth);
        if (field != NULL)
            see_value(inference, field, &members[i].value, depth);
        else
            turn_on(inference, &record->has_extra);
    }
}

static void see_value(struct inference *inference, struct shape *shape, const struct value *value,
                      unsigned depth)
{
    unsigned kinds = shape->kinds | 1U << PLAN_NULL | 1U << scalar_natural_kind(value);
    inference->changed |= kinds != shape->kinds;
    shape->kinds = kinds;
    if (value->kind == VALUE_OBJECT) {
        if (shape->fields == NULL)
            make_record(shape);
        see_members(inference, shape, value->members, value->len, depth + 1);
    } else if (value->kind == VALUE_ARRAY) {
        if (shape->items == NULL) {
            shape->items = g_new0(struct shape, 1);
            shape->items->kinds = 1U << PLAN_NULL;
        }
        for (uint32_t i = 0; i < value->len; i++)
            see_value(inference, shape->items, &value->items[i], depth + 1);
    }
}

bool inference_grow(struct inference *inference, const struct extras *extras,
                    const struct batch *batch, const struct records *records)
{
    AUTO_ARENA scratch = { 0 };
    inference->changed = false;
    for (uint32_t i = 0; i < records->count; i++) {
        const struct event *event = &batch->events[records->order[i]];
        struct member added[2];
        uint32_t count = extras_collect(extras, event, &scratch, added);
        see_members(inference, inference->root, event->fields, event->count, 0);
        see_members(inference, inference->root, added, count, 0);
        if (event->time_ns % NS_PER_MS != 0)
            turn_on(inference, &inference->has_nanos);
    }
    return inference->changed;
}

static void write_union(struct buffer *out, const struct shape *shape, const char *path);

/* Each with a comma before it, unless it starts the list. Hive has no struct without fields, so an
 * empty record gets the extra map too. */
static void write_fields(struct buffer *out, const struct shape *record, const char *path,
                         bool starts_list)
{
    for (unsigned i = 0; i < record->fields->len; i++, starts_list = false) {
        const struct shape *field = record->fields->pdata[i];
        g_autofree char *inner = g_strconcat(path, ".f_", field->name, NULL);
        buffer_printf(out, "%s{\"name\":\"%s\",\"type\":", starts_list ? "" : ",", field->name);
        write_union(out, field, inner);
        buffer_add(out, SPAN(",\"default\":null"));
        if (strcmp(field->name, field->key.text) != 0 ||
            field_of(name_span(&field->key)).is != FIELD_NAMED) {
            AUTO_BUFFER padded = { 0 };
            buffer_add(&padded, name_span(&field->key));
            buffer_add(out, SPAN(",\"" PLAN_KEY_ATTRIBUTE "\":"));
            json_write_string(out, buffer_span(&padded));
        }
        buffer_add_byte(out, '}');
    }
    if (record->has_extra || starts_list)
        buffer_printf(out,
                      "%s{\"name\":\"_extra\",\"type\":{\"type\":\"map\",\"values\":\"string\"},"
                      "\"default\":{},\"" PLAN_ROLE_ATTRIBUTE "\":\"extra\"}",
                      starts_list ? "" : ",");
}

/* A record is named after its place, so that readers can match it between editions. Each step of
 * `path` says whether it is a field or an array's item, so no two places share one. */
static void write_union(struct buffer *out, const struct shape *shape, const char *path)
{
    static const char *const simple[] = { [PLAN_BOOLEAN] = "boolean",
                                          [PLAN_LONG] = "long",
                                          [PLAN_DOUBLE] = "double",
                                          [PLAN_STRING] = "string" };
    buffer_add(out, SPAN("[\"null\""));
    for (unsigned kind = 0; kind < G_N_ELEMENTS(simple); kind++)
        if (simple[kind] != NULL && shape->kinds & 1U << kind)
            buffer_printf(out, ",\"%s\"", simple[kind]);
    if (shape->items != NULL) {
        g_autofree char *inner = g_strconcat(path, ".item", NULL);
        buffer_add(out, SPAN(",{\"type\":\"array\",\"items\":"));
        write_union(out, shape->items, inner);
        buffer_add_byte(out, '}');
    }
    if (shape->fields != NULL) {
        buffer_printf(out, ",{\"type\":\"record\",\"name\":\"%s.Fields\",\"fields\":[", path);
        write_fields(out, shape, path, true);
        buffer_add(out, SPAN("]}"));
    }
    buffer_add_byte(out, ']');
}

void inference_compile(const struct inference *inference, struct plan *plan)
{
    AUTO_BUFFER schema = { 0 };
    buffer_add(&schema, SPAN("{\"type\":\"record\",\"name\":\"runnel.Event\",\"fields\":["
                             "{\"name\":\"timestamp\",\"type\":{\"type\":\"long\",\"logicalType\":"
                             "\"timestamp-millis\"},\"" PLAN_ROLE_ATTRIBUTE "\":\"time\"}"));
    if (inference->has_nanos)
        buffer_add(&schema, SPAN(",{\"name\":\"timestamp_nanos\",\"type\":\"int\",\"default\":0,"
                                 "\"" PLAN_ROLE_ATTRIBUTE "\":\"nanos\"}"));
    write_fields(&schema, inference->root, "runnel", false);
    buffer_add(&schema, SPAN("]}"));

    char *error = NULL;
    if (!plan_compile(plan, buffer_span(&schema), &error))
        g_error("an inferred Avro schema does not compile: %s", error);
    plan->inferred = true;
    plan->full = inference->field_count == MAX_FIELDS;
}

struct inference *inference_new(void)
{
    struct inference *inference = g_new0(struct inference, 1);
    inference->root = g_new0(struct shape, 1);
    make_record(inference->root);
    claim(inference->root, "timestamp");
    claim(inference->root, "timestamp_nanos");
    return inference;
}

void inference_free(struct inference *inference)
{
    shape_free(inference->root);
    g_free(inference);
}
