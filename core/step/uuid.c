/* The "uuid" primitive: an id that depends only on where the event came from. */
#include "step/edit.h"
#include "step/primitives.h"

#include "event/options.h"

enum { UUID_LENGTH = 36 };

/* A generation is random, so the hash is as good as the random bits of version 4. */
static void write_uuid(char *out, uint64_t generation, const struct event *event, uint64_t seed)
{
    uint64_t identity[] = { GUINT64_TO_LE(generation), GUINT64_TO_LE(event->offset),
                            GUINT64_TO_LE(event->lineage) };
    XXH128_canonical_t bits;
    XXH128_canonicalFromHash(&bits, XXH3_128bits_withSeed(identity, sizeof identity, seed));
    bits.digest[6] = (bits.digest[6] & 0x0F) | 0x40;
    bits.digest[8] = (bits.digest[8] & 0x3F) | 0x80;
    for (size_t i = 0; i < sizeof bits.digest; i++) {
        if (i == 4 || i == 6 || i == 8 || i == 10)
            *out++ = '-';
        *out++ = "0123456789abcdef"[bits.digest[i] >> 4];
        *out++ = "0123456789abcdef"[bits.digest[i] & 15];
    }
}

static void uuid_run(struct step *step, struct step_run *run)
{
    const struct value *options = &((struct edit *)step)->options;
    struct batch *batch = run->batch;
    struct name name = name_of(option_span(options, "field"));
    name = name_copy(&batch->arena, &name);
    struct span prefix = option_span(options, "prefix");
    bool only_absent = option_integer(options, "only_absent");
    for (struct event *event = batch->events; event < batch->events + batch->count; event++) {
        if (only_absent && event_get(event, &name) != NULL)
            continue;
        char *id = arena_alloc(&batch->arena, prefix.len + UUID_LENGTH);
        write_uuid(mempcpy(id, prefix.ptr, prefix.len), batch->origin.generation, event, name.hash);
        event_set(event, &batch->arena, &name,
                  value_string((struct span){ id, prefix.len + UUID_LENGTH }));
    }
}

struct step *uuid_step_new(const struct value *options, char **error)
{
    static const struct step_ops ops = { uuid_run, edit_free };
    if (!edit_check_name(option_span(options, "field"), error))
        return NULL;
    return edit_new(sizeof(struct edit), &ops, options, error);
}
