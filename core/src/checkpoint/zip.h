/* Finds where a zip archive's members lie in its mapping, by PKWARE's APPNOTE.TXT.
 *
 * No library serves: minizip 1.1, which Debian 12 has, misreads every size and offset past 4 GB,
 * and libzip does not tell where a member lies. */
#ifndef RT_CHECKPOINT_ZIP_H
#define RT_CHECKPOINT_ZIP_H

#include "checkpoint/checkpoint.h"

typedef struct zip_directory {
    mapped_file whole;
    mapped_file rest; /* the entries not yet read */
} zip_directory;

typedef struct zip_member {
    mapped_file name, content;
    bool is_plain; /* neither compressed nor encrypted */
} zip_member;

/* Both give false if the archive is truncated or damaged. Read on while `rest` is not empty. */
bool zip_open(mapped_file whole, zip_directory *directory);
bool zip_next(zip_directory *directory, zip_member *member);

#endif
