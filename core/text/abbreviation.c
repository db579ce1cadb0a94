#include "text/abbreviation.h"

#include <stdlib.h>

/* In alphabetical order. */
static const struct known_abbreviation known[] = {
    { "ACDT", false, 630 },  { "ACST", false, 570 }, { "ADT", true, 0 },
    { "AEDT", false, 660 },  { "AEST", false, 600 }, { "AKDT", false, -480 },
    { "AKST", false, -540 }, { "AST", true, 0 },     { "AWST", false, 480 },
    { "BRT", false, -180 },  { "BST", true, 0 },     { "CAT", false, 120 },
    { "CDT", false, -300 },  { "CEST", false, 120 }, { "CET", false, 60 },
    { "CST", true, 0 },      { "EAT", false, 180 },  { "EDT", false, -240 },
    { "EEST", false, 180 },  { "EET", false, 120 },  { "EST", false, -300 },
    { "GST", true, 0 },      { "HKT", false, 480 },  { "HST", false, -600 },
    { "ICT", false, 420 },   { "IDT", false, 180 },  { "IST", true, 0 },
    { "JST", false, 540 },   { "KST", false, 540 },  { "MDT", false, -360 },
    { "MEST", false, 120 },  { "MET", false, 60 },   { "MSK", false, 180 },
    { "MST", false, -420 },  { "NDT", false, -150 }, { "NST", false, -210 },
    { "NZDT", false, 780 },  { "NZST", false, 720 }, { "PDT", false, -420 },
    { "PKT", false, 300 },   { "PST", false, -480 }, { "SAST", false, 120 },
    { "SGT", false, 480 },   { "SST", true, 0 },     { "WAT", false, 60 },
    { "WEST", false, 60 },   { "WET", false, 0 },    { "WIB", false, 420 },
};

static int compare(const void *text, const void *entry)
{
    return memcmp(text, ((const struct known_abbreviation *)entry)->text, sizeof known->text);
}

const struct known_abbreviation *abbreviation_find(struct span word)
{
    char text[sizeof known->text] = { 0 };
    if (word.len < 3 || word.len >= sizeof text)
        return NULL;
    memcpy(text, word.ptr, word.len);
    return bsearch(text, known, sizeof known / sizeof *known, sizeof *known, compare);
}
