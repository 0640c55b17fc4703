/* The Llama architecture, with Carbon's tokens for DNA. */
#ifndef RT_CARBON_LLAMA_H
#define RT_CARBON_LLAMA_H

#include "rt/kit/weights.h"
#include "tokens/network.h"

/* From `dna_start` on, the tokens are these three and then the 6-mers. */
enum { DNA_OPEN, DNA_CLOSE, DNA_UNKNOWN, DNA_FIRST_WORD, WORD_SIZE = 6, WORD_COUNT = 4096 };
/* A 6-mer's number has these digits, the first base's being the highest. */
#define WORD_LETTERS "ATCG"

enum { MOST_LAYERS = 1024 };

typedef struct block {
    const kit_layer *attention_norm, *output, *feed_norm, *gate_up, *down;
    /* One weight for all three; or NULL, and two that are held in different precisions */
    const kit_layer *query_key_value, *query, *key_value;
} block;

typedef struct llama {
    kit_network tokens; /* see llama_describe */
    int64_t layers, width, heads, groups, head_size, inner, vocabulary, positions;
    int64_t dna_start; /* −1 if the model has no tokens for DNA */
    double epsilon, rope_base;
    bool is_tied;                /* the embedding may stand for a missing head */
    bool was_misread;            /* rt 0.1.0 took another RoPE base */
    char digest[RT_DIGEST_TEXT]; /* of the weight files; empty unless it was asked for */

    rt_device *device;
    rt_precision precision, cache_precision;
    kit_weights *weights;
    const kit_layer *embedding, *final_norm, *head;
    const rt_stored *rope;
    block *blocks;
} llama;

/* forward.c. Fills in `tokens` from the sizes. The model must stay at one address. */
void llama_describe(llama *network);

/* load.c */

bool llama_recognise(const rt_checkpoint *checkpoint);

typedef struct llama_needs {
    bool digest;
    bool only_states; /* no head, and no block past `layer` */
    int64_t layer;
} llama_needs;

/* Unload it whatever happens. */
rt_status llama_load(const rt_load *request, llama_needs needs, llama *network, rt_error *error);
void llama_unload(llama *network);

/* The blocks that a layer's rows have been through; below 0, `layer` counts from the end. `origin`
 * starts the message if there is no such layer. */
rt_status llama_depth(const llama *network, int64_t layer, const char *origin, int32_t *depth,
                      rt_error *error);

/* GenoLeWM's layer, or the last if there are fewer. */
static inline int32_t llama_usual_depth(const llama *network) {
    return (int32_t)(network->layers < 20 ? network->layers : 20);
}

/* In proportion to the arithmetic for a sequence: the products for each token, and causal
 * attention.
 */
static inline uint64_t llama_cost(const llama *network, int64_t tokens) {
    return (uint64_t)tokens * (uint64_t)(4 * network->width + 3 * network->inner + tokens);
}

rt_status llama_require_dna(const llama *network, rt_error *error);

#endif
