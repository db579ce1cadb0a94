/* The encoding of everything in the state folder: base-128 varints, lowest group first, and byte
 * strings preceded by their length. */
#pragma once

#include "base/buffer.h"

enum { LONGEST_VARINT = 10 };

static inline char *varint_put(char *out, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *out++ = (char)(number | 0x80);
    *out++ = (char)number;
    return out;
}

static inline uint64_t zigzag(int64_t number)
{
    return (uint64_t)number << 1 ^ (number < 0 ? UINT64_MAX : 0);
}

static inline void pack_number(struct buffer *out, uint64_t number)
{
    buffer_advance_to(out, varint_put(buffer_reserve(out, LONGEST_VARINT), number));
}

static inline void pack_signed(struct buffer *out, int64_t number)
{
    pack_number(out, zigzag(number));
}

static inline void pack_bytes(struct buffer *out, struct span bytes)
{
    pack_number(out, bytes.len);
    buffer_add(out, bytes);
}

/* Reading past the end sets `broken` and yields zeros, so callers check once, at the end. */
struct unpacker {
    struct span rest;
    bool broken;
};

static inline uint64_t unpack_number(struct unpacker *in)
{
    uint64_t number = 0;
    for (unsigned shift = 0; shift < 64 && in->rest.len > 0; shift += 7) {
        unsigned char byte = (unsigned char)*in->rest.ptr++;
        in->rest.len--;
        number |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80)
            return number;
    }
    in->broken = true;
    return 0;
}

static inline int64_t unpack_signed(struct unpacker *in)
{
    uint64_t number = unpack_number(in);
    return (int64_t)(number >> 1 ^ (number & 1 ? UINT64_MAX : 0));
}

/* The number of items that follow, each at least a byte long. */
static inline size_t unpack_count(struct unpacker *in)
{
    uint64_t count = unpack_number(in);
    if (count <= in->rest.len && count <= UINT32_MAX)
        return count;
    in->broken = true;
    return 0;
}

static inline struct span unpack_bytes(struct unpacker *in)
{
    size_t len = unpack_count(in);
    struct span bytes = { in->rest.ptr, len };
    in->rest = span_between(span_end(bytes), span_end(in->rest));
    return bytes;
}

/* A C string, to g_free. */
static inline char *unpack_text(struct unpacker *in)
{
    struct span bytes = unpack_bytes(in);
    return g_strndup(bytes.ptr, bytes.len);
}
