#include "source/newlines.h"

#include "text/scan.h"

#include <glib.h>

enum { BLOCK = 64 };

/* Bit i of the result stands for at[i]. */
typedef uint64_t block_scanner(const char *at);

ALWAYS_INLINE size_t find_with(block_scanner *scan, struct newlines *found, struct span text)
{
    size_t count = 0;
    for (size_t block = 0; block < text.len; block += BLOCK) {
        uint64_t mask = scan(text.ptr + block);
        /* An entry is stored even if there is no hit, which saves a branch, but is not counted. */
        do {
            found->at[count] = (uint16_t)(block + (size_t)__builtin_ctzll(mask | 1ULL << 63));
            count += mask != 0;
            mask &= mask - 1;
        } while (G_UNLIKELY(mask != 0));
    }
    while (count > 0 && found->at[count - 1] >= text.len)
        count--;
    return count;
}

ALWAYS_INLINE uint64_t scan_narrow(const char *at)
{
    uint64_t mask = 0;
    for (size_t i = 0; i < BLOCK; i += SCAN_WIDTH)
        mask |= (uint64_t)scan_equal(at + i, '\n') << i;
    return mask;
}

#if defined(__x86_64__) && !defined(RUNNEL_PORTABLE)
#include <immintrin.h>

#define WIDE __attribute__((target("avx2,bmi")))

WIDE ALWAYS_INLINE uint64_t scan_half(const char *at)
{
    __m256i bytes = _mm256_loadu_si256((const __m256i *)(const void *)at);
    return (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, _mm256_set1_epi8('\n')));
}

WIDE ALWAYS_INLINE uint64_t scan_wide(const char *at)
{
    return scan_half(at) | scan_half(at + BLOCK / 2) << BLOCK / 2;
}

WIDE static size_t find_wide(struct newlines *found, struct span text)
{
    return find_with(scan_wide, found, text);
}
#endif

size_t newlines_find(struct newlines *found, struct span text)
{
#ifdef WIDE
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi"))
        return find_wide(found, text);
#endif
    return find_with(scan_narrow, found, text);
}
