/* A pass is one token sequence on its way through the network. Recent ones are remembered, so that
 * an equal one is not computed again. */
#ifndef RT_PROTEIN_PASSES_H
#define RT_PROTEIN_PASSES_H

#include "rt/status.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct pass_input {
    const int32_t *tokens;
    int32_t count;
    int32_t first_kept, kept; /* the rows that the results are of */
    bool only_masks;          /* logits are kept only for the masked ones among those */
} pass_input;

typedef struct pass {
    pass_input in;
    bool done;
    float *values; /* in the order of the graph's outputs */
    char *failure; /* why there are none although it is done: it does not fit in memory */
    struct pass *next_waiting;

    size_t bytes; /* with the values to come */
    uint64_t hash;
    int32_t users;
    bool is_remembered;
    struct pass *next_alike, *next_newer;
} pass;

/* Start it as zeros. */
typedef struct pass_memory {
    pass *chains[1 << 14];
    pass *oldest, *newest;
    size_t count, bytes; /* of those remembered */
    size_t bytes_in_use;
} pass_memory;

/* Gives an equal pass, or else a new one with a copy of the input. NULL if memory ran out. */
pass *passes_take(pass_memory *memory, pass_input in, size_t value_count, bool *is_new);

/* Each take, and each hold, needs a release. */
void passes_hold(pass *held);
void passes_release(pass_memory *memory, pass *held);
void passes_forget(pass_memory *memory);

#endif
