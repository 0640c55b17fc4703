#include "lanes.h"

#include <strings.h>

/* The option's value for a task of this name; it is not given if no family has the option. */
static rt_setting task_setting(const rt_runtime *runtime, const rt_config *config, const char *name,
                               const char *key, bool *is_known) {
    rt_setting found = {.given = false};
    const rt_task *task;
    for (size_t i = 0; !found.given && (task = rt_runtime_task(runtime, i)) != NULL; i++) {
        const rt_option *option =
            strcmp(task->name, name) == 0 ? rt_option_find(task->options, key, NULL) : NULL;
        *is_known = *is_known || option != NULL;
        found = option != NULL ? rt_config_get(config, name, option) : found;
    }
    return found;
}

bool is_long_job(const rt_runtime *runtime, const rt_config *config, const char *task,
                 const char **output) {
    bool is_long = false;
    *output = task_setting(runtime, config, task, "output", &(bool){false}).text;
    task_setting(runtime, config, task, "shard", &is_long);
    return is_long;
}

static bool needs_no_model(const rt_runtime *runtime, const rt_config *config, const char *name) {
    bool needs_none = false;
    const rt_task *task;
    for (size_t i = 0; (task = rt_runtime_task(runtime, i)) != NULL; i++) {
        needs_none =
            needs_none || (strcmp(task->name, name) == 0 && rt_task_needs_no_model(task, config));
    }
    return needs_none;
}

static rt_status run_and_merge(rt_runtime *runtime, rt_config *config, const char *task,
                               const lane_folder *folder, const device_list *devices,
                               const rt_observer *terminal, rt_work *work, bool *keeps,
                               rt_error *error) {
    if (devices->count > 1) {
        rt_say(terminal, RT_NOTE, "using %d devices of backend %s",
               devices->count < folder->lanes.count ? devices->count : folder->lanes.count,
               devices->backend);
    }
    const double start = rt_clock_seconds();
    rt_status status = run_lanes(config, task, &folder->lanes, devices, terminal, work, error);
    /* A lane that had finished before counts nothing, and one that had begun counts all. */
    work->records = folder->is_resumed ? 0 : work->records;
    /* As on one device, bad input discards the saved work only if it took very little time. */
    *keeps = status != RT_ERROR_INPUT || folder->is_resumed || rt_clock_seconds() - start >= 10;
    status = status == RT_OK ? rt_merge_lanes(runtime, &folder->lanes, error) : status;
    *keeps = *keeps && status != RT_OK && !folder->is_temporary && lane_folder_has_work(folder);
    if (*keeps && status != RT_ERROR_INPUT) {
        rt_error_set(error, status, "%s; --resume will go on from what %s holds", error->message,
                     folder->path);
    }
    return status;
}

rt_status command_lanes(rt_runtime *runtime, rt_config *config, const char *task,
                        const rt_observer *terminal, rt_work *work, bool *has_run,
                        rt_error *error) {
    const bool wants_all = strcasecmp(core_setting(config, "runtime", "device").text, "all") == 0;
    const char *output;
    bool is_long = is_long_job(runtime, config, task, &output);
    *has_run = false;
    if (!is_long || needs_no_model(runtime, config, task)) {
        if (wants_all) {
            rt_say(terminal, RT_NOTE, "%s runs on one device", task);
        }
        return RT_OK;
    }
    const bool resumes = task_setting(runtime, config, task, "resume", &is_long).integer != 0;
    lane_folder folder;
    device_list devices = {.count = 1};
    lane_folder_find(output, &folder);
    RT_TRY(wants_all ? list_all_devices(runtime, &devices, error) : RT_OK);
    *has_run = devices.count > 1 || lane_folder_has_work(&folder);
    if (!*has_run) {
        return RT_OK;
    }
    if (wants_all && error->message[0] != '\0') {
        rt_say(terminal, RT_NOTE, "chose backend %s. %s", devices.backend, error->message);
    }
    rt_status status = lane_folder_open(&folder, resumes, devices.count, error);
    bool keeps = folder.is_resumed;
    if (status == RT_OK) {
        status =
            run_and_merge(runtime, config, task, &folder, &devices, terminal, work, &keeps, error);
    }
    lane_folder_close(&folder, keeps);
    return status;
}
