/* The header and blocks of an Avro object container file. */
#include "format/avro.h"

#include <libdeflate.h>

enum { SYNC_BYTES = sizeof(XXH128_canonical_t) };

const struct container_codec *container_codec_find(const char *name)
{
    static const struct container_codec codecs[] = {
        { "null", COMPRESSION_NONE },
        { "deflate", COMPRESSION_DEFLATE },
        { "snappy", COMPRESSION_SNAPPY },
        { "zstandard", COMPRESSION_ZSTD },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(codecs); i++)
        if (strcmp(codecs[i].name, name) == 0)
            return &codecs[i];
    return NULL;
}

GBytes *container_header(const struct container_codec *codec, struct span schema, uint64_t salt)
{
    struct buffer out = { 0 };
    buffer_add(&out, SPAN("Obj\1"));
    pack_signed(&out, 2);
    pack_avro_bytes(&out, SPAN("avro.codec"));
    pack_avro_bytes(&out, span_of(codec->name));
    pack_avro_bytes(&out, SPAN("avro.schema"));
    pack_avro_bytes(&out, schema);
    pack_signed(&out, 0);

    /* The same in every run, so that a file can be continued; salted, so that whoever writes to a
     * log cannot plant the marker in a record and mislead a reader that splits the file. */
    XXH128_canonical_t sync;
    XXH128_canonicalFromHash(&sync, XXH3_128bits_withSeed(out.data, out.len, salt));
    buffer_add(&out, (struct span){ (const char *)sync.digest, SYNC_BYTES });
    return g_bytes_new_take(out.data, out.len);
}

/* The length comes first but is known last, so the data is compressed beyond it and moved back. */
static void add_compressed(enum compression compression, struct span records, struct buffer *out)
{
    size_t start = out->len;
    buffer_advance_to(out, buffer_reserve(out, LONGEST_VARINT) + LONGEST_VARINT);
    compress_block(compression, records, out);
    if (compression == COMPRESSION_SNAPPY) {
        uint32_t checksum = GUINT32_TO_BE(libdeflate_crc32(0, records.ptr, records.len));
        buffer_add(out, (struct span){ (const char *)&checksum, sizeof checksum });
    }
    size_t len = out->len - start - LONGEST_VARINT;
    char *data = varint_put(out->data + start, zigzag((int64_t)len));
    memmove(data, out->data + start + LONGEST_VARINT, len);
    buffer_advance_to(out, data + len);
}

void container_add_block(const struct container_codec *codec, GBytes *header, struct span records,
                         uint32_t count, struct buffer *out)
{
    if (count == 0) /* some readers take an empty block for the end of the file */
        return;
    pack_signed(out, count);
    if (codec->compression == COMPRESSION_NONE)
        pack_avro_bytes(out, records);
    else
        add_compressed(codec->compression, records, out);
    size_t header_len;
    const char *header_bytes = g_bytes_get_data(header, &header_len);
    buffer_add(out, (struct span){ header_bytes + header_len - SYNC_BYTES, SYNC_BYTES });
}
