/* Cutting a training batch into passes of chains that are about as long as each other. */
#ifndef RT_BETARHO_PASSES_H
#define RT_BETARHO_PASSES_H

#include "batch.h"
#include "examples.h"

enum { PASS_INPUTS = FORWARD_INPUTS + 1 };

/* Start it as zeros, but for the first three. */
typedef struct passes {
    const rt_network *network;
    const examples *data;
    int32_t crop;    /* a longer chain gives a stretch of this length */
    uint64_t *order; /* room for a batch's examples, which are put longest first */
    chain_counts next;
    features own;
    batch inputs;
    buffer truth;
} passes;

void passes_free(passes *all);

/* These are a training_task's. `most` counts short chains, and a pass has fewer of longer ones. */
rt_shape passes_largest(const passes *all, int64_t most);
int64_t passes_take(passes *all, const training_batch *from, int64_t most);
rt_status passes_prepare(passes *all, const training_batch *from, pass_inputs *inputs,
                         rt_error *error);

#endif
