/* The Llama architecture, with Carbon's tokens for DNA. */
#ifndef RT_CARBON_NETWORK_H
#define RT_CARBON_NETWORK_H

#include "rt/family.h"
#include "rt/store.h"

/* From `dna_start` on, the tokens are these three and then the 6-mers. */
enum { DNA_OPEN, DNA_CLOSE, DNA_UNKNOWN, DNA_FIRST_WORD, WORD_SIZE = 6, WORD_COUNT = 4096 };

typedef struct block {
    const rt_stored *attention_norm, *query, *key_value, *output, *feed_norm, *gate_up, *down;
} block;

struct rt_network {
    int64_t layers, width, heads, groups, head_size, inner, vocabulary, positions;
    int64_t dna_start; /* −1 if the model has no tokens for DNA */
    double epsilon, rope_base;

    rt_device *device;
    rt_precision precision;
    rt_store *weights;
    const rt_stored *embedding, *rope, *final_norm, *head;
    block *blocks;
};

/* load.c */

bool carbon_recognise(const rt_checkpoint *checkpoint);
rt_status carbon_load(const rt_load *request, rt_network **network, rt_error *error);
void carbon_unload(rt_network *network);

extern const rt_task carbon_score, carbon_logits;

#endif
