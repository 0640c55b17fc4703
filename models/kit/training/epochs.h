/* Where a step falls among a run's epochs, which a curriculum makes of different sizes. */
#ifndef RT_KIT_EPOCHS_H
#define RT_KIT_EPOCHS_H

#include "training/trainer.h"

typedef struct epoch {
    int64_t number, first_step, steps; /* from 0 */
    uint64_t first, count;             /* its training examples */
} epoch;

/* The one that `step` is in. The training_task must have a training example. */
epoch epoch_at(const training_task *model, int64_t batch, int64_t step);

/* In the first `epochs`. It may be past any integer. */
double epochs_steps(const training_task *model, int64_t batch, int64_t epochs);

#endif
