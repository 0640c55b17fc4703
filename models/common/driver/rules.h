/* Where the meaning of a task's settings has changed since rt 0.1.0, a job keeps the rules that it
 * began under. The provenance file names the rules only if they affect the result. Other jobs
 * still merge with the shards of that release. */
#ifndef RT_COMMON_RULES_H
#define RT_COMMON_RULES_H

#include "driver/driver.h"

#include <jansson.h>

/* A task with two sets of rules lists this among its options. */
extern const rt_option rules_option;

/* Whether the job goes by rules 1: because the option says so, or because --resume takes up a run
 * that names no rules. `path` is the first output, or NULL. */
rt_status rules_are_first(const rt_job *job, const char *task, const char *path, bool *are,
                          rt_error *error);

/* For driver_task.incidental. `matter` is whether the two sets of rules give different results for
 * this input. If they do and the first are in use, the user is warned. */
const rt_option *const *rules_incidental(const rt_job *job, bool are_first, bool matter);

/* The "job" object of the run that --resume would take up at `path`: an unfinished one, a finished
 * one, or a lane of either. NULL if there is none; the caller frees it. */
rt_status saved_job_find(const rt_job *job, const char *path, json_t **found, rt_error *error);

#endif
