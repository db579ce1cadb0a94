/* What the primitives that edit or filter events share. */
#pragma once

#include "base/buffer.h"
#include "step/step.h"
#include "text/regex.h"

struct edit {
    struct step step;
    struct arena arena;
    struct value options; /* its own copy */
    struct regex **patterns;
    uint32_t pattern_count;
};

/* A zeroed step of `size` bytes that starts with a struct edit, with the option "patterns"
 * compiled. `edit_free` serves as its `free`. */
void *edit_new(size_t size, const struct step_ops *ops, const struct value *options, char **error);
void edit_free(struct step *step);

/* The field that an option names, or `_raw` if it is absent. */
struct field edit_field(const struct edit *edit, const char *option);

/* Refuses the names that the engine owns. */
bool edit_check_name(struct span name, char **error);

/* A value as text: a string as it is, and anything else as JSON, which is written to `spare`. */
struct span edit_text_of(const struct value *value, struct buffer *spare);

/* As edit_text_of, for a field. False if it is absent or null. */
bool edit_read(const struct field *field, const struct event *event, const struct batch *batch,
               struct buffer *spare, struct span *text);

/* REGEX_MATCH if any of the patterns is found in the padded text. */
enum regex_result edit_search(const struct edit *edit, struct span text);

/* Gives the event an `_error` that starts with the option "name", and counts it. */
void edit_fail(const struct edit *edit, struct step_run *run, struct event *event,
               const char *problem);

#define EDIT_GAVE_UP "the match limit was reached by its pattern"

/* Where to look for the match after `match`. */
static inline size_t edit_after(struct span text, struct span match)
{
    return (size_t)(span_end(match) - text.ptr) + (match.len == 0);
}
