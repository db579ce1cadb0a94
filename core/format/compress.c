#include "format/compress.h"

#include <libdeflate.h>
#include <snappy-c.h>
#include <zstd.h>

/* Logs are repetitive enough that the fastest levels get most of the gain. */
enum { DEFLATE_LEVEL = 1, ZSTD_LEVEL = 1 };

static void free_deflater(void *deflater)
{
    libdeflate_free_compressor(deflater);
}

static void free_zstd(void *context)
{
    ZSTD_freeCCtx(context);
}

static size_t deflate_block(bool gzip, struct span bytes, struct buffer *out)
{
    static GPrivate own = G_PRIVATE_INIT(free_deflater);
    if (g_private_get(&own) == NULL)
        g_private_set(&own, libdeflate_alloc_compressor(DEFLATE_LEVEL));
    struct libdeflate_compressor *deflater = g_private_get(&own);
    size_t room = libdeflate_gzip_compress_bound(deflater, bytes.len);
    return (gzip ? libdeflate_gzip_compress : libdeflate_deflate_compress)(
        deflater, bytes.ptr, bytes.len, buffer_reserve(out, room), room);
}

static size_t zstd_block(struct span bytes, struct buffer *out)
{
    static GPrivate own = G_PRIVATE_INIT(free_zstd);
    if (g_private_get(&own) == NULL)
        g_private_set(&own, ZSTD_createCCtx());
    size_t room = ZSTD_compressBound(bytes.len);
    size_t len = ZSTD_compressCCtx(g_private_get(&own), buffer_reserve(out, room), room, bytes.ptr,
                                   bytes.len, ZSTD_LEVEL);
    if (ZSTD_isError(len)) /* with room for the worst case, only lack of memory is left */
        g_error("zstd: %s", ZSTD_getErrorName(len));
    return len;
}

void compress_block(enum compression compression, struct span bytes, struct buffer *out)
{
    size_t len = 0;
    switch (compression) {
    case COMPRESSION_NONE:
        buffer_add(out, bytes);
        break;
    case COMPRESSION_GZIP:
    case COMPRESSION_DEFLATE:
        len = deflate_block(compression == COMPRESSION_GZIP, bytes, out);
        break;
    case COMPRESSION_ZSTD:
        len = zstd_block(bytes, out);
        break;
    case COMPRESSION_SNAPPY:
        len = snappy_max_compressed_length(bytes.len);
        snappy_compress(bytes.ptr, bytes.len, buffer_reserve(out, len), &len);
        break;
    }
    out->len += len;
}
