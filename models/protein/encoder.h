/* ESM-2, ESM-C and ProtT5's encoder are one pre-norm transformer, with different parts left out. */
#ifndef RT_PROTEIN_ENCODER_H
#define RT_PROTEIN_ENCODER_H

#include "tokens/network.h"

typedef enum architecture { ESM_2, ESM_C, PROT_T5 } architecture;

typedef struct block {
    const kit_layer *attention_norm, *query_key_value, *query_norm, *key_norm, *output;
    const kit_layer *feed_norm, *up, *down;
} block;

typedef struct encoder {
    architecture architecture;
    const kit_layer *embedding, *final_norm;
    const rt_stored *relative; /* T5's bias, in place of RoPE */
    block *blocks;
    const kit_layer *head_dense, *head_norm, *head_output; /* if the checkpoint has them */
} encoder;

/* load.c */

bool protein_recognise(const rt_checkpoint *checkpoint);
void protein_declare(kit_weights *weights, kit_network *network);

/* vocabulary.c. Names the tokens by the tokenizer's files, or else as they were published.
 * `mask_id` is the config's, or −1. */
void vocabulary_read(kit_network *network, architecture which, int64_t mask_id);

/* forward.c */
extern const kit_token_model protein_model;

#endif
