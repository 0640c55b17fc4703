/* Testing and timing candidates on a sample. */
#ifndef RT_CUDA_TRIAL_H
#define RT_CUDA_TRIAL_H

#include "tuning/operations.h"

typedef enum verdict {
    UNSUITED,
    PASSED,
    FAILED, /* it was wrong, or could not be launched */
    BROKE,  /* it crashed the device or hung it, which ends the trial */
} verdict;

typedef struct entrant {
    const candidate *kernel;
    verdict result;
    double seconds; /* 0 if it was not timed */
    char reason[160];
} entrant;

/* Tests each entrant against the last. If several pass, they are timed, but for a plain one. An
 * error means that the trial itself failed, or that an entrant BROKE. */
rt_status trial_run(rt_context *context, const operation *op, const span *real, entrant *entrants,
                    size_t count, rt_error *error);

#endif
