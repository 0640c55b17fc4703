/* A run of the trainer, as its parts share it. */
#ifndef RT_KIT_TRAINING_RUN_H
#define RT_KIT_TRAINING_RUN_H

#include "training/engine.h"
#include "training/epochs.h"
#include "training/progress.h"
#include "training/trainer.h"

typedef struct trainer {
    const training_task *model;
    const recipe *given;
    const rt_job *job;
    training_folder folder; /* with no path in a benchmark */
    engine steps;
    progress state;
    int64_t total;
    uint64_t *order;       /* of the training examples, and then those for validation */
    int64_t ordered_epoch; /* −1 at first */
    double saved_at, told_at;
} trainer;

static inline bool validates(const trainer *run) {
    return run->model->examples[SET_VALIDATION] > 0;
}
static inline bool keeps_best(const trainer *run) {
    return run->given->keeps_best && validates(run);
}

/* batches.c */

epoch batches_epoch(const trainer *run, int64_t step);
training_batch batches_at(trainer *run, example_set set, int64_t number, bool learns);
rt_status batches_run(trainer *run, const training_batch *batch, batch_result *result,
                      rt_error *error);
void batches_tally(double *tally, const batch_result *result, int64_t examples);
void batches_take_means(double *tally, double *means);

/* checks.c */

/* The weights must have given a finite loss. */
rt_status checks_save(trainer *run, rt_error *error);
/* Reports progress. If the observer says to stop, it saves and fails. */
rt_status checks_go_on(trainer *run, rt_error *error);
/* A state that is saved before the tally is taken will do the check again. */
rt_status checks_run(trainer *run, rt_error *error);
/* Counts all of a run's validation in a dry run, from a sample of it. */
rt_status checks_rehearse(trainer *run, rt_error *error);
bool checks_are_due(const trainer *run);
bool checks_lost_patience(const trainer *run);

#endif
