/* The "lookup" primitive: sets the fields of the rule that a key, or an address, selects. */
#include "step/edit.h"
#include "step/primitives.h"
#include "step/ranges.h"

#include "base/error.h"
#include "event/options.h"
#include "text/json.h"

struct lookup_step {
    struct edit edit;
    struct value keys, rows; /* a rule is a place in both */
    bool ignore_case;
    size_t longest_key;
    struct slot {
        struct name key;
        const struct value *row;
    } * slots;
    uint32_t mask;
    struct range *ranges;
    size_t range_count;
};

static struct span folded(const struct lookup_step *lookup, struct span key, struct buffer *spare)
{
    if (!lookup->ignore_case)
        return key;
    char *out = buffer_reserve(spare, key.len);
    for (size_t i = 0; i < key.len; i++)
        out[i] = g_ascii_tolower(key.ptr[i]);
    return (struct span){ out, key.len };
}

/* The key's slot, or the empty one where it would go. */
static struct slot *slot_for(const struct lookup_step *lookup, const struct name *key)
{
    uint32_t at = key->hash & lookup->mask;
    while (lookup->slots[at].row != NULL && !name_equal(&lookup->slots[at].key, key))
        at = (at + 1) & lookup->mask;
    return &lookup->slots[at];
}

static const struct value *find(const struct lookup_step *lookup, struct span text,
                                struct buffer *spare)
{
    struct range address;
    if (lookup->range_count > 0 && range_read(text, &address)) {
        const struct range *range = ranges_find(lookup->ranges, lookup->range_count, &address);
        return range ? &lookup->rows.items[range->rule] : NULL;
    }
    if (text.len > lookup->longest_key)
        return NULL;
    struct name key = name_of(folded(lookup, text, spare));
    return slot_for(lookup, &key)->row;
}

static void lookup_run(struct step *step, struct step_run *run)
{
    const struct lookup_step *lookup = (struct lookup_step *)step;
    struct batch *batch = run->batch;
    struct field key = edit_field(&lookup->edit, "key");
    struct value fallback = option_object(&lookup->edit.options, "default");
    bool only_absent = option_integer(&lookup->edit.options, "only_absent");
    struct copy {
        const struct value *of;
        struct value row;
    } copies[128] = { 0 }; /* the rows that this batch already holds */
    AUTO_BUFFER spare = { 0 };
    AUTO_BUFFER lowered = { 0 };
    for (struct event *event = batch->events; event < batch->events + batch->count; event++) {
        struct span text;
        const struct value *row = edit_read(&key, event, batch, &spare, &text)
                                      ? find(lookup, span_trim(text), &lowered)
                                      : NULL;
        row = row ? row : &fallback;
        struct copy *copy = &copies[(uintptr_t)row / sizeof *row % G_N_ELEMENTS(copies)];
        if (copy->of != row)
            *copy = (struct copy){ row, value_copy(&batch->arena, row) };
        for (uint32_t i = 0; i < copy->row.len; i++) {
            const struct member *field = &copy->row.members[i];
            if (!only_absent || event_get(event, &field->name) == NULL)
                event_set(event, &batch->arena, &field->name, field->value);
        }
    }
}

static void lookup_free(struct step *step)
{
    g_free(((struct lookup_step *)step)->slots);
    g_free(((struct lookup_step *)step)->ranges);
    edit_free(step);
}

static bool refuse(const struct lookup_step *lookup, uint32_t rule, const char *problem,
                   char **error)
{
    struct value lines = option_list(&lookup->edit.options, "lines");
    const char *key = lookup->keys.items[rule].text;
    if (rule >= lines.len)
        return fail(error, "\"%s\" %s", key, problem);
    return fail(error, "%s:%d: \"%s\" %s", option_span(&lookup->edit.options, "file").ptr,
                (int)lines.items[rule].integer, key, problem);
}

/* Two rules may have one key only if they say the same. */
static bool check_repeat(const struct lookup_step *lookup, uint32_t earlier, uint32_t rule,
                         char **error)
{
    AUTO_BUFFER first = { 0 };
    AUTO_BUFFER second = { 0 };
    json_write(&first, &lookup->rows.items[earlier]);
    json_write(&second, &lookup->rows.items[rule]);
    if (span_equal(buffer_span(&first), buffer_span(&second)))
        return true;
    g_autofree char *problem =
        g_strdup_printf("is the same key as \"%s\", but has other values; remove one of the two",
                        lookup->keys.items[earlier].text);
    return refuse(lookup, rule, problem, error);
}

static bool check_row(const struct value *row, char **error)
{
    if (row->kind != VALUE_OBJECT)
        return fail(error, "a row is a table of fields, not %s", value_kind_name(row));
    for (uint32_t i = 0; i < row->len; i++)
        if (!edit_check_name(name_span(&row->members[i].name), error))
            return false;
    return true;
}

/* Digits, dots and a slash, or the like with colons: a mistyped range, which would never match. */
static bool resembles_range(const char *key)
{
    const char *slash = key + strspn(key, "0123456789abcdefABCDEF.:");
    size_t dots = 0, colons = 0;
    for (const char *at = key; at < slash; at++) {
        dots += *at == '.';
        colons += *at == ':';
    }
    return *slash == '/' && slash[1 + strspn(slash + 1, "0123456789.")] == '\0' &&
           (colons >= 2 || (dots >= 2 && is_digit(key[0])));
}

static bool add_rule(struct lookup_step *lookup, uint32_t rule, char **error)
{
    if (lookup->keys.items[rule].kind != VALUE_STRING)
        return fail(error, "keys must be strings");
    struct span text = span_trim(value_span(&lookup->keys.items[rule]));
    if (range_read(text, &lookup->ranges[lookup->range_count])) {
        lookup->ranges[lookup->range_count++].rule = rule;
        return true;
    }
    if (resembles_range(text.ptr))
        return refuse(lookup, rule, "is not a range such as 10.1.0.0/16 or 2001:db8::/32", error);

    AUTO_BUFFER spare = { 0 };
    struct name key = name_of(folded(lookup, text, &spare));
    struct slot *slot = slot_for(lookup, &key);
    if (slot->row != NULL)
        return check_repeat(lookup, (uint32_t)(slot->row - lookup->rows.items), rule, error);
    *slot = (struct slot){ name_copy(&lookup->edit.arena, &key), &lookup->rows.items[rule] };
    lookup->longest_key = MAX(lookup->longest_key, text.len);
    return true;
}

static bool init(struct lookup_step *lookup, char **error)
{
    const struct value *options = &lookup->edit.options;
    struct value fallback = option_object(options, "default");
    lookup->keys = option_list(options, "keys");
    lookup->rows = option_list(options, "rows");
    lookup->ignore_case = option_integer(options, "ignore_case");
    if (lookup->keys.len != lookup->rows.len)
        return fail(error, "keys and rows must be lists of one length");
    lookup->mask = (2U << g_bit_storage(lookup->keys.len)) - 1;
    lookup->slots = g_new0(struct slot, (size_t)lookup->mask + 1);
    lookup->ranges = g_new(struct range, lookup->keys.len);
    for (uint32_t rule = 0; rule < lookup->keys.len; rule++)
        if (!check_row(&lookup->rows.items[rule], error) || !add_rule(lookup, rule, error))
            return false;

    ranges_sort(lookup->ranges, lookup->range_count);
    for (size_t i = 1; i < lookup->range_count; i++) {
        const struct range *before = &lookup->ranges[i - 1], *range = &lookup->ranges[i];
        if (before->first == range->first && before->prefix == range->prefix &&
            !check_repeat(lookup, before->rule, range->rule, error))
            return false;
    }
    return check_row(&fallback, error);
}

struct step *lookup_step_new(const struct value *options, char **error)
{
    static const struct step_ops ops = { lookup_run, lookup_free };
    struct lookup_step *lookup = edit_new(sizeof *lookup, &ops, options, error);
    if (lookup == NULL || init(lookup, error))
        return (struct step *)lookup;
    lookup_free(&lookup->edit.step);
    return NULL;
}
