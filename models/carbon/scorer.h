/* Scores alleles, a batch at a time. The model is causal, so an edited window is computed only from
 * its first changed token on, as a branch of the reference's; and neither goes past the last token
 * that the score needs. Neighbouring alleles with one window share the reference's pass. */
#ifndef RT_CARBON_SCORER_H
#define RT_CARBON_SCORER_H

#include "batch.h"
#include "variants/calls.h"

/* Set the first five, and leave the rest zero. `packed.what` chooses the score. */
typedef struct scorer {
    batch packed;
    const reference *genome;
    int32_t size, radius; /* in bases, and in tokens */
    int64_t budget;       /* tokens in a batch, unless one allele has more */

    allele *waiting, *last_waiting;
    uint64_t waiting_count;
    char *letters;   /* the reference's window, and then an edited one */
    int32_t *tokens; /* the same */
    buffer branches;
} scorer;

/* The allele must stay where it is until it is scored. */
void scorer_submit(scorer *scores, allele *next);

/* Scores the oldest alleles. */
rt_status scorer_advance(scorer *scores, rt_error *error);
void scorer_free(scorer *scores);

#endif
