#include "script/digest.h"

#include "base/hash.h"

static const GChecksumType types[] = {
    [DIGEST_MD5] = G_CHECKSUM_MD5,
    [DIGEST_SHA1] = G_CHECKSUM_SHA1,
    [DIGEST_SHA256] = G_CHECKSUM_SHA256,
};

static int write_hex(const uint8_t *bytes, size_t len, char *hex)
{
    for (size_t i = 0; i < len; i++) {
        *hex++ = "0123456789abcdef"[bytes[i] >> 4];
        *hex++ = "0123456789abcdef"[bytes[i] & 15];
    }
    return (int)len * 2;
}

int digest_plain(enum digest_kind kind, const char *text, size_t len, char *hex)
{
    uint8_t bytes[DIGEST_LONGEST / 2];
    gsize size = sizeof bytes;
    g_autoptr(GChecksum) checksum = g_checksum_new(types[kind]);
    g_checksum_update(checksum, (const guchar *)text, (gssize)len);
    g_checksum_get_digest(checksum, bytes, &size);
    return write_hex(bytes, size, hex);
}

int digest_hmac(enum digest_kind kind, const char *key, size_t key_len, const char *text,
                size_t len, char *hex)
{
    uint8_t bytes[DIGEST_LONGEST / 2];
    gsize size = sizeof bytes;
    g_autoptr(GHmac) hmac = g_hmac_new(types[kind], (const guchar *)key, key_len);
    g_hmac_update(hmac, (const guchar *)text, (gssize)len);
    g_hmac_get_digest(hmac, bytes, &size);
    return write_hex(bytes, size, hex);
}

int digest_fast(const char *text, size_t len, char *hex)
{
    XXH64_canonical_t bytes;
    XXH64_canonicalFromHash(&bytes, hash_bytes((struct span){ text, len }));
    return write_hex(bytes.digest, sizeof bytes.digest, hex);
}

double digest_bucket(const char *text, size_t len, uint64_t count)
{
    return (double)(hash_bytes((struct span){ text, len }) % count);
}
