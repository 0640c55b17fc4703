/* Loading a model and running its tasks. */
#include "checkpoint/checkpoint.h"
#include "device/device.h"
#include "runtime/runtime.h"

#include <stdlib.h>

/* How many of the task's settings are not among these options */
static size_t count_foreign(const rt_config *config, const rt_task *task) {
    size_t count = 0;
    for (size_t i = 0; i < config->entries.count; i++) {
        const config_entry *entry = &config->entries.items[i];
        count += strcmp(entry->section, task->name) == 0 &&
                 rt_option_find(task->options, entry->key, NULL) == NULL;
    }
    return count;
}

/* The first of the families that know most of the options; or NULL. */
static const found_plugin *find_bundled(const rt_runtime *runtime, const char *name) {
    const found_plugin *best = NULL;
    size_t fewest = SIZE_MAX;
    for (const found_plugin *plugin = runtime->plugins; plugin != NULL; plugin = plugin->next) {
        const rt_task *task =
            plugin->family.bundled_model != NULL ? plugin_task(plugin, name) : NULL;
        const size_t foreign = task != NULL ? count_foreign(runtime->config, task) : SIZE_MAX;
        if (foreign < fewest) {
            fewest = foreign;
            best = plugin;
        }
    }
    return best;
}

static rt_status fail_unnamed(const rt_runtime *runtime, const char *name, rt_error *error) {
    rt_error_set(error, RT_ERROR_INPUT, "'%s' needs a model; give --model PATH or ORG/NAME", name);
    const char *lead = ". The families are";
    for (const found_plugin *plugin = runtime->plugins; plugin != NULL; plugin = plugin->next) {
        const rt_task *task = plugin_task(plugin, name);
        if (task != NULL) {
            text_append(error->message, sizeof error->message, "%s %s (%s)", lead,
                        plugin->info.name, task->summary);
            lead = ",";
        }
    }
    return RT_ERROR_INPUT;
}

/* The origin of a setting that `task` knows and `other` does not; or NULL. */
static const char *find_own_setting(const rt_config *config, const rt_task *task,
                                    const rt_task *other) {
    for (size_t i = 0; i < config->entries.count; i++) {
        const config_entry *entry = &config->entries.items[i];
        if (strcmp(entry->section, task->name) == 0 &&
            rt_option_find(task->options, entry->key, NULL) != NULL &&
            rt_option_find(other->options, entry->key, NULL) == NULL) {
            return entry->origin;
        }
    }
    return NULL;
}

/* The options choose among the bundled models, so neither of two that clash is to blame alone. */
static rt_status check_one_family(const rt_runtime *runtime, const found_plugin *chosen,
                                  const char *name, rt_error *error) {
    const rt_task *task = plugin_task(chosen, name);
    for (const found_plugin *plugin = runtime->plugins; plugin != NULL; plugin = plugin->next) {
        const rt_task *other =
            plugin->family.bundled_model != NULL ? plugin_task(plugin, name) : NULL;
        const char *own = other != NULL ? find_own_setting(runtime->config, task, other) : NULL;
        const char *foreign = own != NULL ? find_own_setting(runtime->config, other, task) : NULL;
        if (foreign != NULL) {
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "%s is for %s models, and %s for %s models; leave one out", own,
                           chosen->info.name, foreign, plugin->info.name);
        }
    }
    return RT_OK;
}

static rt_status open_bundled(rt_model *model, const char *task, rt_checkpoint **checkpoint,
                              rt_error *error) {
    const found_plugin *plugin = find_bundled(model->runtime, task);
    if (plugin == NULL) {
        return fail_unnamed(model->runtime, task, error);
    }
    RT_TRY(check_one_family(model->runtime, plugin, task, error));
    const char *name = plugin->family.bundled_model;
    char *path = checkpoint_is_builtin(name) ? strdup(name) : path_beside(plugin->info.path, name);
    const rt_status status =
        path == NULL ? RT_FAIL_MEMORY(error) : rt_checkpoint_open(path, checkpoint, error);
    free(path);
    if (status == RT_OK && plugin->family.bundled_notice != NULL) {
        rt_say(&model->runtime->observer, RT_NOTICE, "%s", plugin->family.bundled_notice);
    }
    model->plugin = plugin;
    return status;
}

static rt_status open_named(rt_model *model, const char **path, const char *task,
                            rt_checkpoint **checkpoint, rt_error *error) {
    const rt_load request = {
        .observer = &model->runtime->observer, .config = model->runtime->config, .task = task};
    RT_TRY(model->runtime->library->open_model(&request, path, checkpoint, error));
    if (*path == NULL) {
        return open_bundled(model, task, checkpoint, error);
    }
    char families[512] = "";
    for (const found_plugin *plugin = model->runtime->plugins; plugin != NULL;
         plugin = plugin->next) {
        if (plugin->info.family == NULL) {
            continue;
        }
        if (plugin->family.recognise(*checkpoint)) {
            model->plugin = plugin;
            return RT_OK;
        }
        text_append(families, sizeof families, "%s%s", families[0] != '\0' ? ", " : "",
                    plugin->info.name);
    }
    return RT_FAIL(error, RT_ERROR_INPUT, "%s: not a model of a family that is installed (%s)",
                   *path, families);
}

/* The family whose task, with these settings, needs no model; or NULL. */
static const found_plugin *find_modelless(const rt_runtime *runtime, const char *name) {
    for (const found_plugin *plugin = runtime->plugins; plugin != NULL; plugin = plugin->next) {
        const rt_task *task = plugin_task(plugin, name);
        if (task != NULL && rt_task_needs_no_model(task, runtime->config)) {
            return plugin;
        }
    }
    return NULL;
}

static rt_status find_task(const rt_model *model, const char *name, const rt_config *config,
                           const rt_task **task, rt_error *error) {
    *task = plugin_task(model->plugin, name);
    if (*task == NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT, "this %s model has no task '%.100s'",
                       model->plugin->info.name, name);
    }
    return config_check(config, name, (*task)->options, error);
}

/* `present` has a bit for each precision. A default that is not among them falls back to the next
 * wider one that is. `what` follows a precision's name in messages. */
static rt_status choose_precision(const rt_model *model, const rt_option *option,
                                  rt_precision usual, uint32_t present, const char *what,
                                  rt_precision *chosen, rt_error *error) {
    const rt_setting asked = runtime_setting(model->runtime, option);
    const rt_precision wanted = asked.given ? (rt_precision)asked.word : usual;
    char names[64] = "f32";
    *chosen = RT_PRECISION_F32;
    for (rt_precision each = RT_PRECISION_BF16; each <= RT_PRECISION_INT4; each++) {
        if ((present >> each & 1U) != 0) {
            text_append(names, sizeof names, ", %s", rt_precision_name(each));
            *chosen = each <= wanted ? each : *chosen;
        }
    }
    if (*chosen != wanted && asked.given) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: backend %s has no %s%s; it has %s", asked.origin,
                       model->device->name, rt_precision_name(wanted), what, names);
    }
    if (*chosen != wanted) {
        rt_say(&model->runtime->observer, RT_NOTE, "backend %s has no %s%s; using %s",
               model->device->name, rt_precision_name(wanted), what, rt_precision_name(*chosen));
    }
    return RT_OK;
}

static rt_precision cache_for(rt_precision weights) {
    return weights == RT_PRECISION_INT4 ? RT_PRECISION_INT8 : weights;
}

static rt_precision precision_wanted(const rt_model *model, const rt_option *option,
                                     rt_precision usual) {
    const rt_setting asked = runtime_setting(model->runtime, option);
    return asked.given ? (rt_precision)asked.word : usual;
}

static rt_status choose_precisions(rt_model *model, const rt_task *task,
                                   const rt_checkpoint *checkpoint, rt_error *error) {
    const bool varies = task->size > offsetof(rt_task, precision_for) &&
                        task->precision_for != NULL && checkpoint != NULL;
    const rt_precision usual =
        varies ? task->precision_for(model->runtime->config, checkpoint) : task->precision;
    const rt_device_info *info = &model->device->info;
    model->wanted_precision = precision_wanted(model, &option_precision, usual);
    model->wanted_cache_precision =
        precision_wanted(model, &option_cache_precision, cache_for(model->wanted_precision));
    RT_TRY(choose_precision(model, &option_precision, usual, info->precisions, "",
                            &model->precision, error));
    return choose_precision(model, &option_cache_precision, cache_for(model->precision),
                            info->cache_precisions, " KV cache", &model->cache_precision, error);
}

/* The caller closes `model` and `checkpoint`, which start as NULL, whatever happens. */
rt_status model_open(rt_runtime *runtime, const char *path, const char *task, rt_model **model,
                     rt_checkpoint **checkpoint, rt_error *error) {
    RT_TRY(rt_runtime_check_task(runtime, task, error));
    rt_model *opened = *model = calloc(1, sizeof *opened);
    if (opened == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    opened->runtime = runtime;
    opened->read.what = "the model";
    pthread_mutex_init(&opened->lock, NULL);
    /* The device comes first, so that nobody fetches a model for a node that cannot run the job. */
    rt_status status;
    PROFILED(runtime->profile, HOST_OPEN,
             status = runtime_open_device(runtime, &opened->device, error));
    RT_TRY(status);
    opened->plugin = find_modelless(runtime, task);
    if (opened->plugin == NULL) {
        guard *outside = guard_swap(&opened->read);
        status = open_named(opened, &path, task, checkpoint, error);
        guard_swap(outside);
        RT_TRY(status);
        opened->path = strdup(path != NULL ? path : rt_checkpoint_path(*checkpoint));
        RT_TRY(opened->path != NULL ? RT_OK : RT_FAIL_MEMORY(error));
    }
    const rt_task *found;
    RT_TRY(find_task(opened, task, runtime->config, &found, error));
    opened->task = found->name;
    return choose_precisions(opened, found, *checkpoint, error);
}

rt_status model_fill(rt_model *model, rt_checkpoint *checkpoint, rt_error *error) {
    if (checkpoint == NULL) {
        return RT_OK;
    }
    const rt_load request = {sizeof request,
                             checkpoint,
                             model->device,
                             model->precision,
                             &model->runtime->observer,
                             model->runtime->config,
                             model->task,
                             model->cache_precision};
    rt_network *network;
    rt_status status;
    guard *outside = guard_swap(&model->read);
    IN_C_LOCALE(status = model->plugin->family.load(&request, &network, error));
    guard_swap(outside);
    model->network = status == RT_OK ? network : NULL;
    return status;
}

static rt_status load(rt_runtime *runtime, const char *path, const char *task, rt_model **model,
                      rt_error *error) {
    rt_model *opened = NULL;
    rt_checkpoint *checkpoint = NULL;
    rt_status status = model_open(runtime, path, task, &opened, &checkpoint, error);
    if (status == RT_OK) {
        status = model_fill(opened, checkpoint, error);
    }
    if (status != RT_OK) {
        rt_checkpoint_close(checkpoint);
        rt_model_close(opened);
        return status;
    }
    if (checkpoint != NULL && rt_checkpoint_random_name(checkpoint) != NULL &&
        strcmp(task, "train") != 0) {
        rt_say(&runtime->observer, RT_NOTICE,
               "%s has random weights, so its results mean nothing; it is for timing and to train",
               opened->path);
    }
    opened->unhashed = checkpoint;
    *model = opened;
    return RT_OK;
}

rt_status rt_model_load(rt_runtime *runtime, const char *path, const char *task, rt_model **model,
                        rt_error *error) {
    rt_status status;
    PROFILED(runtime->profile, HOST_LOAD, status = load(runtime, path, task, model, error));
    return status;
}

static void close_model(rt_model *model) {
    if (model->network != NULL) {
        model->plugin->family.unload(model->network);
    }
    device_close(model->device);
    rt_checkpoint_close(model->unhashed);
    pthread_mutex_destroy(&model->lock);
    free(model->read.files.items);
    free(model->path);
    free(model);
}

void rt_model_close(rt_model *model) {
    if (model != NULL) {
        PROFILED(model->runtime->profile, HOST_CLOSE, close_model(model));
    }
}

const rt_task *rt_model_task(const rt_model *model, const char *name) {
    return plugin_task(model->plugin, name);
}

void rt_model_precisions(const rt_model *model, rt_precision *weights, rt_precision *cache) {
    *weights = model->precision;
    *cache = model->cache_precision;
}

const char *rt_model_backend(const rt_model *model) { return model->device->name; }

static rt_status gather_options(const rt_model *model, const char *task, const rt_config *options,
                                rt_config *config, rt_error *error) {
    for (size_t i = 0; options != NULL && i < options->entries.count; i++) {
        const config_entry *entry = &options->entries.items[i];
        if (strcmp(entry->section, task) != 0) {
            return RT_FAIL(error, RT_ERROR_INPUT, "%s: a run takes only options of [%.100s]",
                           entry->origin, task);
        }
    }
    RT_TRY(config_merge(config, model->runtime->config, error));
    return config_merge(config, options, error);
}

rt_status runtime_guard_inputs(const rt_runtime *runtime, const rt_config *config,
                               rt_error *error) {
    for (const found_plugin *plugin = runtime->plugins; plugin != NULL; plugin = plugin->next) {
        RT_TRY(rt_guard_input(plugin->info.path, error));
    }
    for (size_t i = 0; i < config->entries.count; i++) {
        RT_TRY(rt_guard_input(config->entries.items[i].file, error));
    }
    return RT_OK;
}

static rt_status guard_paths(const char *text, rt_error *error) {
    for (char path[RT_PATH_TEXT]; rt_paths_next(&text, path);) {
        RT_TRY(rt_guard_input(path, error));
    }
    return RT_OK;
}

static rt_status check_outputs(const rt_model *model, const rt_task *task, const rt_config *config,
                               rt_error *error) {
    RT_TRY(runtime_guard_inputs(model->runtime, config, error));
    for (const rt_option *const *at = task->options; at != NULL && *at != NULL; at++) {
        if ((*at)->type == RT_OPTION_TEXT && !option_is_output(*at) &&
            rt_config_records(config, task->name, *at) == NULL) {
            RT_TRY(rt_guard_input(rt_config_get(config, task->name, *at).text, error));
        } else if ((*at)->type == RT_OPTION_PATHS) {
            RT_TRY(guard_paths(rt_config_get(config, task->name, *at).text, error));
        }
    }
    for (const rt_option *const *at = task->options; at != NULL && *at != NULL; at++) {
        if (option_is_output(*at)) {
            RT_TRY(rt_guard_output(rt_config_get(config, task->name, *at).text, error));
        }
    }
    return RT_OK;
}

rt_status model_run(rt_model *model, const char *task, const rt_config *options, rt_job job,
                    rt_error *error) {
    rt_config *config;
    RT_TRY(rt_config_create(&config, error));
    const rt_task *found = NULL;
    rt_status status = gather_options(model, task, options, config, error);
    if (status == RT_OK) {
        status = find_task(model, task, config, &found, error);
    }
    if (status == RT_OK && model->network == NULL && strcmp(task, model->task) != 0) {
        status = RT_FAIL(error, RT_ERROR_INPUT, "'%s' needs a model, and none was loaded", task);
    }
    guard inputs = {.what = "the input", .outer = &model->read};
    guard *outside = guard_swap(&inputs);
    if (status == RT_OK) {
        status = check_outputs(model, found, config, error);
    }
    if (status == RT_OK) {
        job.config = config;
        job.task = found;
        job.model = model;
        profiler *profile = model->device->profile;
        PROFILED(profile, HOST_TASK, IN_C_LOCALE(status = found->run(model->network, &job, error)));
        if (profile != NULL) {
            profile->count_task(profile, found->name, job.work, status);
        }
    }
    guard_swap(outside);
    free(inputs.files.items);
    rt_config_destroy(config);
    return status;
}

rt_status rt_model_run(rt_model *model, const char *task, const rt_config *options,
                       const rt_observer *observer, rt_work *work, rt_error *error) {
    rt_observer copy = {.size = sizeof copy};
    sized_copy(&copy, observer != NULL ? observer : &model->runtime->observer);
    rt_work done = {.size = sizeof done};
    const rt_job job = {.size = sizeof job, .observer = &copy, .work = &done};
    const rt_status status = model_run(model, task, options, job, error);
    if (work != NULL) {
        sized_copy(work, &done);
    }
    return status;
}
