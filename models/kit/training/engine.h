/* A trainer's programs: the passes of a batch, and the optimiser's step. */
#ifndef RT_KIT_ENGINE_H
#define RT_KIT_ENGINE_H

#include "training/trainer.h"

typedef struct engine {
    const training_task *model;
    const recipe *given;
    int32_t figure_count;
    int64_t micro_batch;
    bool recomputes;
    bool was_refused; /* the device would not allocate a faster layout */
    rt_store *reserved;
    rt_program *learn, *measure, *update;
    rt_inbox *inbox;  /* for the results of passes */
    rt_value *values; /* room for two of each parameter, and one more */
    uint64_t bytes;   /* by the dry run */
    double flops;     /* of the passes that learnt */
} engine;

typedef struct batch_result {
    double figures[MOST_FIGURES];
    double norms[MOST_GROUPS]; /* of the gradient */
} batch_result;

/* Picks the fastest micro-batch and recomputation that fit, and commits the weights. `usual` is 0,
 * or a resumed run's micro-batch, which is kept if it can be. `made` must stay where it is. Close
 * it whatever happens. */
rt_status engine_open(engine *made, const training_task *model, const recipe *given, int64_t usual,
                      rt_error *error);
void engine_close(engine *all);

/* Runs all the passes of a batch. If it learns, the gradients are left for engine_update. */
rt_status engine_run(engine *all, training_batch batch, batch_result *result, rt_error *error);

/* `step` counts from 0. */
rt_status engine_update(engine *all, const batch_result *result, int64_t step, double rate,
                        rt_error *error);

#endif
