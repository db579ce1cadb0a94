/* Something that is tried again for ever, with a capped and jittered backoff. All zeros to start.
 */
#pragma once

#include <stdint.h>

struct retry {
    char *error; /* NULL while all is well */
    int64_t since_ms, next_ms, delay_ms;
};

/* Takes `error`, logs it if it is new, and sets when to try again. */
void retry_fail(struct retry *retry, const char *place, char *error);

/* Logs the recovery, unless `place` is NULL. */
void retry_succeed(struct retry *retry, const char *place);
