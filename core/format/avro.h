/* The parts of the Avro format. A schema, the user's or an inferred one, is compiled into a plan,
 * and the encoder walks a plan and an event together. docs/formats.md gives the rules. */
#pragma once

#include "base/pack.h"
#include "format/format.h"

/* Attributes of a record's field. The first names the event's field, where Avro could not spell
 * it; the second is "time", "nanos", "extra" or "headers", for a field that the encoder fills. */
#define PLAN_KEY_ATTRIBUTE "runnel.field"
#define PLAN_ROLE_ATTRIBUTE "runnel.holds"

enum plan_kind {
    PLAN_NULL,
    PLAN_BOOLEAN,
    PLAN_INT,
    PLAN_LONG,
    PLAN_FLOAT,
    PLAN_DOUBLE,
    PLAN_BYTES,
    PLAN_STRING,
    PLAN_FIXED,
    PLAN_ENUM,
    PLAN_ARRAY,
    PLAN_MAP,
    PLAN_RECORD,
    PLAN_UNION
};

enum { PLAN_MAX_PRECISION = 76 };

/* A slot of an open-addressed table, from a name to a record's field or an enum's symbol. */
struct plan_key {
    struct name name;         /* text is NULL in an empty slot */
    uint64_t head, head_mask; /* the name's first bytes, and which of them count */
    uint32_t index;
    bool is_alias;
};

struct plan_type {
    enum plan_kind kind;
    const char *label; /* for messages */
    uint32_t count;    /* of fields, branches, or a fixed's bytes */
    struct plan_field *fields;
    const struct plan_type **branches;
    const struct plan_type *items; /* of an array or map */
    struct plan_key *keys;
    uint32_t key_mask;
    /* For each field and one past the last, a copy of its key; one that no name has if it has none.
     */
    struct plan_key *ordered_keys;
    const struct plan_field *extra; /* takes the members that have no field; or NULL */
    bool extra_is_plain;            /* it takes strings as they are, not as JSON */
    uint32_t object_branches;       /* how many of a union's are records or maps */
    /* For a union: one more than the branch that alone takes each kind of value; otherwise 0. */
    uint8_t sole_branch[PLAN_UNION];
    int64_t unit_ns;           /* of a timestamp or date; otherwise 0 */
    uint32_t precision, scale; /* of a decimal; otherwise 0 */
};

/* How a field takes the commonest values with no search: `len` is 1 if `branch` comes first. */
struct plan_shortcut {
    bool open;
    uint8_t len;
    char branch;
};

struct plan_field {
    const struct plan_type *type;
    struct plan_shortcut string, integer;
    struct span absent; /* encoded and padded; ptr is NULL if the field is required */
    struct span key;
};

/* A field of the outermost record that the engine fills when the event does not. */
struct plan_supply {
    uint32_t index;
    struct field from;
    int64_t unit_ns; /* for the time */
    bool remainder;  /* the nanoseconds past the millisecond, in place of the time */
};

struct plan {
    struct arena arena;
    struct span schema;
    const struct plan_type *root;
    struct plan_supply *supplies;
    uint32_t supply_count;
    bool has_nanos;
    bool inferred; /* so nothing is converted or left out: the schema must grow instead */
    bool full;     /* inferred, and may gain no more fields */
};

/* Avro's numbers are those of pack_signed, and so are its lengths. */
static inline void pack_avro_bytes(struct buffer *out, struct span bytes)
{
    pack_signed(out, (int64_t)bytes.len);
    buffer_add(out, bytes);
}

/* avro_plan.c. `plan` starts as zeros, and its arena is the caller's to free even on failure. */
bool plan_compile(struct plan *plan, struct span schema, char **error);

/* Most names fit one word, which padding lets us load whole. */
ALWAYS_INLINE bool plan_key_is(const struct plan_key *key, const struct name *name)
{
    uint64_t head;
    memcpy(&head, name->text, sizeof head);
    if (key->name.hash != name->hash || key->name.len != name->len ||
        (head & key->head_mask) != key->head)
        return false;
    for (size_t at = sizeof head; at < name->len; at += sizeof head) {
        size_t from = MIN(at, name->len - sizeof head);
        if (memcmp(key->name.text + from, name->text + from, sizeof head) != 0)
            return false;
    }
    return true;
}

/* The slot that has the padded name, or else the empty one where it belongs. */
ALWAYS_INLINE struct plan_key *plan_find(const struct plan_type *type, const struct name *name)
{
    for (uint32_t slot = name->hash;; slot++) {
        struct plan_key *key = &type->keys[slot & type->key_mask];
        if (key->name.text == NULL || plan_key_is(key, name))
            return key;
    }
}

/* avro_scalar.c */

/* Appends `value` as a type that holds no others. False, with nothing appended, if that would lose
 * something. */
bool scalar_write(struct buffer *out, const struct plan_type *type, const struct value *value,
                  uint64_t *repaired_bytes);

/* Appends padded text as a string, and returns how many invalid bytes it replaced. */
size_t scalar_write_string(struct buffer *out, struct span text);

/* Appends bytes or a fixed as a schema spells their defaults: one character for each byte. */
bool scalar_write_spelt_bytes(struct buffer *out, const struct plan_type *type,
                              const struct value *value);

/* The type that holds a value as it is. Numbers that no long or double can hold are strings. */
enum plan_kind scalar_natural_kind(const struct value *value);

/* avro_encode.c */

/* Fills in all of `records` but the header and edition. An event that does not fit is rejected;
 * but with `may_grow` the result is then false, and `records` is as it was. */
bool plan_encode(const struct plan *plan, const struct extras *extras, const struct batch *batch,
                 struct records *records, bool may_grow);
bool plan_encode_default(const struct plan_type *type, const struct value *value,
                         struct buffer *out);

/* avro_infer.c. An inference is not safe to share between threads. */
struct inference;

struct inference *inference_new(void);
void inference_free(struct inference *inference);

/* Makes room for the events that `records` lists. True if that changed the schema. */
bool inference_grow(struct inference *inference, const struct extras *extras,
                    const struct batch *batch, const struct records *records);

/* Compiles the schema so far into `plan`, which starts as zeros. */
void inference_compile(const struct inference *inference, struct plan *plan);

/* `depth` counts the containers around a value, not counting the event. A member that is too deep,
 * or whose key cannot name a field, always goes to the extra map. */
bool inference_too_deep(const struct value *value, unsigned depth);
bool inference_can_name(const struct name *key);

/* avro_container.c */
struct container_codec {
    const char *name;
    enum compression compression;
};

/* NULL if there is no such codec. */
const struct container_codec *container_codec_find(const char *name);
GBytes *container_header(const struct container_codec *codec, struct span schema, uint64_t salt);
void container_add_block(const struct container_codec *codec, GBytes *header, struct span records,
                         uint32_t count, struct buffer *out);
