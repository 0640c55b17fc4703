#ifndef RT_CHECKPOINT_DIGEST_H
#define RT_CHECKPOINT_DIGEST_H

#include "checkpoint/blobs.h"
#include "rt/checkpoint.h"

#include <openssl/evp.h>

/* Hashes a file of the checkpoint that is in the Hub cache and has not been checked, and fails if
 * it is damaged. */
rt_status digest_check_blob(const rt_checkpoint *checkpoint, size_t index, rt_error *error);

/* Ends a SHA-1 or SHA-256, and writes it in hexadecimal. */
bool digest_finish(EVP_MD_CTX *context, char digest[RT_DIGEST_TEXT]);

#endif
