/* The C behind `runnel.hash`.
 * LuaJIT's FFI reads the part of this header between the "ffi" marks. */
#pragma once

#include "base/span.h"

/* ffi: begin */
enum digest_kind { DIGEST_MD5, DIGEST_SHA1, DIGEST_SHA256 };
enum { DIGEST_LONGEST = 64 };

/* Each writes lower-case hex, with no NUL, and returns its length. */
int digest_plain(enum digest_kind kind, const char *text, size_t len, char *hex);
int digest_hmac(enum digest_kind kind, const char *key, size_t key_len, const char *text,
                size_t len, char *hex);
int digest_fast(const char *text, size_t len, char *hex);

/* The fast hash, modulo `count`. */
double digest_bucket(const char *text, size_t len, uint64_t count);
/* ffi: end */
