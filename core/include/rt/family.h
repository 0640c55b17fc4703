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
    const char *name; /* static, and ending in a unit such as "_seconds"; NULL after the last */
    double value;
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

/* One of several runs, each on a device of its own, that share a long job. */
typedef struct rt_lane {
    size_t size;
    int32_t index, count;
    const char *folder; /* is there already, and holds the lanes' work until it is merged */
    uint64_t noise;     /* random, and the same in all lanes and attempts; it stands for a seed */
} rt_lane;
#define RT_MOST_LANES 1024

/* In a dry run, which `rt estimate` makes, the device only counts work and every result is zeros.
 * The task must write no file, and the options that name one are taken away. A long task is stopped
 * part of the way and scaled up by its progress, unless it takes a sample of its own. */
typedef struct rt_dry_run {
    size_t size;
    bool samples_itself; /* the task sets this, and is then never stopped */
    /* Whether the work since the last `scale` is enough for a sample. */
    bool (*has_enough)(const struct rt_dry_run *self);
    /* That work stands for `factor` times as much. */
    void (*scale)(struct rt_dry_run *self, double factor);
    uint64_t *notes; /* the task's own: zeros, and then kept from one run of the job to the next */
    uint64_t failures; /* the task counts the records that the device had no room for */
    uint64_t records;  /* and all that the host would read and write */
} rt_dry_run;
#define RT_DRY_RUN_NOTES 16

typedef struct rt_job {
    size_t size;
    const rt_config *config; /* the task's options are in the section named after it, checked */
    const rt_observer *observer;
    bool benchmark; /* options that are not given take the standard workload's values */
    rt_work *work;  /* zeroed, for the task to fill in */
    const struct rt_task *task;
    struct rt_model *model; /* only for rt_job_provenance */
    const rt_lane *lane;    /* or NULL */
    rt_dry_run *dry_run;    /* or NULL */
} rt_job;

/* Where a job's results come from. The strings last as long as the model, and are empty if it has
 * none. */
typedef struct rt_provenance {
    size_t size;
    const char *version; /* rt's */
    const char *family, *model_path;
    const char *weights_digest, *config_digest; /* SHA-256 */
    const char *backend, *device;
    const char *precision, *cache_precision;
    const char *wanted_precision, *wanted_cache_precision; /* before any fallback */
    const char *extras_digest; /* of what rt_checkpoint_depend was given; empty if nothing was */
    const char *correction;    /* the first fault that rt_checkpoint_note_correction was given */
} rt_provenance;

/* Set `size` first. A model's first call reads all of its weight files. */
RT_API rt_status rt_job_provenance(const rt_job *job, rt_provenance *provenance, rt_error *error);

/* The kernels that the job's device has chosen, as text to keep with a job's saved state. It is
 * empty for a device that has no choice. A run that adopts it rounds as this one does. */
RT_API void rt_job_choices(const rt_job *job, char *text, size_t size);
RT_API void rt_job_adopt_choices(const rt_job *job, const char *text);

/* Takes the input that a benchmark uses in place of the user's. */
typedef struct rt_benchmark_input {
    size_t size;
    bool (*is_given)(const struct rt_benchmark_input *self, const char *key);
    /* Sets an option of the task, unless the user has. Its value is `text` or, with `as_file`,
     * the path of a temporary file that holds the text. */
    rt_status (*give)(const struct rt_benchmark_input *self, const char *key, bool as_file,
                      const char *text, rt_error *error);
} rt_benchmark_input;

typedef rt_status rt_benchmark_hook(const rt_network *network, const rt_benchmark_input *to,
                                    rt_error *error);

/* A task is a command of the rt program, and a section of the INI file. */
typedef struct rt_task {
    size_t size;
    const char *name;
    const char *summary;
    const rt_option *const *options;
    rt_precision precision;      /* the default */
    const char *benchmark_model; /* `rt bench`'s default for all tasks of this name; or NULL */

    /* Several threads may run tasks on one network at once, so a run keeps its state to itself. */
    rt_status (*run)(const rt_network *network, const rt_job *job, rt_error *error);

    /* If this option is given, the task is chosen whatever the model, and runs with a NULL network.
     * If it is the operand, that holds before it is given too. May be NULL. */
    const rt_option *needs_no_model;

    /* Gives `rt bench` the input that the task needs. May be NULL. */
    rt_benchmark_hook *benchmark_input;

    /* Gives the default in place of `precision`, by the settings at load. May be NULL. */
    rt_precision (*precision_for)(const rt_config *config, const rt_checkpoint *checkpoint);
} rt_task;

static inline bool rt_task_needs_no_model(const rt_task *task, const rt_config *config) {
    return task->size > offsetof(rt_task, needs_no_model) && task->needs_no_model != NULL &&
           (task->needs_no_model->is_operand ||
            rt_config_get(config, task->name, task->needs_no_model).given);
}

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
 * fetched from the Hub, and may be or have an adapter. */
RT_API rt_status rt_load_checkpoint(const rt_load *request, const char *name,
                                    rt_checkpoint **checkpoint, rt_error *error);

/* The arguments of rt_merge, or else of rt_merge_lanes. */
typedef struct rt_merge_request {
    size_t size;
    const char *family; /* the name of the plugin that is asked */
    const rt_observer *observer;
    const char *const *pieces;
    size_t piece_count;
    const char *output;
    const rt_lane *lanes; /* or NULL */
} rt_merge_request;

/* A model that a family is known to load, for `rt models`. Any text but the title may be NULL. */
typedef struct rt_known_model {
    size_t size;
    const char *title;   /* what people call it; its other sizes have the same title */
    const char *name;    /* what --model takes; NULL for the bundled model */
    double parameters;   /* roughly; 0 if not known */
    const char *licence; /* of the weights */
    const char *tasks;   /* separated by '|'; NULL for all of the family's */
    const char *example; /* a command for `rt --help`, which shows the first three */
} rt_known_model;
#define RT_KNOWN_MODEL(...) (&(const rt_known_model){sizeof(rt_known_model), __VA_ARGS__})

typedef struct rt_family {
    size_t size;
    const rt_task *const *tasks; /* ends in NULL */

    /* Whether the checkpoint is of this family. Leave faults for `load`, which can name them. */
    bool (*recognise)(const rt_checkpoint *checkpoint);
    rt_status (*load)(const rt_load *request, rt_network **network, rt_error *error);
    void (*unload)(rt_network *network);

    /* The model to use when none is named, as "builtin:NAME" or relative to the plugin's folder,
     * and the line that tells the user so. Both may be NULL. Of several, the one whose task knows
     * most of the given options is taken. */
    const char *bundled_model;
    const char *bundled_notice;

    /* Joins the shards of a job, if they are this family's, which it says in *is_own. May be NULL.
     */
    rt_status (*merge)(const rt_merge_request *request, bool *is_own, rt_error *error);

    /* What a model may have besides its weights and config.json, which rt then fetches from the
     * Hub. "vocab.txt" is a file of that name. "*-head.pt" goes with a weight file, whose name less
     * its suffix stands for the star, and is never taken for the model. "weights/" is a folder in
     * which the weight file may lie. It ends in NULL, and may be NULL. */
    const char *const *files;

    const rt_known_model *const *models; /* ends in NULL, and may be NULL */
} rt_family;

#endif
