/* What defines a job's result: the model, the inputs' contents, and the settings that matter. */
#ifndef RT_KIT_IDENTITY_H
#define RT_KIT_IDENTITY_H

#include "driver/driver.h"
#include "driver/provenance.h"

#include <sys/stat.h>

/* Sets info's job, paths and version. `run` describes this run, with no records counted yet. It
 * reads the model and every input that is a regular file. Free both whatever happens. */
rt_status identity_make(const driver_task *task, const rt_job *job, job_info *info, json_t **run,
                        rt_error *error);

/* The records from memory that stand for an input; or NULL. */
const rt_records *identity_records(const rt_job *job, const driver_input *input);

/* Notes each input's size and time, before it is hashed. */
void identity_stamp(const driver_task *task, struct stat stamps[DRIVER_MOST_INPUTS]);

/* Fails if an input has been written to since then, and now has another hash. */
rt_status identity_check_inputs(const driver_task *task, const job_info *info,
                                struct stat stamps[DRIVER_MOST_INPUTS], rt_error *error);

/* The first input that cannot be read twice, such as a pipe; or NULL. */
const char *identity_piped_input(const driver_task *task);

/* NULL if the jobs are the same. Else how `other` differs, as in "its top_p is 0.9, not 1". */
#define DIFFERENCE_TEXT 512
const char *identity_difference(json_t *ours, json_t *other, char text[DIFFERENCE_TEXT]);

bool identity_knows_misreading(const json_t *job);

/* NULL unless rt 0.1.0 wrote `other`, and it holds records that the job `ours` knows it misread. */
const char *identity_misreading(const json_t *ours, const job_info *other,
                                char text[DIFFERENCE_TEXT]);

/* Marks `other` as having passed that test, so that the records added to it from now on are
 * trusted. */
rt_status identity_mark_checked(const json_t *ours, job_info *other, rt_error *error);

#endif
