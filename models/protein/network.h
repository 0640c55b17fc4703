/* ESM-2, ESM-C and ProtT5's encoder are one pre-norm transformer, with different parts left out. */
#ifndef RT_PROTEIN_NETWORK_H
#define RT_PROTEIN_NETWORK_H

#include "layers/affine.h"
#include "tokens/network.h"

typedef enum architecture { ESM_2, ESM_C, PROT_T5 } architecture;

enum { MOST_LAYERS = 1024, MOST_HEAD_SIZE = 1024 };

typedef struct block {
    affine attention_norm, query_key_value, query_norm, key_norm, output, feed_norm, up, down;
} block;

typedef struct dimensions {
    architecture architecture;
    int64_t layers, width, heads, head_size, inner, vocabulary;
} dimensions;

struct rt_network {
    kit_network tokens;
    dimensions size;
    float epsilon;
    bool token_dropout;
    float frequencies[MOST_HEAD_SIZE / 2]; /* RoPE's, unless there is a relative table */

    rt_device *device;
    rt_precision precision;
    rt_store *weights;
    const rt_stored *embedding, *relative;
    block *blocks;
    affine final_norm;
    affine head_dense, head_norm, head_output; /* if the checkpoint has them */
    affine contact;                            /* the same */
    char *contacts_fault; /* if an original file's contact head is not beside it */
};

const char *architecture_name(architecture which);

/* The most residues that it was trained on */
int32_t trained_length(architecture which);

/* load.c */

bool protein_recognise(const rt_checkpoint *checkpoint);
rt_status protein_load(const rt_load *request, rt_network **network, rt_error *error);
void protein_unload(rt_network *network);

/* vocabulary.c. Names the tokens by the tokenizer's files, or else as they were published.
 * `mask_id` is the config's, or −1. */
rt_status vocabulary_read(rt_checkpoint *checkpoint, architecture which, int64_t mask_id,
                          kit_network *network, rt_error *error);

/* forward.c */
extern const kit_token_model protein_model;

#endif
