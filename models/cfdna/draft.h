/* The draft: a Markov table of the four bases' logits, learned from the model's own as the run
 * goes. Sampled with the model's noise, it often draws the base that the model will. */
#ifndef RT_CFDNA_DRAFT_H
#define RT_CFDNA_DRAFT_H

#include "model.h"

/* A context is the last DRAFT_ORDER bases as digits in base 4, with the newest lowest. */
enum {
    DRAFT_ORDER = 8,
    DRAFT_CONTEXTS = 1 << 2 * DRAFT_ORDER,
    NEAR_ORDER = 4,
    NEAR_CONTEXTS = 1 << 2 * NEAR_ORDER,
};

typedef struct draft_tally {
    double count, sums[BASE_COUNT];
} draft_tally;

/* A context's logits are the sum of a row of each table. The far one takes a megabyte to send to a
 * device and says little at first, so it is made later and less often. Zeros are a draft that knows
 * nothing. */
typedef struct draft {
    float near[NEAR_CONTEXTS][BASE_COUNT], far[DRAFT_CONTEXTS][BASE_COUNT];
    draft_tally tallies[DRAFT_CONTEXTS * BASE_COUNT / (BASE_COUNT - 1)]; /* from order 0 up */
    uint64_t observations, observations_in_near, observations_in_far;
} draft;

static inline int32_t draft_context_after(int32_t context, int32_t base) {
    return (context * BASE_COUNT + base) % DRAFT_CONTEXTS;
}

/* Notes what the model gave after `context`, in a read that has `known` bases. */
void draft_learn(draft *table, int32_t context, int64_t known, const float logits[BASE_COUNT]);

/* Each brings its table up to date if enough has been learned since the last time, and says if so.
 */
bool draft_refresh_near(draft *table);
bool draft_refresh_far(draft *table);

#endif
