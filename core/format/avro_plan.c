/* Compiling the JSON of an Avro schema into a plan. */
#include "format/avro.h"

#include "base/clock.h"
#include "base/error.h"
#include "event/options.h"
#include "text/calendar.h"
#include "text/json.h"
#include "text/utf8.h"

static const char *const kind_names[] = { "null",   "boolean", "int",    "long",  "float",
                                          "double", "bytes",   "string", "fixed", "enum",
                                          "array",  "map",     "record" };

/* Defaults are encoded last, because one may be of a record that is still being compiled. */
struct pending_default {
    struct plan_field *field;
    const struct value *value;
};

struct compiler {
    struct plan *plan;
    struct arena *arena;
    GHashTable *named; /* full name to struct plan_type */
    GArray *defaults;  /* of struct pending_default */
    const char *field; /* the innermost being compiled, for messages; or NULL */
    char **error;
};

static struct plan_type *compile_type(struct compiler *compiler, const struct value *json,
                                      const char *space);

static void report(struct compiler *compiler, const char *problem)
{
    if (compiler->field != NULL)
        error_set(compiler->error, "in the schema's field \"%s\": %s", compiler->field, problem);
    else
        error_set(compiler->error, "in the schema: %s", problem);
}

#define refuse(compiler, ...)                                                                      \
    (report(compiler, arena_printf((compiler)->arena, __VA_ARGS__)), error_false())

static void *zeros(struct compiler *compiler, size_t count, size_t size)
{
    return memset(arena_alloc(compiler->arena, count * size), 0, count * size);
}

/* With `dotted`, a full name. */
static bool check_name(struct compiler *compiler, const struct value *name, bool dotted)
{
    if (name == NULL || name->kind != VALUE_STRING)
        return refuse(compiler, "a name is missing or is not a string");
    bool at_start = true, valid = true;
    for (uint32_t i = 0; i < name->len && valid; i++) {
        char c = name->text[i];
        valid =
            g_ascii_isalpha(c) || c == '_' || (!at_start && (is_digit(c) || (dotted && c == '.')));
        at_start = c == '.';
    }
    return (valid && !at_start) ||
           refuse(compiler,
                  "\"%s\" is not an Avro name; use letters, digits and _, with no digit first",
                  name->text);
}

static const char *full_name(struct compiler *compiler, const char *name, const char *space)
{
    bool whole = strchr(name, '.') != NULL || space[0] == '\0';
    return whole ? name : arena_printf(compiler->arena, "%s.%s", space, name);
}

/* Registers a named type, and sets *space to the namespace of what it encloses. */
static bool define(struct compiler *compiler, struct plan_type *type, const struct value *json,
                   const char **space)
{
    if (!check_name(compiler, value_get(json, "name"), true))
        return false;
    const char *own = option_text(json, "namespace");
    type->label = full_name(compiler, option_text(json, "name"), own ? own : *space);
    const char *dot = strrchr(type->label, '.');
    *space = dot ? arena_text(compiler->arena, span_between(type->label, dot)) : "";
    return g_hash_table_insert(compiler->named, (char *)type->label, type) ||
           refuse(compiler, "the type \"%s\" is defined twice", type->label);
}

/* At most a quarter full, so that most look-ups end at the first slot. */
static void make_keys(struct compiler *compiler, struct plan_type *type, size_t count)
{
    type->key_mask = (4U << g_bit_storage(count)) - 1;
    type->keys = zeros(compiler, (size_t)type->key_mask + 1, sizeof *type->keys);
}

/* False if the name is taken. */
static bool add_key(struct plan_type *type, struct span text, uint32_t index, bool is_alias)
{
    struct name name = name_of(text);
    struct plan_key *key = plan_find(type, &name);
    if (key->name.text != NULL)
        return false;
    *key = (struct plan_key){ .name = name, .index = index, .is_alias = is_alias };
    memcpy(&key->head, text.ptr, MIN(text.len, sizeof key->head));
    memset(&key->head_mask, 0xFF, MIN(text.len, sizeof key->head));
    return true;
}

static bool compile_enum(struct compiler *compiler, struct plan_type *type,
                         const struct value *json)
{
    struct value symbols = option_list(json, "symbols");
    make_keys(compiler, type, symbols.len);
    for (uint32_t i = 0; i < symbols.len; i++) {
        if (!check_name(compiler, &symbols.items[i], false))
            return false;
        if (!add_key(type, value_span(&symbols.items[i]), i, false))
            return refuse(compiler, "the symbol \"%s\" is listed twice", symbols.items[i].text);
    }
    return symbols.len > 0 || refuse(compiler, "an enum needs a list of \"symbols\"");
}

static bool is_named(const struct plan_type *type)
{
    return type->kind == PLAN_FIXED || type->kind == PLAN_ENUM || type->kind == PLAN_RECORD;
}

static bool takes_null(const struct plan_type *type)
{
    for (uint32_t i = 0; type->kind == PLAN_UNION && i < type->count; i++)
        if (type->branches[i]->kind == PLAN_NULL)
            return true;
    return type->kind == PLAN_NULL;
}

static void find_sole_branches(struct plan_type *type)
{
    enum { ONE_BYTE_BRANCHES = 64 };
    unsigned kinds = 0;
    for (uint32_t i = 0; i < type->count; i++) {
        kinds |= 1U << type->branches[i]->kind;
        if (i < ONE_BYTE_BRANCHES)
            type->sole_branch[type->branches[i]->kind] = (uint8_t)(i + 1);
    }
    if (kinds & 1U << PLAN_INT)
        type->sole_branch[PLAN_LONG] = 0;
    if (kinds & 1U << PLAN_ENUM)
        type->sole_branch[PLAN_STRING] = 0;
    if (type->object_branches > 1)
        type->sole_branch[PLAN_RECORD] = 0;
}

static bool compile_union(struct compiler *compiler, struct plan_type *type,
                          const struct value *json, const char *space)
{
    type->kind = PLAN_UNION;
    type->branches = zeros(compiler, json->len, sizeof(struct plan_type *));
    AUTO_BUFFER label = { 0 };
    for (; type->count < json->len; type->count++) {
        const struct plan_type *branch = compile_type(compiler, &json->items[type->count], space);
        if (branch == NULL)
            return false;
        if (branch->kind == PLAN_UNION)
            return refuse(compiler, "a union cannot hold another union");
        for (uint32_t i = 0; i < type->count; i++)
            if (is_named(branch) ? type->branches[i] == branch
                                 : type->branches[i]->kind == branch->kind)
                return refuse(compiler, "a union cannot have two of %s", kind_names[branch->kind]);
        type->branches[type->count] = branch;
        type->object_branches += branch->kind == PLAN_RECORD || branch->kind == PLAN_MAP;
        buffer_printf(&label, "%s%s", label.len ? " or " : "", branch->label);
    }
    type->label = arena_text(compiler->arena, buffer_span(&label));
    find_sole_branches(type);
    return type->count > 0 || refuse(compiler, "a union needs at least one type");
}

/* Any other logical type is written as the type beneath it. */
static bool compile_logical(struct compiler *compiler, struct plan_type *type,
                            const struct value *json)
{
    static const struct {
        const char *name;
        enum plan_kind kind;
        int64_t unit_ns;
    } times[] = {
        { "date", PLAN_INT, SECONDS_PER_DAY * NS_PER_SECOND },
        { "timestamp-millis", PLAN_LONG, NS_PER_MS },
        { "timestamp-micros", PLAN_LONG, 1000 },
        { "timestamp-nanos", PLAN_LONG, 1 },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(times); i++) {
        if (!option_is(json, "logicalType", times[i].name))
            continue;
        type->unit_ns = times[i].unit_ns;
        type->label = times[i].name;
        return type->kind == times[i].kind ||
               refuse(compiler, "%s needs the type %s", times[i].name, kind_names[times[i].kind]);
    }
    if (!option_is(json, "logicalType", "decimal"))
        return true;
    int64_t precision = option_integer(json, "precision"), scale = option_integer(json, "scale");
    if ((type->kind != PLAN_BYTES && type->kind != PLAN_FIXED) || precision < 1 ||
        precision > PLAN_MAX_PRECISION || scale < 0 || scale > precision)
        return refuse(compiler,
                      "a decimal needs the type bytes or fixed, a precision from 1 to %d, and a "
                      "scale from 0 to the precision",
                      PLAN_MAX_PRECISION);
    type->precision = (uint32_t)precision;
    type->scale = (uint32_t)scale;
    type->label = arena_printf(compiler->arena, "decimal(%u, %u)", type->precision, type->scale);
    return true;
}

static struct plan_shortcut shortcut_to(const struct plan_type *type, enum plan_kind kind)
{
    unsigned branch = type->sole_branch[kind];
    if (branch == 0)
        return (struct plan_shortcut){ .open = type->kind == kind };
    return (struct plan_shortcut){ true, 1, (char)zigzag(branch - 1) };
}

static int64_t time_unit_ns(const struct plan_type *type)
{
    for (uint32_t i = 0; type->kind == PLAN_UNION && i < type->count; i++)
        if (type->branches[i]->unit_ns != 0)
            return type->branches[i]->unit_ns;
    return type->unit_ns;
}

/* Lets the engine fill a field of the outermost record. False unless it owns `name`. */
static bool add_supply(struct compiler *compiler, const struct plan_type *record, uint32_t index,
                       struct span name)
{
    struct plan *plan = compiler->plan;
    struct plan_supply supply = { .index = index, .from = field_of(name) };
    if (record != plan->root || supply.from.is == FIELD_NAMED)
        return false;
    if (supply.from.is == FIELD_TIME)
        supply.unit_ns = time_unit_ns(record->fields[index].type);
    plan->supplies[plan->supply_count++] = supply;
    return true;
}

static bool compile_role(struct compiler *compiler, struct plan_type *record, uint32_t index,
                         const char *role)
{
    struct plan *plan = compiler->plan;
    const struct plan_type *type = record->fields[index].type;
    bool headers = strcmp(role, "headers") == 0;
    if (headers || strcmp(role, "extra") == 0) {
        bool fits = !record->extra && type->kind == PLAN_MAP && type->items->kind == PLAN_STRING;
        record->extra = &record->fields[index];
        record->extra_is_plain = headers;
        return fits || refuse(compiler, "a record may have one extra field, a map of strings");
    }
    bool nanos = strcmp(role, "nanos") == 0;
    if ((!nanos && strcmp(role, "time") != 0) ||
        !add_supply(compiler, record, index, SPAN("_time")))
        return refuse(compiler, PLAN_ROLE_ATTRIBUTE " must be \"extra\", \"headers\" or, in the "
                                                    "outermost record, \"time\" or \"nanos\"");
    plan->supplies[plan->supply_count - 1].remainder = nanos;
    plan->has_nanos |= nanos;
    return true;
}

static bool compile_field(struct compiler *compiler, struct plan_type *record, uint32_t index,
                          const struct value *json, const char *space)
{
    struct plan_field *field = &record->fields[index];
    if ((field->type = compile_type(compiler, value_get(json, "type"), space)) == NULL)
        return false;
    field->string = shortcut_to(field->type, PLAN_STRING);
    field->integer = shortcut_to(field->type, PLAN_LONG);
    bool has_key = option_text(json, PLAN_KEY_ATTRIBUTE) != NULL;
    field->key = option_span(json, has_key ? PLAN_KEY_ATTRIBUTE : "name");

    const char *role = option_text(json, PLAN_ROLE_ATTRIBUTE);
    if (role != NULL)
        return compile_role(compiler, record, index, role);
    bool owned = !has_key && add_supply(compiler, record, index, field->key);
    if (!owned && !add_key(record, field->key, index, false))
        return refuse(compiler, "another field already takes \"%s\"", field->key.ptr);

    static const struct value null = { .kind = VALUE_NULL };
    struct pending_default pending = { field, value_get(json, "default") };
    if (pending.value == NULL && takes_null(field->type))
        pending.value = &null;
    if (pending.value != NULL)
        g_array_append_val(compiler->defaults, pending);
    return true;
}

/* After every field has its name, so that an alias never hides one. */
static void compile_fallbacks(struct compiler *compiler, struct plan_type *record, uint32_t index,
                              const struct value *json)
{
    if (option_text(json, PLAN_ROLE_ATTRIBUTE) != NULL)
        return;
    struct value aliases = option_list(json, "aliases");
    for (const struct value *alias = aliases.items; aliases.len > 0; alias++, aliases.len--)
        if (alias->kind == VALUE_STRING && !add_supply(compiler, record, index, value_span(alias)))
            add_key(record, value_span(alias), index, true);
    const struct plan_type *type = record->fields[index].type;
    if (type->kind == PLAN_LONG && type->unit_ns != 0)
        add_supply(compiler, record, index, SPAN("_time"));
}

static void order_keys(struct compiler *compiler, struct plan_type *record)
{
    record->ordered_keys = zeros(compiler, (size_t)record->count + 1, sizeof *record->keys);
    for (uint32_t i = 0; i <= record->count; i++)
        record->ordered_keys[i].name.len = UINT32_MAX;
    for (uint32_t slot = 0; slot <= record->key_mask; slot++)
        if (record->keys[slot].name.text != NULL && !record->keys[slot].is_alias)
            record->ordered_keys[record->keys[slot].index] = record->keys[slot];
}

static bool compile_record(struct compiler *compiler, struct plan_type *record,
                           const struct value *json, const char *space)
{
    const struct value *fields = value_get(json, "fields");
    if (fields == NULL || fields->kind != VALUE_ARRAY)
        return refuse(compiler, "a record needs a list of \"fields\"");
    size_t keys = fields->len;
    for (uint32_t i = 0; i < fields->len; i++)
        keys += option_list(&fields->items[i], "aliases").len;
    make_keys(compiler, record, keys);
    record->count = fields->len;
    record->fields = zeros(compiler, record->count, sizeof *record->fields);
    if (compiler->plan->root == NULL) {
        compiler->plan->root = record;
        compiler->plan->supplies =
            zeros(compiler, keys + record->count, sizeof(struct plan_supply));
    }

    const char *outer = compiler->field;
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    for (uint32_t i = 0; i < record->count; i++) {
        if (!check_name(compiler, value_get(&fields->items[i], "name"), false))
            return false;
        compiler->field = option_text(&fields->items[i], "name");
        if (!g_hash_table_add(names, (char *)compiler->field))
            return refuse(compiler, "the record has two fields of this name");
        if (!compile_field(compiler, record, i, &fields->items[i], space))
            return false;
        compiler->field = outer;
    }
    for (uint32_t i = 0; i < record->count; i++)
        compile_fallbacks(compiler, record, i, &fields->items[i]);
    order_keys(compiler, record);
    return true;
}

static bool compile_parts(struct compiler *compiler, struct plan_type *type,
                          const struct value *json, const char *space)
{
    if (is_named(type) && !define(compiler, type, json, &space))
        return false;
    const struct value *size = value_get(json, "size");
    switch (type->kind) {
    case PLAN_RECORD:
        return compile_record(compiler, type, json, space);
    case PLAN_ENUM:
        return compile_enum(compiler, type, json);
    case PLAN_ARRAY:
    case PLAN_MAP:
        type->items = compile_type(
            compiler, value_get(json, type->kind == PLAN_MAP ? "values" : "items"), space);
        return type->items != NULL;
    case PLAN_FIXED:
        if (!size || size->kind != VALUE_INTEGER || size->integer < 0 || size->integer > INT32_MAX)
            return refuse(compiler, "a fixed needs a \"size\" in bytes");
        type->count = (uint32_t)size->integer;
        return compile_logical(compiler, type, json);
    default:
        return compile_logical(compiler, type, json);
    }
}

static struct plan_type *compile_type(struct compiler *compiler, const struct value *json,
                                      const char *space)
{
    struct plan_type *type = zeros(compiler, 1, sizeof *type);
    if (json != NULL && json->kind == VALUE_ARRAY)
        return compile_union(compiler, type, json, space) ? type : NULL;
    const char *name = json && json->kind == VALUE_STRING ? json->text : option_text(json, "type");
    if (name == NULL) {
        report(compiler, "a type is missing; write one such as \"string\", [\"null\", \"long\"] or "
                         "{\"type\": \"array\", \"items\": \"int\"}");
        return NULL;
    }
    for (unsigned kind = 0; kind < G_N_ELEMENTS(kind_names); kind++) {
        if (strcmp(name, kind_names[kind]) == 0) {
            *type = (struct plan_type){ .kind = kind, .label = kind_names[kind] };
            return compile_parts(compiler, type, json, space) ? type : NULL;
        }
    }
    type = g_hash_table_lookup(compiler->named, full_name(compiler, name, space));
    if (type == NULL && (type = g_hash_table_lookup(compiler->named, name)) == NULL)
        report(compiler,
               arena_printf(compiler->arena,
                            "\"%s\" is neither one of Avro's types nor defined earlier", name));
    return type;
}

static bool encode_defaults(struct compiler *compiler)
{
    AUTO_BUFFER bytes = { 0 };
    for (unsigned i = 0; i < compiler->defaults->len; i++) {
        struct pending_default pending =
            g_array_index(compiler->defaults, struct pending_default, i);
        compiler->field = pending.field->key.ptr;
        bytes.len = 0;
        if (!plan_encode_default(pending.field->type, pending.value, &bytes))
            return refuse(compiler, "the default does not fit the type %s",
                          pending.field->type->label);
        pending.field->absent =
            (struct span){ arena_text(compiler->arena, buffer_span(&bytes)), bytes.len };
    }
    return true;
}

/* The strings of the result are NUL-terminated. */
static bool read_schema(struct plan *plan, struct value *json, char **error)
{
    AUTO_ARENA scratch = { 0 };
    struct json_failure failure = { "it is not UTF-8", utf8_valid_length(plan->schema) };
    if (failure.at == plan->schema.len && json_read(plan->schema, &scratch, json, &failure)) {
        *json = value_copy(&plan->arena, json);
        return true;
    }
    unsigned line = 1;
    for (size_t i = 0; i < failure.at; i++)
        line += plan->schema.ptr[i] == '\n';
    return fail(error, "line %u of the schema is not JSON: %s", line, failure.reason);
}

bool plan_compile(struct plan *plan, struct span schema, char **error)
{
    plan->schema = (struct span){ arena_text(&plan->arena, schema), schema.len };
    struct value json;
    if (!read_schema(plan, &json, error))
        return false;
    if (!option_is(&json, "type", "record"))
        return fail(error, "the schema must be a record, because each event becomes one");
    g_autoptr(GHashTable) named = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GArray) defaults = g_array_new(false, false, sizeof(struct pending_default));
    struct compiler compiler = { plan, &plan->arena, named, defaults, NULL, error };
    return compile_type(&compiler, &json, "") != NULL && encode_defaults(&compiler);
}
