/* Reads the model round alleles, a batch at a time. The model is causal, so an edited window is
 * computed only from its first changed token on, as a branch of the reference's; and neither goes
 * past the last token that the score needs. Neighbouring alleles with one window share the
 * reference's pass, and what is in the cache is not computed at all. */
#ifndef RT_CARBON_SCORER_H
#define RT_CARBON_SCORER_H

#include "batch.h"
#include "variants/cache.h"
#include "variants/calls.h"
#include "windows.h"

/* An allele's two states, or the two log-likelihoods of the stretch in which they differ. */
typedef struct outcome {
    allele *of;
    int32_t locus;
    double gc; /* of the reference window's known bases; NaN if it has none */
    const double *before, *after;
    size_t readings[2];
} outcome;

/* What the host keeps of a batch until it is finished */
typedef struct batch_notes {
    buffer outcomes, readings, sums;
} batch_notes;

/* Set the first five, and leave the rest zero. `packed.what` chooses states or likelihoods. */
typedef struct scorer {
    batch packed;
    const reference *genome;
    int32_t size; /* a window's, in bases */
    pooling how;
    batch_limits limits;

    result_cache *kept;
    digest salt; /* all that a reading depends on, but its tokens */
    allele *waiting, *last_waiting;
    uint64_t waiting_count;
    char *letters;   /* the reference's window, and then an edited one */
    int32_t *tokens; /* the same */
    buffer branch_tokens;
    batch_notes notes[2]; /* by the batch's number */
    batch_notes *current; /* of the batch that is being filled or finished */
} scorer;

/* As cache_open. The network must have its digest. */
rt_status scorer_use_cache(scorer *scores, const char *folder, int64_t most_bytes,
                           const rt_observer *observer, rt_error *error);

/* Where the last allele that was costed left off. Start it as zeros. */
typedef struct cost_trail {
    const char *contig;
    int64_t window;
    int32_t reached;
} cost_trail;

/* The work for an allele after those of `trail`, by llama_cost. It is the same on every device. */
uint64_t scorer_cost(const scorer *scores, const edit *change, cost_trail *trail);

/* The allele must stay where it is until it has its outcome. */
void scorer_submit(scorer *scores, allele *next);

/* Whether any allele has no outcome yet */
bool scorer_is_busy(const scorer *scores);

/* Gives the oldest alleles' outcomes, which last until the next call. There may be none yet. */
rt_status scorer_advance(scorer *scores, const outcome **outcomes, size_t *count, rt_error *error);
void scorer_free(scorer *scores);

#endif
