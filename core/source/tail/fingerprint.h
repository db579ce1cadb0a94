/* A position in a file's content, with enough of that content to recognise it anywhere. */
#pragma once

#include "source/tail/content.h"

enum {
    SAMPLE_BYTES = 256,
    /* Content that matches up to here is taken for the same, whatever the file is called. */
    CONVINCING_BYTES = 1024,
};

struct sample {
    size_t len;
    char bytes[SAMPLE_BYTES];
};

struct fingerprint {
    uint64_t offset;
    struct sample head; /* the first bytes, which may reach past the offset */
    struct sample tail; /* the last bytes before the offset */
};

static inline struct span sample_span(const struct sample *sample)
{
    return (struct span){ sample->bytes, sample->len };
}

/* Reads the bytes before `end`, or those of them that are there. */
bool sample_read(struct sample *sample, struct content *content, uint64_t end);

/* Reads the first bytes, after finding out whether the content is gzip. */
bool sample_read_head(struct sample *head, struct content *content);

/* Whether one is the start of the other. */
bool samples_agree(const struct sample *a, const struct sample *b);

/* Takes on a newly read head, but for NULs at its end, which may be data still on its way. */
void fingerprint_set_head(struct fingerprint *print, const struct sample *head);

void fingerprint_advance(struct fingerprint *print, struct span bytes);
void fingerprint_pass_hole(struct fingerprint *print, uint64_t len);

enum likeness {
    LIKE_NOT,
    LIKE_UNDECIDED, /* it could not be read, or is an archive that does not reach the offset yet */
    LIKE_SHORTER,   /* it starts alike, and ends before the offset */
    LIKE_SAME,
};

/* `head` is the content's. */
enum likeness fingerprint_compare(const struct fingerprint *print, struct content *content,
                                  const struct sample *head);

/* Whether `copy` holds the start of `original`, going by its last bytes, and how many bytes that
 * shows to be alike. 0 if it does not. */
uint64_t content_copied_bytes(struct content *copy, struct content *original);

/* The length of `bytes` without the NULs at its end. */
size_t len_before_nuls(struct span bytes);
