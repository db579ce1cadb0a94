#include "base/retry.h"

#include "base/clock.h"
#include "base/log.h"

enum { FIRST_RETRY_MS = 50, LONGEST_RETRY_MS = 2000 };

void retry_fail(struct retry *retry, const char *place, char *error)
{
    int64_t now = clock_steady_ms();
    if (g_strcmp0(retry->error, error) != 0)
        log_error("%s: %s; its events are kept, and it will be tried again", place, error);
    if (retry->error == NULL)
        *retry = (struct retry){ .since_ms = now };
    g_free(retry->error);
    retry->error = error;
    retry->delay_ms = CLAMP(retry->delay_ms * 2, FIRST_RETRY_MS, LONGEST_RETRY_MS);
    retry->next_ms = now + (int64_t)((double)retry->delay_ms * g_random_double_range(0.5, 1));
}

void retry_succeed(struct retry *retry, const char *place)
{
    if (retry->error != NULL && place != NULL)
        log_info("%s: working again", place);
    g_free(retry->error);
    *retry = (struct retry){ 0 };
}
