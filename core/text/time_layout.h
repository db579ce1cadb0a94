/* The inside of a time layout, for the files that compile, read and write with one. */
#pragma once

#include "text/time.h"

struct time_format {
    struct time_directive *directives;
    size_t count;
};

struct time_layout {
    struct arena arena;
    struct time_format *formats;
    uint32_t format_count;
    const struct zone *zone;
    int year;            /* 0 to work it out */
    struct value months; /* an array of no arrays or twelve */
    struct abbreviation {
        struct span text;
        const struct zone *zone;
    } * abbreviations;
    uint32_t abbreviation_count;
};

/* What a directive that stands for several others means, or NULL. */
const char *time_shorthand(char letter);
