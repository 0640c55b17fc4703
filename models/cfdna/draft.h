/* The draft: a Markov table of the four bases' logits, learned from the model's own as the run
 * goes. Sampled with the model's noise, it often draws the base that the model will. */
#ifndef RT_CFDNA_DRAFT_H
#define RT_CFDNA_DRAFT_H

#include "conditions.h"

/* A context is the last DRAFT_ORDER bases as digits in base 4, with the newest lowest. */
enum { DRAFT_ORDER = 4, DRAFT_CONTEXTS = 1 << 2 * DRAFT_ORDER };

typedef struct draft_tally {
    double count, sums[BASE_COUNT];
} draft_tally;

/* Zeros are a draft that knows nothing. */
typedef struct draft {
    float logits[DRAFT_CONTEXTS][BASE_COUNT];
    draft_tally tallies[DRAFT_CONTEXTS];
    uint64_t lessons, lessons_in_logits;
} draft;

static inline int32_t draft_context_after(int32_t context, int32_t base) {
    return (context * BASE_COUNT + base) % DRAFT_CONTEXTS;
}

/* Notes what the model gave after `context`. */
void draft_learn(draft *table, int32_t context, const float logits[BASE_COUNT]);

/* Brings `logits` up to date, if enough has been learned since the last time. */
void draft_refresh(draft *table);

#endif
