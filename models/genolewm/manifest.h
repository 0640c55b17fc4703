/* The released folder's manifest.json, which names and hashes each part. */
#ifndef RT_GENOLEWM_MANIFEST_H
#define RT_GENOLEWM_MANIFEST_H

#include "rt/checkpoint.h"
#include "rt/observer.h"

#include <limits.h>

/* Checks the version, and gives the hash of the manifest itself. */
rt_status manifest_check(const rt_checkpoint *manifest, char id[RT_DIGEST_TEXT], rt_error *error);

/* A part's hash, without "sha256:". */
rt_status manifest_hash(const rt_checkpoint *manifest, const char *part, const char **hash,
                        rt_error *error);

/* Warns if the encoder's `hash` shows that the predictor was trained on other weights than those
 * of `carbon`, whose rt_checkpoint_digest is `found`. Weights that were saved again have another
 * hash, and may be right. */
void manifest_check_encoder(const char *hash, bool is_normalised, const rt_checkpoint *carbon,
                            const char *found, const rt_observer *observer);

/* Gives the path of a part's file, once that has matched its hash. If the file `may_be_absent` and
 * is, the path is empty. */
rt_status manifest_file(const rt_checkpoint *manifest, const char *part, bool may_be_absent,
                        char path[PATH_MAX], rt_error *error);

#endif
