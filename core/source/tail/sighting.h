/* The files that one scan comes across. */
#pragma once

#include "source/tail/tail.h"

/* By what right a file is looked at. Each later kind has fewer. */
enum standing {
    SIGHTED_AT_PATH,   /* it is at its family's path */
    SIGHTED_MATCHED,   /* it is named as a rotation, and a pattern matches it */
    SIGHTED_ROTATION,  /* it is named as a rotation */
    SIGHTED_BYSTANDER, /* it could be where a missing track went, but is never read as new */
};

struct sighting {
    const char *path;
    struct file_facts facts;
    struct family *family;
    enum standing standing;
    bool resolved; /* the path has no symbolic links in it */
    bool settled;  /* this scan has no more to do with it */
};

/* list.c: the sightings, in an array to g_array_unref, with their paths in the arena. Every matched
 * file gets a family. */
GArray *tail_list_files(struct tail_lane *lane, struct arena *arena);

/* scan.c: records that the track's file is the one sighted. */
void track_place(struct track *track, const struct sighting *sighting);

/* identify.c: decides what each of the sightings is that no track has claimed. */
void tail_identify(struct tail_lane *lane, GPtrArray *strangers);

/* The sighting's path without symbolic links, to g_free. */
char *sighting_location(const struct sighting *sighting);

static inline bool track_is_sought(const struct track *track)
{
    return track->whereabouts == TRACK_ADRIFT || track->whereabouts == TRACK_MISSING;
}
