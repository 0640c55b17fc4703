/* The released folder's manifest.json, which names and hashes each part. */
#ifndef RT_GENOLEWM_MANIFEST_H
#define RT_GENOLEWM_MANIFEST_H

#include "rt/checkpoint.h"

#include <jansson.h>
#include <limits.h>

/* As geno-lewm hashes JSON: with sorted keys and no blanks. It frees `value`, for which NULL means
 * that memory ran out. */
rt_status manifest_hash_json(json_t *value, char hash[RT_DIGEST_TEXT], rt_error *error);

/* Checks the version, and gives the hash of the manifest itself. */
rt_status manifest_check(const rt_checkpoint *manifest, char id[RT_DIGEST_TEXT], rt_error *error);

/* A part's hash, without "sha256:". */
rt_status manifest_hash(const rt_checkpoint *manifest, const char *part, const char **hash,
                        rt_error *error);

/* Gives the path of a part's file, once that has matched its hash. If the file `may_be_absent` and
 * is, the path is empty. */
rt_status manifest_file(const rt_checkpoint *manifest, const char *part, bool may_be_absent,
                        char path[PATH_MAX], rt_error *error);

#endif
