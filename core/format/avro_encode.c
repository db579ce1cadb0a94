/* Writing events by a plan. A record is written in two steps: each member is bound to its field's
 * slot by one table look-up, and then the slots are written in the schema's order. */
#include "format/avro.h"

#include "base/clock.h"
#include "text/json.h"
#include "text/scan.h"

/* Recursive unions of records could otherwise take time exponential in an event's depth. */
enum { MAX_RETRIES = 100000 };

struct encoder {
    const struct plan *plan;
    struct buffer out;
    struct buffer text;          /* one value as JSON */
    struct arena scratch;        /* lasts for the batch */
    struct member *supplied;     /* a place for each of the plan's supplies */
    const struct member **stack; /* for each open record: its slots, then its leftover members */
    size_t stack_len, stack_room;
    uint64_t repaired_bytes, fields_left_out; /* of the event in hand */
    uint32_t retries;
    bool writing_default;

    /* The last misfit. The path is filled in on the way out, so its innermost step is first. */
    const char *complaint; /* about the whole event; otherwise NULL */
    const struct plan_type *wanted;
    const char *found; /* the kind of value; NULL if it was missing */
    struct path_step {
        struct span key; /* ptr is NULL for an array's item */
        uint32_t index;
    } path[VALUE_MAX_DEPTH + 2];
    uint32_t path_len;
};

static bool write_value(struct encoder *encoder, const struct plan_type *type,
                        const struct value *value, unsigned depth);

static bool misfit(struct encoder *encoder, const struct plan_type *wanted,
                   const struct value *found)
{
    encoder->wanted = wanted;
    encoder->found = !found ? NULL : found->kind == VALUE_NULL ? "a null" : value_kind_name(found);
    encoder->path_len = 0;
    return false;
}

static bool misfit_under(struct encoder *encoder, struct span key, uint32_t index)
{
    if (encoder->path_len < G_N_ELEMENTS(encoder->path))
        encoder->path[encoder->path_len++] = (struct path_step){ key, index };
    return false;
}

static bool complain(struct encoder *encoder, const char *complaint)
{
    encoder->complaint = complaint;
    return false;
}

static char *describe_misfit(const struct encoder *encoder)
{
    if (encoder->complaint != NULL)
        return g_strdup(encoder->complaint);
    AUTO_BUFFER path = { 0 };
    for (uint32_t i = encoder->path_len; i-- > 0;) {
        const struct path_step *step = &encoder->path[i];
        if (step->key.ptr == NULL)
            buffer_printf(&path, "[%u]", step->index);
        else
            buffer_printf(&path, "%s%.*s", path.len ? "." : "", (int)step->key.len, step->key.ptr);
    }
    g_autofree char *name = g_utf8_make_valid(buffer_text(&path), -1);
    if (encoder->found == NULL)
        return g_strdup_printf("field \"%s\" is missing, and the Avro schema gives it no default",
                               name);
    return g_strdup_printf("field \"%s\" is %s that does not fit the Avro type %s", name,
                           encoder->found, encoder->wanted->label);
}

ALWAYS_INLINE bool is_container(const struct value *value)
{
    return value->kind == VALUE_ARRAY || value->kind == VALUE_OBJECT;
}

/* Pushes empty slots, with room for `members` leftovers. Returns where they start. */
ALWAYS_INLINE size_t open_record(struct encoder *encoder, const struct plan_type *record,
                                 size_t members)
{
    size_t base = encoder->stack_len, needed = base + record->count + members;
    if (G_UNLIKELY(needed >= encoder->stack_room)) {
        encoder->stack_room = 2 * needed + 1;
        encoder->stack = g_renew(const struct member *, encoder->stack, encoder->stack_room);
    }
    memset(encoder->stack + base, 0, record->count * sizeof(const struct member *));
    encoder->stack_len += record->count;
    return base;
}

/* False if an inferred schema should grow instead. */
static bool leave_over(struct encoder *encoder, const struct plan_type *record,
                       const struct member *member, unsigned depth)
{
    const struct plan *plan = encoder->plan;
    if (plan->inferred &&
        (record->extra == NULL || (!plan->full && inference_can_name(&member->name) &&
                                   !inference_too_deep(&member->value, depth))))
        return complain(encoder, "the inferred Avro schema has no place for one of its fields");
    encoder->stack[encoder->stack_len++] = member;
    return true;
}

/* Members mostly come in the schema's order, so the field after the last is tried first. */
ALWAYS_INLINE bool bind(struct encoder *encoder, const struct plan_type *record, size_t base,
                        const struct member *members, uint32_t count, unsigned depth)
{
    const struct member **slots = encoder->stack + base;
    const struct plan_key *ordered_keys = record->ordered_keys;
    size_t next = 0;
    for (const struct member *member = members; count > 0; member++, count--) {
        bool has_field = true, is_alias = false;
        if (G_UNLIKELY(is_container(&member->value)) && encoder->plan->inferred &&
            inference_too_deep(&member->value, depth)) {
            has_field = false;
        } else if (G_UNLIKELY(!plan_key_is(&ordered_keys[next], &member->name))) {
            const struct plan_key *key = plan_find(record, &member->name);
            has_field = key->name.text != NULL;
            is_alias = key->is_alias;
            next = has_field ? key->index : next;
        }
        const struct member *loser = member;
        if (G_LIKELY(has_field && !(is_alias && slots[next] != NULL))) {
            loser = slots[next];
            slots[next++] = member;
        }
        if (G_UNLIKELY(loser != NULL) && !leave_over(encoder, record, loser, depth))
            return false;
    }
    return true;
}

/* Copies padded text a vector at a time. False if any of it is outside ASCII. */
ALWAYS_INLINE bool copy_ascii(char *to, const char *text, size_t len)
{
    unsigned high = 0;
    for (; len > SCAN_WIDTH; len -= SCAN_WIDTH, text += SCAN_WIDTH, to += SCAN_WIDTH) {
        high |= scan_high(text);
        memcpy(to, text, SCAN_WIDTH);
    }
    high |= scan_high(text) & ((1U << len) - 1);
    memcpy(to, text, SCAN_WIDTH);
    return high == 0;
}

/* Writes a field in the usual cases: a short default, ASCII text or a long. `end` is the end of
 * the buffer's room, past which its padding takes any overshoot. NULL for every other case. */
ALWAYS_INLINE char *put_usual(char *to, const char *end, const struct plan_field *field,
                              const struct member *member)
{
    if (G_UNLIKELY(to >= end))
        return NULL;
    if (member == NULL) {
        if (G_UNLIKELY(field->absent.len != 1))
            return NULL;
        *to = field->absent.ptr[0];
        return to + 1;
    }
    struct value value = member->value;
    if (value.kind == VALUE_STRING && field->string.open && value.len < (size_t)(end - to)) {
        size_t skip = field->string.len;
        *to = field->string.branch;
        to = varint_put(to + skip, (uint64_t)value.len << 1);
        return value.len == 0 || copy_ascii(to, value.text, value.len) ? to + value.len : NULL;
    }
    if (value.kind == VALUE_INTEGER && field->integer.open) {
        size_t skip = field->integer.len;
        *to = field->integer.branch;
        return varint_put(to + skip, zigzag(value.integer));
    }
    return NULL;
}

/* The members from `first` to the top of the stack, as a map of JSON text. With `plain`, a string
 * stands for itself. */
static void write_leftovers(struct encoder *encoder, size_t first, bool plain)
{
    if (encoder->stack_len > first)
        pack_signed(&encoder->out, (int64_t)(encoder->stack_len - first));
    for (size_t i = first; i < encoder->stack_len; i++) {
        const struct member *member = encoder->stack[i];
        bool as_is = plain && member->value.kind == VALUE_STRING;
        encoder->text.len = 0;
        if (!as_is)
            encoder->repaired_bytes += json_write(&encoder->text, &member->value);
        struct span text = as_is ? value_span(&member->value) : buffer_span(&encoder->text);
        encoder->repaired_bytes += scalar_write_string(&encoder->out, name_span(&member->name));
        encoder->repaired_bytes += scalar_write_string(&encoder->out, text);
    }
    pack_signed(&encoder->out, 0);
}

static bool write_field(struct encoder *encoder, const struct plan_type *record, size_t base,
                        uint32_t index, unsigned depth)
{
    const struct plan_field *field = &record->fields[index];
    const struct member *member = encoder->stack[base + index];
    if (field == record->extra)
        write_leftovers(encoder, base + record->count, record->extra_is_plain);
    else if (member == NULL && field->absent.ptr != NULL)
        buffer_add(&encoder->out, field->absent);
    else if (member ? !write_value(encoder, field->type, &member->value, depth)
                    : !misfit(encoder, field->type, NULL))
        return misfit_under(encoder, field->key, 0);
    return true;
}

/* Writes the record that was opened at `base`, and pops it. */
static bool write_slots(struct encoder *encoder, const struct plan_type *record, size_t base,
                        unsigned depth)
{
    /* The most that put_usual writes past its `end` and keeps. */
    enum { SLACK = 1 + LONGEST_VARINT };
    const struct plan_field *fields = record->fields;
    for (uint32_t i = 0, count = record->count; i < count; i++) {
        char *to = buffer_reserve(&encoder->out, SLACK), *next;
        const char *end = encoder->out.data + encoder->out.room - SLACK;
        const struct member **slots = encoder->stack + base;
        for (; i < count && (next = put_usual(to, end, &fields[i], slots[i])) != NULL; i++)
            to = next;
        buffer_advance_to(&encoder->out, to);
        if (i < count && !write_field(encoder, record, base, i, depth))
            return false;
    }
    if (record->extra == NULL)
        encoder->fields_left_out += encoder->stack_len - base - record->count;
    encoder->stack_len = base;
    return true;
}

static bool write_record(struct encoder *encoder, const struct plan_type *record,
                         const struct value *object, unsigned depth)
{
    size_t base = open_record(encoder, record, object->len);
    return bind(encoder, record, base, object->members, object->len, depth) &&
           write_slots(encoder, record, base, depth);
}

/* An array or a map. */
static bool write_items(struct encoder *encoder, const struct plan_type *type,
                        const struct value *value, unsigned depth)
{
    if (value->len > 0)
        pack_signed(&encoder->out, value->len);
    for (uint32_t i = 0; i < value->len; i++) {
        struct span key = { 0 };
        if (type->kind == PLAN_MAP) {
            key = name_span(&value->members[i].name);
            encoder->repaired_bytes += scalar_write_string(&encoder->out, key);
        }
        const struct value *item =
            type->kind == PLAN_MAP ? &value->members[i].value : &value->items[i];
        if (!write_value(encoder, type->items, item, depth))
            return misfit_under(encoder, key, i);
    }
    pack_signed(&encoder->out, 0);
    return true;
}

static bool has_fields_for(const struct plan_type *record, const struct value *object)
{
    for (uint32_t i = 0; i < object->len; i++)
        if (plan_find(record, &object->members[i].name)->name.text == NULL)
            return false;
    return true;
}

/* The order in which a union's branches are tried. */
enum rank { RANK_EXACT, RANK_AKIN, RANK_CONVERTED, RANK_NEVER };

static enum rank rank_of(const struct plan_type *choice, const struct plan_type *branch,
                         const struct value *value, enum plan_kind natural)
{
    bool is_text = value->kind == VALUE_STRING;
    switch (branch->kind) {
    case PLAN_NULL:
    case PLAN_ARRAY:
        return natural == branch->kind ? RANK_EXACT : RANK_NEVER;
    case PLAN_MAP:
        return natural == PLAN_RECORD ? RANK_EXACT : RANK_NEVER;
    case PLAN_RECORD:
        if (natural != PLAN_RECORD)
            return RANK_NEVER;
        return choice->object_branches == 1 || has_fields_for(branch, value) ? RANK_EXACT
                                                                             : RANK_AKIN;
    default:
        break;
    }
    if (is_container(value))
        return RANK_NEVER;
    if (branch->kind == natural || (branch->kind == PLAN_INT && natural == PLAN_LONG) ||
        (branch->kind == PLAN_ENUM && is_text))
        return RANK_EXACT;
    /* A number stays a number, and text stays text, if the union allows. */
    bool holds_text = branch->kind >= PLAN_BYTES && branch->precision == 0;
    return holds_text == is_text ? RANK_AKIN : RANK_CONVERTED;
}

static bool try_branches(struct encoder *encoder, const struct plan_type *type,
                         const struct value *value, enum plan_kind natural, unsigned depth)
{
    size_t len = encoder->out.len, stack_len = encoder->stack_len;
    uint64_t repaired_bytes = encoder->repaired_bytes, fields_left_out = encoder->fields_left_out;
    enum rank worst = encoder->plan->inferred ? RANK_EXACT : RANK_CONVERTED;
    bool failed_inside = false;
    for (enum rank rank = RANK_EXACT; rank <= worst; rank++) {
        for (uint32_t i = 0; i < type->count; i++) {
            if (rank_of(type, type->branches[i], value, natural) != rank)
                continue;
            if (failed_inside && ++encoder->retries > MAX_RETRIES)
                return complain(encoder, "the Avro schema's unions of records have too many ways "
                                         "to match this event");
            pack_signed(&encoder->out, i);
            if (write_value(encoder, type->branches[i], value, depth))
                return true;
            if (encoder->complaint != NULL)
                return false;
            failed_inside = is_container(value);
            encoder->out.len = len;
            encoder->stack_len = stack_len;
            encoder->repaired_bytes = repaired_bytes;
            encoder->fields_left_out = fields_left_out;
        }
    }
    return failed_inside ? false : misfit(encoder, type, value);
}

static bool write_value(struct encoder *encoder, const struct plan_type *type,
                        const struct value *value, unsigned depth)
{
    if (type->kind == PLAN_UNION) {
        enum plan_kind natural = scalar_natural_kind(value);
        uint32_t branch = type->sole_branch[natural];
        if (branch-- == 0)
            return try_branches(encoder, type, value, natural, depth);
        pack_signed(&encoder->out, branch);
        type = type->branches[branch];
    }
    if (type->kind == PLAN_RECORD && value->kind == VALUE_OBJECT)
        return write_record(encoder, type, value, depth + 1);
    if ((type->kind == PLAN_ARRAY && value->kind == VALUE_ARRAY) ||
        (type->kind == PLAN_MAP && value->kind == VALUE_OBJECT))
        return write_items(encoder, type, value, depth + 1);
    bool spelt = encoder->writing_default && (type->kind == PLAN_BYTES || type->kind == PLAN_FIXED);
    bool written = spelt ? scalar_write_spelt_bytes(&encoder->out, type, value)
                         : scalar_write(&encoder->out, type, value, &encoder->repaired_bytes);
    return written || misfit(encoder, type, value);
}

/* Fills the slots that the engine supplies. Returns a bit for each kind of field that it used. */
static unsigned supply(struct encoder *encoder, const struct event *event,
                       const struct origin *origin)
{
    unsigned used = 0;
    for (uint32_t i = 0; i < encoder->plan->supply_count; i++) {
        const struct plan_supply *supply = &encoder->plan->supplies[i];
        struct value *value = &encoder->supplied[i].value;
        if (encoder->stack[supply->index] != NULL)
            continue;
        int64_t ms = floor_div(event->time_ns, NS_PER_MS);
        if (supply->remainder)
            *value = value_integer((event->time_ns % NS_PER_MS + NS_PER_MS) % NS_PER_MS);
        else if (supply->unit_ns == NS_PER_MS) /* dividing by a constant is far quicker */
            *value = value_integer(ms);
        else if (supply->unit_ns != 0)
            *value = value_integer(floor_div(event->time_ns, supply->unit_ns));
        else if (!field_read(&supply->from, event, origin, value))
            continue;
        encoder->stack[supply->index] = &encoder->supplied[i];
        used |= 1U << supply->from.is;
    }
    return used;
}

/* Whether the schema takes a field of the event's own, as opposed to one that its source added. */
static bool takes_a_field(const struct plan_type *root, const struct event *event,
                          const struct origin *origin)
{
    for (uint32_t i = 0; i < event->count; i++) {
        const struct name *name = &event->fields[i].name;
        if (plan_find(root, name)->name.text != NULL &&
            members_find(origin->fields.members, origin->fields.len, name) == NULL)
            return true;
    }
    return false;
}

static bool write_event(struct encoder *encoder, const struct extras *extras,
                        const struct event *event, const struct origin *origin)
{
    const struct plan *plan = encoder->plan;
    const struct plan_type *root = plan->root;
    if (plan->inferred && !plan->has_nanos && event->time_ns % NS_PER_MS != 0)
        return complain(encoder, "the inferred Avro schema has no place for its exact time");

    struct member added[2];
    open_record(encoder, root, event->count + G_N_ELEMENTS(added));
    if (!bind(encoder, root, 0, event->fields, event->count, 0))
        return false;
    unsigned supplied = supply(encoder, event, origin);

    bool text_lost = false;
    uint32_t count = extras_collect(extras, event, &encoder->scratch, added);
    for (uint32_t i = 0; i < count; i++) {
        bool is_error = event->error != NULL && i == count - 1;
        const struct plan_key *key = plan_find(root, &added[i].name);
        if (key->name.text != NULL && encoder->stack[key->index] == NULL) {
            encoder->stack[key->index] = &added[i];
        } else if (!(supplied & 1U << (is_error ? FIELD_ERROR : FIELD_RAW))) {
            text_lost |= !is_error && root->extra == NULL;
            if (!leave_over(encoder, root, &added[i], 0))
                return false;
        }
    }
    if (text_lost && event->error != NULL)
        return complain(encoder, arena_printf(&encoder->scratch,
                                              "%s; the Avro schema has no \"_raw\" field to keep "
                                              "the text of such an event",
                                              event->error));
    if (text_lost && !(event->flags & EVENT_CONSUMED) && !takes_a_field(root, event, origin))
        return complain(encoder, "the Avro schema has no place for its text or its fields; parse "
                                 "it first, or add a \"message\" field");
    return write_slots(encoder, root, 0, 0);
}

static void encoder_free(struct encoder *encoder)
{
    buffer_free(&encoder->text);
    arena_free(&encoder->scratch);
    g_free(encoder->stack);
}

bool plan_encode(const struct plan *plan, const struct extras *extras, const struct batch *batch,
                 struct records *records, bool may_grow)
{
    struct encoder encoder = { .plan = plan, .out = records->buffer };
    encoder.supplied = arena_alloc(&encoder.scratch, plan->supply_count * sizeof(struct member));
    /* A record is usually about as long as its text, so this mostly saves growing the buffer. */
    size_t text_bytes = 0;
    for (uint32_t i = 0; i < records->count; i++)
        text_bytes += batch->events[records->order[i]].raw_len;
    buffer_reserve(&encoder.out, text_bytes);

    uint64_t repaired_bytes = 0, fields_left_out = 0;
    uint32_t written = 0;
    bool must_grow = false;
    for (uint32_t i = 0; i < records->count && !must_grow; i++) {
        uint32_t index = records->order[i];
        size_t start = encoder.out.len;
        encoder.repaired_bytes = encoder.fields_left_out = encoder.stack_len = encoder.retries = 0;
        encoder.complaint = NULL;
        if (write_event(&encoder, extras, &batch->events[index], &batch->origin)) {
            records->order[written] = index;
            records->ends[written++] = (uint32_t)encoder.out.len;
            repaired_bytes += encoder.repaired_bytes;
            fields_left_out += encoder.fields_left_out;
        } else if (may_grow) {
            must_grow = true;
            encoder.out.len = 0;
        } else {
            records_reject(records, index, describe_misfit(&encoder));
            encoder.out.len = start;
        }
    }
    records->buffer = encoder.out;
    encoder_free(&encoder);
    if (must_grow)
        return false;
    records->count = written;
    records->bytes = buffer_span(&records->buffer);
    records->repaired_bytes += repaired_bytes;
    records->fields_left_out += fields_left_out;
    return true;
}

bool plan_encode_default(const struct plan_type *type, const struct value *value,
                         struct buffer *out)
{
    static const struct plan no_plan;
    struct encoder encoder = { .plan = &no_plan, .out = *out, .writing_default = true };
    bool written = write_value(&encoder, type, value, 0);
    *out = encoder.out;
    encoder_free(&encoder);
    return written;
}
