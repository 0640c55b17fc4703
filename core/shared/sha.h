/* SHA-256, and SHA-1 for Git's blobs. A failure is kept until sha_finish, so only that is checked.
 */
#ifndef RT_SHARED_SHA_H
#define RT_SHARED_SHA_H

#include <errno.h>
#include <openssl/evp.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

enum { SHA256_BYTES = 32, SHA256_DIGITS = 64, SHA1_DIGITS = 40 };

typedef struct sha {
    EVP_MD_CTX *context;
    int failure; /* an errno, or 0 */
    off_t bytes; /* added so far */
} sha;

static inline sha sha_start(const EVP_MD *algorithm) {
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    const bool is_started = context != NULL && EVP_DigestInit_ex(context, algorithm, NULL) == 1;
    return (sha){context, is_started ? 0 : ENOMEM, 0};
}

static inline sha sha256_start(void) { return sha_start(EVP_sha256()); }

static inline void sha_add(sha *hash, const void *data, size_t size) {
    if (hash->failure == 0 && EVP_DigestUpdate(hash->context, data, size) != 1) {
        hash->failure = ENOMEM;
    }
    hash->bytes += (off_t)size;
}

/* Adds the piece of a file at `*offset`, and moves that on. False at the end, or after a failure.
 */
static inline bool sha_add_piece(sha *hash, int descriptor, off_t *offset) {
    char piece[1 << 15];
    const ssize_t size = hash->failure == 0 ? pread(descriptor, piece, sizeof piece, *offset) : 0;
    if (size < 0) {
        hash->failure = errno;
        return false;
    }
    sha_add(hash, piece, (size_t)size);
    *offset += size;
    return size > 0;
}

static inline void sha_add_file(sha *hash, int descriptor) {
    for (off_t offset = 0; sha_add_piece(hash, descriptor, &offset);) {
    }
}

/* Frees the hash, and gives its bytes, its hexadecimal text, or both: either may be NULL. Returns
 * false, with errno set, if anything failed. */
static inline bool sha_finish(sha *hash, unsigned char *bytes, char *text) {
    unsigned char spare[EVP_MAX_MD_SIZE];
    unsigned char *sum = bytes != NULL ? bytes : spare;
    unsigned length = 0;
    if (hash->failure == 0 && EVP_DigestFinal_ex(hash->context, sum, &length) != 1) {
        hash->failure = ENOMEM;
    }
    EVP_MD_CTX_free(hash->context);
    for (size_t i = 0; text != NULL && hash->failure == 0 && i < length; i++) {
        snprintf(text + 2 * i, 3, "%02x", sum[i]);
    }
    errno = hash->failure;
    return hash->failure == 0;
}

#endif
