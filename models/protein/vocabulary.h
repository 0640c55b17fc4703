/* Which id a checkpoint gives each token. Inside rt a token always has its published number, as in
 * alphabet.h, and the weights' rows are put in that order as they load. So only the ids that a user
 * types or reads need translating. */
#ifndef RT_PROTEIN_VOCABULARY_H
#define RT_PROTEIN_VOCABULARY_H

#include "network.h"

/* Sets the network's `vocabulary` from the tokenizer's files, where they exist. `mask_id` is the
 * config's, or −1. */
rt_status vocabulary_read(rt_checkpoint *checkpoint, int64_t mask_id, rt_network *network,
                          rt_error *error);

/* Declares a tensor that has a row for each id, with its rows in the order of rt's tokens. */
rt_status vocabulary_declare(rt_checkpoint *checkpoint, const rt_network *network, const char *name,
                             rt_shape shape, rt_weight_use use, const rt_stored **stored,
                             rt_error *error);

/* As tokens_from, for a list of the checkpoint's own ids. */
rt_status vocabulary_tokens_from(const rt_network *network, rt_setting ids, int32_t **tokens,
                                 int32_t *count, rt_error *error);

/* Puts rows of logits in the order of the checkpoint's ids. */
rt_status vocabulary_restore_order(const rt_network *network, float *logits, int64_t rows,
                                   rt_error *error);

#endif
