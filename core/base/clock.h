#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SECOND INT64_C(1000000000)

static inline int64_t timespec_ns(struct timespec time)
{
    return time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

static inline int64_t clock_read_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return timespec_ns(now);
}

/* For intervals and deadlines. */
static inline int64_t clock_steady_ms(void)
{
    return clock_read_ns(CLOCK_MONOTONIC) / NS_PER_MS;
}

/* Since the epoch, in whole milliseconds: finer digits would only lengthen the output. */
int64_t clock_wall_ns(void);

/* Stops that clock at a time, for a test; 0 lets it run again. */
void clock_fix(int64_t time_ns);

/* Division that rounds down, also for times before the epoch. */
static inline int64_t floor_div(int64_t value, int64_t unit)
{
    return value / unit - (value % unit < 0);
}
