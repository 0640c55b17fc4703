/* A file of a snapshot in the Hub cache is a link to a blob, which is named by its SHA-256, or by
 * Git's SHA-1 if it is small. A blob that has matched its name gets a stamp in .rt-checked, beside
 * the folder of blobs, and is trusted while its size, times and inode stay the same. */
#ifndef RT_CHECKPOINT_BLOBS_H
#define RT_CHECKPOINT_BLOBS_H

#include "sha.h"

#include <limits.h>
#include <time.h>

enum { BLOB_STAMP_SIZE = 128 };

/* All is empty for any other file. */
typedef struct blob_link {
    char checksum[SHA256_DIGITS + 1];
    char file[256]; /* the link's own name */
    char stamp_path[PATH_MAX], stamp[BLOB_STAMP_SIZE];
    struct timespec changed;
} blob_link;

/* Call it before reading the file. */
blob_link blob_link_of(const char *path);

bool blob_is_checked(const blob_link *link);

/* In a cache that cannot be written, the blob is only hashed again. */
void blob_note_check(const blob_link *link, bool matches);

#endif
