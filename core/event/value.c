#include "event/value.h"

/* Up to here, comparing every pair costs less than building a table. */
enum { FEW_MEMBERS = 16 };

double value_to_double(const struct value *value)
{
    if (value->kind == VALUE_INTEGER)
        return (double)value->integer;
    if (value->kind == VALUE_FLOAT)
        return value->number;
    char small[64] = "";
    g_autofree char *large = value->len < sizeof small ? NULL : g_strndup(value->text, value->len);
    return g_ascii_strtod(large ? large : memcpy(small, value->text, value->len), NULL);
}

uint32_t members_drop_repeats(struct member *members, uint32_t count)
{
    uint32_t mask = count <= FEW_MEMBERS ? 0 : (2U << g_bit_storage(count)) - 1;
    g_autofree struct member **table = mask ? g_new0(struct member *, (size_t)mask + 1) : NULL;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < count; i++) {
        const struct name *name = &members[i].name;
        struct member *earlier;
        if (table == NULL) {
            earlier = members_find(members, kept, name);
        } else {
            uint32_t slot = name->hash & mask;
            while ((earlier = table[slot]) != NULL && !name_equal(&earlier->name, name))
                slot = (slot + 1) & mask;
            if (earlier == NULL)
                table[slot] = &members[kept];
        }
        if (earlier != NULL)
            earlier->value = members[i].value;
        else
            members[kept++] = members[i];
    }
    return kept;
}

const struct value *value_get(const struct value *object, const char *key)
{
    if (object == NULL || object->kind != VALUE_OBJECT)
        return NULL;
    struct name name = name_of(span_of(key));
    const struct member *member = members_find(object->members, object->len, &name);
    return member ? &member->value : NULL;
}

struct value value_copy(struct arena *arena, const struct value *value)
{
    struct value copy = *value;
    if (value->kind == VALUE_STRING || value->kind == VALUE_DECIMAL) {
        copy.text = arena_text(arena, value_span(value));
    } else if (value->kind == VALUE_ARRAY) {
        copy.items = arena_alloc(arena, value->len * sizeof *copy.items);
        for (uint32_t i = 0; i < value->len; i++)
            copy.items[i] = value_copy(arena, &value->items[i]);
    } else if (value->kind == VALUE_OBJECT) {
        copy.members = arena_alloc(arena, value->len * sizeof *copy.members);
        for (uint32_t i = 0; i < value->len; i++)
            copy.members[i] = (struct member){ name_copy(arena, &value->members[i].name),
                                               value_copy(arena, &value->members[i].value) };
    }
    return copy;
}

const char *value_kind_name(const struct value *value)
{
    static const char *const names[] = { "null",     "a boolean", "an integer", "a float",
                                         "a number", "a string",  "an array",   "an object" };
    return names[value->kind];
}
