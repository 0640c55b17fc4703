/* What the tasks that run a trained model share. */
#ifndef RT_SUPERCON_WORKSHOP_H
#define RT_SUPERCON_WORKSHOP_H

#include "driver/rules.h"
#include "materials.h"
#include "runner.h"

#include <limits.h>

#define KNOWN_FILE "known.tsv"

extern const rt_option option_input, option_batch, option_known, option_memory_rows, option_tc;

typedef struct workshop {
    const rt_job *job;
    const char *task;
    int64_t most; /* formulas that the job has, or 0 if unknown */
    rule_set rules;
    statistics by;
    rt_store *store;
    runner model;
    record **waiting; /* for the next batch */
    const material **materials;
    int64_t count;
} workshop;

static inline rt_setting workshop_setting(const workshop *own, const rt_option *option) {
    return rt_config_get(own->job->config, own->task, option);
}

/* Set the first three members. It must stay where it is. Close it whatever happens. */
rt_status workshop_open(workshop *own, const rt_network *network, rt_error *error);
void workshop_close(workshop *own);

/* A long job calls this before it reads anything. `assembly` is that of its output. */
rt_status workshop_choose_rules(workshop *own, spool_assembly assembly, rt_error *error);

/* For tasks that encode. The statistics are the model's own, or else those of --known. */
rt_status workshop_find_statistics(workshop *own, rt_error *error);

/* Adds the materials of the table that is `named`, which may be NULL, and of any KNOWN_FILE. */
rt_status read_known(const rt_network *network, const char *named, rule_set *rules,
                     const rt_observer *observer, buffer *list, rt_error *error);
rt_status workshop_read_known(workshop *own, buffer *list, rt_error *error);

/* Runs a long job, whose inputs it sets. `from` is the task's table, or NULL. */
rt_status workshop_drive(const workshop *own, const material_table *from, driver_task task,
                         rt_error *error);

/* For the driver, whose context starts with a workshop */
bool workshop_admit(void *context, record *next);

/* Those that wait, if a record's data starts with a material */
const material *const *workshop_materials(const workshop *own);

/* Opens the table that is the task's operand. */
rt_status workshop_open_table(workshop *own, material_table *from, rt_error *error);

/* The file of this name in the model's folder or beside its file, or NULL if there is none. */
const char *model_file(const rt_network *network, const char *name, char path[PATH_MAX]);

#endif
