/* The values that redaction has found in one event, and the search for their other copies. */
#pragma once

#include "step/marked.h"

enum { MOST_SECRETS = 256 };

struct secrets {
    struct secret {
        struct span text;
        bool in_raw;     /* it has been marked in the event's text */
        bool by_pattern; /* so a field that holds it may have any name */
    } each[MOST_SECRETS];
    uint32_t count;
    bool overflowed; /* one that is not marked in the event's text was left out */
};

/* Borrows the secret's text, which is padded. */
void secrets_add(struct secrets *secrets, struct secret secret);

/* A short value occurs by chance too often, so it is sought only where it is most likely meant. */
enum secrets_place {
    SECRETS_IN_RAW,
    SECRETS_IN_FIELD,
    SECRETS_IN_ERROR,    /* which may quote just the start of one */
    SECRETS_SHORT_IN_RAW /* last, so that fields do not inherit its marks */
};

void secrets_mark(struct secrets *secrets, struct marked *marked, struct arena *arena,
                  enum secrets_place place);

bool secrets_may_be_in_integer(const struct secrets *secrets);
bool secrets_all_in_raw(const struct secrets *secrets);
