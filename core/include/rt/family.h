/* What a model plugin provides: one family of models, and the tasks that they can do. */
#ifndef RT_FAMILY_H
#define RT_FAMILY_H

#include "rt/checkpoint.h"
#include "rt/config.h"
#include "rt/device.h"
#include "rt/observer.h"

/* A loaded model. The plugin defines it as it likes. */
typedef struct rt_network rt_network;

/* Something that a benchmark measured besides its rate. */
typedef struct rt_figure {
    const char *name; /* static, and ending in "_seconds" or "_bytes"; NULL after the last */
    double value;
    double budget; /* or 0 */
} rt_figure;
#define RT_MOST_FIGURES 16

/* What a task did. Its FLOPs and bytes count only what no implementation could avoid, so that they
 * give a ceiling on speed. */
typedef struct rt_work {
    size_t size;
    const char *unit; /* a static plural, such as "reads" */
    uint64_t records;
    int64_t batch;
    double seconds; /* from the first record to the last, after loading and allocation */
    double flops;
    double weight_bytes; /* summed over steps */
    double cache_bytes;
    rt_figure figures[RT_MOST_FIGURES];
    /* Of a task that generates. Passes are summed over records, and no guess counts after a wrong
     * one in its pass. */
    uint64_t tokens, passes, guesses, accepted;
} rt_work;

typedef struct rt_job {
    size_t size;
    const rt_config *config; /* the task's options are in the section named after it, checked */
    const rt_observer *observer;
    bool benchmark; /* options that are not given take the standard workload's values */
    rt_work *work;  /* zeroed, for the task to fill in */
} rt_job;

/* A task is a command of the rt program, and a section of the INI file. */
typedef struct rt_task {
    size_t size;
    const char *name;
    const char *summary;
    const rt_option *const *options;
    rt_precision precision;      /* the default */
    const char *benchmark_model; /* what `rt bench` loads, such as "random:NAME"; or NULL */

    /* Several threads may run tasks on one network at once, so a run keeps its state to itself. */
    rt_status (*run)(const rt_network *network, const rt_job *job, rt_error *error);
} rt_task;

typedef struct rt_load {
    size_t size;
    rt_checkpoint *checkpoint; /* closed after the load */
    rt_device *device;         /* outlives the network */
    rt_precision precision;    /* one that the device has */
    const rt_observer *observer;
    const rt_config *config;
    const char *task; /* the one that it is loaded for. Others may be run, unless it is "train". */
    rt_precision cache_precision; /* for rt_store_cache; one that the device has */
} rt_load;

/* Opens a further model that this one is built on. `name` is what --model takes, so it may be
 * fetched from the Hub. */
RT_API rt_status rt_load_checkpoint(const rt_load *request, const char *name,
                                    rt_checkpoint **checkpoint, rt_error *error);

typedef struct rt_family {
    size_t size;
    const rt_task *const *tasks; /* ends in NULL */

    /* Whether the checkpoint is of this family. Leave faults for `load`, which can name them. */
    bool (*recognise)(const rt_checkpoint *checkpoint);
    rt_status (*load)(const rt_load *request, rt_network **network, rt_error *error);
    void (*unload)(rt_network *network);

    /* The model to use when none is named, relative to the plugin's folder, and the line that tells
     * the user so. Both may be NULL. */
    const char *bundled_model;
    const char *bundled_notice;
} rt_family;

#endif
