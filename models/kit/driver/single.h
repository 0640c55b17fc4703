/* Tasks with one input, whose result is a block of text or a table of numbers. */
#ifndef RT_KIT_SINGLE_H
#define RT_KIT_SINGLE_H

#include "driver/driver.h"

/* The result comes in parts, so that it need never be held whole. */
typedef struct single_task {
    const char *name, *unit; /* as in driver_task; the unit is a part's */
    uint64_t parts;
    driver_file file;
    void *context;
    /* Works towards a part, and sets *done once it has it. Until then it is called again, so that a
     * signal is heard between two calls. NULL if all has been computed. */
    rt_status (*compute)(void *context, uint64_t part, bool *done, rt_error *error);
    /* As in driver_task. The record's index is the part. */
    void (*emit)(void *context, const record *finished, result_sink *out);
    double began; /* the clock when the work did, which may be before `compute` */
} single_task;

rt_status single_run(const single_task *task, const rt_job *job, rt_error *error);

/* The output of `rt logits`. Rows are `stride` numbers apart. `header` has the columns' labels
 * with a tab or a line feed after each; or it is NULL. */
typedef struct logit_rows {
    const float *values;
    int64_t count, columns, stride;
    const char *header;
    double began; /* as in single_task */
} logit_rows;

rt_status single_write_logits(logit_rows rows, const rt_job *job, rt_error *error);

#endif
