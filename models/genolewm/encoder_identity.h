/* Whether a Carbon model is the one that the predictor was trained on. */
#ifndef RT_GENOLEWM_ENCODER_IDENTITY_H
#define RT_GENOLEWM_ENCODER_IDENTITY_H

#include "rt/checkpoint.h"
#include "rt/observer.h"

/* The revision of Carbon-500M that GenoLeWM pins */
#define PINNED_REVISION "5d31d59b3c845b288a13aedb1358934196852eec"

/* Warns if the manifest shows other weights than those of `carbon`, whose rt_checkpoint_digest is
 * `found`. Weights that were saved again have another hash, and may be right. */
rt_status encoder_check(const rt_checkpoint *manifest, bool is_normalised,
                        const rt_checkpoint *carbon, const char *found, const rt_observer *observer,
                        rt_error *error);

#endif
