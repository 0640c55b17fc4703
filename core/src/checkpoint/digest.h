#ifndef RT_CHECKPOINT_DIGEST_H
#define RT_CHECKPOINT_DIGEST_H

#include "rt/checkpoint.h"

#include <openssl/evp.h>

enum { SHA1_DIGITS = 40, SHA256_DIGITS = 64 };

/* A file of a snapshot in the Hub cache is a link to a blob, which is named by its SHA-256, or by
 * Git's SHA-1 if it is small. Both members are empty for any other file. */
typedef struct blob_link {
    char checksum[SHA256_DIGITS + 1];
    char file[256]; /* the link's own name */
} blob_link;

blob_link blob_link_of(const char *path);

/* Ends a SHA-1 or SHA-256, and writes it in hexadecimal. */
bool digest_finish(EVP_MD_CTX *context, char digest[RT_DIGEST_TEXT]);

#endif
