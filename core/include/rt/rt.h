/* The interface for programs: find the plugins, load a model, run a task.
 *
 *     rt_config_create → rt_runtime_open → rt_model_load → rt_model_run
 *
 * Free things in the opposite order; the functions that free accept NULL. docs/api.md has a whole
 * program.
 */
#ifndef RT_RT_H
#define RT_RT_H

#include "rt/backend.h"
#include "rt/config.h"
#include "rt/family.h"
#include "rt/observer.h"

typedef struct rt_runtime rt_runtime;
typedef struct rt_model rt_model;

/* Such as "0.2.0". */
RT_API const char *rt_version(void);

/* Such as "bf16"; NULL past the last precision. */
RT_API const char *rt_precision_name(rt_precision precision);

/* Finds the plugins and checks the names in `config`, which it copies. It opens no device.
 * `observer`, also copied, may be NULL. */
RT_API rt_status rt_runtime_open(const rt_config *config, const rt_observer *observer,
                                 rt_runtime **runtime, rt_error *error);
RT_API void rt_runtime_close(rt_runtime *runtime);

/* The options of one of the core's own sections, such as "runtime", "model" or "bench"; NULL for
 * any other name. */
RT_API const rt_option *const *rt_core_options(const char *section);

/* A file that discovery found. It lasts as long as the runtime. */
typedef struct rt_plugin_info {
    size_t size;
    const char *path;
    const char *rejection; /* why it is not used; if this is set, what follows is NULL */
    const char *name;
    const char *summary;
    const rt_backend *backend; /* one of these two is set */
    const rt_family *family;
} rt_plugin_info;

/* NULL past the last. */
RT_API const rt_plugin_info *rt_runtime_plugin(const rt_runtime *runtime, size_t index);

/* The tasks of every family, in which a name may repeat. NULL past the last. */
RT_API const rt_task *rt_runtime_task(const rt_runtime *runtime, size_t index);

/* RT_OK if some family has this task. The error suggests the nearest name. */
RT_API rt_status rt_runtime_check_task(const rt_runtime *runtime, const char *task,
                                       rt_error *error);

/* Describes a backend's device `index`, or fails with the reason. Set info->size first. */
RT_API rt_status rt_runtime_device(const rt_runtime *runtime, const char *backend, int32_t index,
                                   rt_device_info *info, rt_error *error);

/* Fetches ORG/NAME[/PATH][@REVISION] from the Hugging Face Hub into its cache, unless it is there,
 * and writes the cached folder or file to `path`, which holds `size` bytes. A NULL `name` means
 * `[model] path`. The runtime's observer gets the progress, in "MB", and can cancel it. */
RT_API rt_status rt_model_pull(rt_runtime *runtime, const char *name, char *path, size_t size,
                               rt_error *error);

/* The models that the families know, as the JSON text of `rt models --json`, which the caller frees
 * with free(). It looks in the Hub cache, and never uses the network. */
RT_API rt_status rt_runtime_models(const rt_runtime *runtime, char **json, rt_error *error);

/* Opens the configured device and loads a model onto it. If `path` is NULL it loads `[model] path`,
 * or else a bundled model. A name on the Hub that is no local path is pulled first. The model must
 * have `task`, whose default precision applies unless `[runtime] precision` is set. */
RT_API rt_status rt_model_load(rt_runtime *runtime, const char *path, const char *task,
                               rt_model **model, rt_error *error);
RT_API void rt_model_close(rt_model *model);

/* NULL if the model has no task of that name. */
RT_API const rt_task *rt_model_task(const rt_model *model, const char *name);

/* Those that it was loaded in, after defaults and fallbacks. */
RT_API void rt_model_precisions(const rt_model *model, rt_precision *weights, rt_precision *cache);

/* The name of the backend that it is on. It lasts as long as the runtime. */
RT_API const char *rt_model_backend(const rt_model *model);

/* Runs any of the model's tasks. Its options come from the section of that name in the runtime's
 * config, with `options` laid over it. A NULL `observer` means the runtime's. `options` and `work`
 * may be NULL too; otherwise set work->size first. Several threads may run tasks on one model. */
RT_API rt_status rt_model_run(rt_model *model, const char *task, const rt_config *options,
                              const rt_observer *observer, rt_work *work, rt_error *error);

/* Joins the outputs of all of a job's shards, given in any order, and needs no model. With a NULL
 * `output`, text goes to the runtime's observer. */
RT_API rt_status rt_merge(rt_runtime *runtime, const char *const *pieces, size_t count,
                          const char *output, rt_error *error);

/* A task that takes `shard` can use several devices. Run every lane, in any threads or processes,
 * with the same options, and then merge them, which makes the outputs. The folder is yours to
 * remove. To resume, run the same lanes again. */
RT_API rt_status rt_model_run_lane(rt_model *model, const char *task, const rt_config *options,
                                   const rt_lane *lane, rt_error *error);
RT_API rt_status rt_merge_lanes(rt_runtime *runtime, const rt_lane *any, rt_error *error);

/* Where `[runtime] device = all` would have the lanes run: the backend that the settings choose,
 * and the numbers of its devices of the best rank. `devices` has room for RT_MOST_LANES. On
 * success, the message of `error` says why other backends were passed over, or is empty. */
RT_API rt_status rt_runtime_all_devices(const rt_runtime *runtime, const char **backend,
                                        int32_t *devices, int32_t *count, rt_error *error);

/* One part of the conformance suite: an op, or "open", "transfers", "training", "chains" or
 * "model". */
typedef struct rt_check {
    size_t size;
    const char *backend;
    const rt_device_info *device;
    const char *name;
    const char *failure; /* NULL if it passed */
    int64_t cases;
    bool expanded; /* the backend declined some case, which then ran as primitives */
    /* With `[check_backend] bench`; else NULL and zeros. `flops` is 0 unless products dominate. */
    const char *workload;
    double seconds, flops;
} rt_check;

/* `check` lasts only for the call. */
typedef void rt_check_report(void *context, const rt_check *check);

/* Opens the configured device and tests it against an f64 reference, reporting each part as it
 * ends. It gives RT_ERROR_NUMERIC if any failed. */
RT_API rt_status rt_check_run(rt_runtime *runtime, rt_check_report *report, void *context,
                              rt_error *error);

#endif
