/* Where the meaning of a task's settings or input has changed since rt 0.1.0, a job keeps the rules
 * that it began under. The provenance file names the rules only if they affect the result. Other
 * jobs still merge with the shards of that release. */
#ifndef RT_KIT_RULES_H
#define RT_KIT_RULES_H

#include "driver/driver.h"

#include <jansson.h>

/* A task with two sets of rules lists this among its options. */
extern const rt_option rules_option;

/* The job goes by rules 1 if the option says so, or if --resume takes up a run that names no rules.
 * `first` has the path and the assembly of its first output. */
rt_status rules_choose(const rt_job *job, const char *task, driver_file first, rule_set *chosen,
                       rt_error *error);

/* The separator of a table that goes to `path`, which may be NULL: what its name asks for, or else
 * `usual`. */
char rules_separator(rule_set *rules, const char *path, char usual);

/* The same for a table of rt's own making, which has always had tabs in a .tsv file. */
static inline char rules_own_separator(rule_set *rules, const char *path) {
    return rules_separator(rules, path, spool_has_suffix(path, ".tsv") ? '\t' : ',');
}

/* The "job" object of the run that --resume would take up at `path`: an unfinished one, a finished
 * one, or a lane of either. NULL if there is none; the caller frees it. */
rt_status saved_job_find(const rt_job *job, const char *path, spool_assembly assembly,
                         json_t **found, rt_error *error);

#endif
