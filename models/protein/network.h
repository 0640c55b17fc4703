/* ESM-2, ESM-C and ProtT5's encoder are one pre-norm transformer, with different parts left out. */
#ifndef RT_PROTEIN_NETWORK_H
#define RT_PROTEIN_NETWORK_H

#include "layers/affine.h"
#include "rt/family.h"
#include "rt/store.h"

typedef enum architecture { ESM_2, ESM_C, PROT_T5 } architecture;

enum { MOST_LAYERS = 1024, MOST_HEAD_SIZE = 1024 };

typedef struct block {
    affine attention_norm, query_key_value, query_norm, key_norm, output, feed_norm, up, down;
} block;

typedef struct dimensions {
    architecture architecture;
    int64_t layers, width, heads, head_size, inner, vocabulary;
} dimensions;

/* See vocabulary.h. */
typedef struct vocabulary {
    int32_t *ids, *tokens; /* the checkpoint's id of each of rt's tokens, and the reverse */
    bool is_reordered;
    char fault[160]; /* why rt does not know the model's letters; or empty */
} vocabulary;

struct rt_network {
    dimensions size;
    vocabulary vocabulary;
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
    char *missing_contact_file;                /* where an original file's contact head would be */
};

const char *architecture_name(architecture which);

/* The most residues that it was trained on */
int32_t trained_length(architecture which);

/* load.c */

bool protein_recognise(const rt_checkpoint *checkpoint);
rt_status protein_load(const rt_load *request, rt_network **network, rt_error *error);
void protein_unload(rt_network *network);

/* Each fails with the reason if the network lacks that head. */
rt_status require_language_head(const rt_network *network, rt_error *error);
rt_status require_contact_head(const rt_network *network, rt_error *error);

extern const rt_task protein_embed, protein_score, protein_logits;

/* benchmarks.c */
rt_benchmark_hook protein_logits_input, protein_score_input;

#endif
