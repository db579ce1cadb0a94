#include "base/clock.h"

#include <stdatomic.h>

static _Atomic int64_t fixed_ns;

int64_t clock_wall_ns(void)
{
    int64_t fixed = fixed_ns;
    return fixed != 0 ? fixed : clock_read_ns(CLOCK_REALTIME) / NS_PER_MS * NS_PER_MS;
}

void clock_fix(int64_t time_ns)
{
    fixed_ns = time_ns;
}
