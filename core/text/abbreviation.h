/* The zone abbreviations that logs commonly state. */
#pragma once

#include "base/span.h"

struct known_abbreviation {
    char text[5];
    bool ambiguous; /* it has several meanings in wide use, and so no offset */
    int16_t minutes_east;
};

/* NULL if the word is not one. */
const struct known_abbreviation *abbreviation_find(struct span word);
