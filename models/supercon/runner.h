/* Runs the network on batches: to encode, to follow given tokens, and to spell formulas. */
#ifndef RT_SUPERCON_RUNNER_H
#define RT_SUPERCON_RUNNER_H

#include "forward.h"

/* The encoder's outputs, and the heads' at the mean */
typedef enum part {
    PART_MEAN,
    PART_LOG_VARIANCE,
    PART_TC,
    PART_MAGPIE,
    PART_SKIP,
    PART_STOICH,
    PART_COUNT
} part;

/* With its own tokens as the decoder's input, from the mean */
typedef struct followed {
    double likelihood; /* its logarithm */
    bool is_exact;     /* every token was the likeliest */
} followed;

typedef struct spelt {
    int32_t length;
    uint8_t tokens[POSITIONS]; /* from START, up to any END */
    double entropy;            /* the mean of the steps', before the temperature */
} spelt;

typedef struct runner {
    const rt_network *network;
    const statistics *by;
    int64_t capacity; /* in sequences */
    int64_t memory_rows;

    const rt_stored *
        *states; /* each block's cache, and then each one's keys and values of the memory */
    rt_program *encode, *follow, *start, *step;
    encoder_batch materials;
    decoder_batch sequences;
    float *latents;   /* room for `capacity` */
    int32_t *numbers; /* for a program's inputs and outputs, as are the next three */
    float *reals;
    followed *forced;
    spelt *decoded;
} runner;

/* Set the first four members. It declares its state in `store`, which the caller commits, and gives
 * its scratch memory. Close it whatever happens, and before the store. */
rt_status runner_open(runner *all, rt_store *store, uint64_t *scratch, rt_error *error);
void runner_close(runner *all);

int64_t part_width(const rt_network *network, part which);

/* `values` is [count, part_width]. */
rt_status runner_encode(runner *all, const material *const *given, int64_t count, part which,
                        float *values, rt_error *error);

/* `logits` takes a row for each token but END, and must have room for their padding. It may be
 * NULL. */
rt_status runner_follow(runner *all, const material *const *given, int64_t count, followed *results,
                        float *logits, rt_error *error);

typedef struct sampling {
    float temperature, top_p;
    int64_t top_k; /* 0 for all */
    uint64_t seed;
    uint64_t first_record;
    int64_t copies; /* sequences for each latent */
} sampling;

/* From the first `count` of all->latents */
rt_status runner_spell(runner *all, int64_t count, sampling how, spelt *results, rt_error *error);

typedef struct reconstruction {
    followed forced;
    spelt decoded; /* greedily, from the mean */
    double tc;
} reconstruction;

rt_status runner_reconstruct(runner *all, const material *const *given, int64_t count,
                             reconstruction *results, rt_error *error);

void spelt_add_field(buffer *text, const spelt *found, char separator);
bool spelt_is(const spelt *found, const formula *wanted);

#endif
