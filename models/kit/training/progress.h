/* How far a run has come: all of its state but the tensors. */
#ifndef RT_KIT_PROGRESS_H
#define RT_KIT_PROGRESS_H

#include "training/trainer.h"

/* Sums of each figure times its examples, then of the gradient's norm, and then the examples */
enum { TALLY_NORM = MOST_FIGURES, TALLY_EXAMPLES, TALLY_SIZE };

typedef struct progress {
    json_int_t seed, step, micro_batch;
    json_int_t best_step; /* 0 before the first validation */
    json_int_t stale;     /* checks since then */
    double best_loss;
    double since_check[TALLY_SIZE], this_epoch[TALLY_SIZE];
    double last_epoch[TALLY_SIZE]; /* means */
    json_t *identity, *history;
} progress;

/* NULL if memory ran out */
json_t *progress_pack(const progress *state);

/* Fails unless state->identity is the same as the one saved. */
rt_status progress_unpack(json_t *packed, const char *folder, progress *state, rt_error *error);

#endif
