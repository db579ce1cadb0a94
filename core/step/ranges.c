#include "step/ranges.h"

#include "text/number.h"

#include <arpa/inet.h>
#include <stdlib.h>

enum { IPV4_PREFIX = 96, IPV4_MARK = 0xFFFF };

static unsigned __int128 masked(unsigned __int128 address, uint32_t prefix)
{
    return prefix == 0 ? 0 : address >> (128 - prefix) << (128 - prefix);
}

bool range_read(struct span text, struct range *range)
{
    const char *slash = memchr(text.ptr, '/', text.len);
    struct span address = slash ? span_between(text.ptr, slash) : text;
    char terminated[INET6_ADDRSTRLEN];
    if (address.len >= sizeof terminated)
        return false;
    *(char *)mempcpy(terminated, address.ptr, address.len) = '\0';

    bool is_ipv6 = memchr(address.ptr, ':', address.len) != NULL;
    int64_t bits = is_ipv6 ? 128 : 32, prefix = bits;
    uint32_t words[4] = { 0, 0, htonl(IPV4_MARK), 0 };
    if (inet_pton(is_ipv6 ? AF_INET6 : AF_INET, terminated, is_ipv6 ? words : words + 3) != 1 ||
        (slash && !number_read_integer(span_between(slash + 1, span_end(text)), &prefix)) ||
        prefix < 0 || prefix > bits)
        return false;
    *range = (struct range){ .prefix = (uint32_t)(128 - bits + prefix) };
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        range->first = range->first << 32 | ntohl(words[i]);
    range->first = masked(range->first, range->prefix);
    return true;
}

static int compare(const void *first, const void *second)
{
    const struct range *a = first, *b = second;
    if (a->first != b->first)
        return a->first < b->first ? -1 : 1;
    if (a->prefix != b->prefix)
        return a->prefix < b->prefix ? -1 : 1;
    return (a->rule > b->rule) - (a->rule < b->rule);
}

/* Two ranges are either apart or one inside the other, so what holds `wanted` is the nearest range
 * before it, or one that holds that. */
static const struct range *widen(const struct range *range, const struct range *wanted)
{
    while (range != NULL &&
           (range->prefix > wanted->prefix || masked(wanted->first, range->prefix) != range->first))
        range = range->wider;
    return range;
}

void ranges_sort(struct range *ranges, size_t count)
{
    if (count > 0)
        qsort(ranges, count, sizeof *ranges, compare);
    for (size_t i = 1; i < count; i++) {
        const struct range *wider = widen(&ranges[i - 1], &ranges[i]);
        ranges[i].wider = wider && wider->prefix == ranges[i].prefix ? wider->wider : wider;
    }
}

const struct range *ranges_find(const struct range *ranges, size_t count,
                                const struct range *wanted)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (ranges[middle].first <= wanted->first)
            low = middle + 1;
        else
            count = middle;
    }
    const struct range *found = widen(low > 0 ? &ranges[low - 1] : NULL, wanted);
    /* An IPv6 range such as ::/0 does not speak for IPv4. */
    bool is_ipv4 = wanted->first >> 32 == IPV4_MARK;
    return found && is_ipv4 && found->prefix < IPV4_PREFIX ? NULL : found;
}
