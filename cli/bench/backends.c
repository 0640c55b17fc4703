/* Times a task on one backend or on several. Each of several gets a process of its own, so that no
 * driver's memory or threads count against another backend. */
#include "bench.h"
#include "rt/bench.h"

typedef struct turn {
    const request *asked;
    const char *backend, *device; /* the second may be NULL */
    bool only_looks;              /* for the device, and times nothing */
} turn;

static rt_status time_task(const request *asked, char **text, rt_error *error) {
    rt_runtime *runtime;
    RT_TRY(rt_runtime_open(asked->config, &asked->observer, &runtime, error));
    const rt_status status = rt_bench_run(runtime, asked->task, text, error);
    rt_runtime_close(runtime);
    return status;
}

static rt_status look_for_device(const request *asked, rt_error *error) {
    rt_runtime *runtime;
    RT_TRY(rt_runtime_open(asked->config, NULL, &runtime, error));
    const char *backend;
    int32_t devices[RT_MOST_LANES];
    int32_t count;
    const rt_status status = rt_runtime_all_devices(runtime, &backend, devices, &count, error);
    rt_runtime_close(runtime);
    return status;
}

/* It prints the report or the error, and exits with the rt_status. */
static int time_in_child(void *context) {
    const turn *timed = context;
    rt_config *config = timed->asked->config;
    rt_error error;
    char *text = NULL;
    rt_status status =
        rt_config_set(config, "runtime", "backend", timed->backend, "--backends", &error);
    if (status == RT_OK && timed->device != NULL) {
        status = rt_config_set(config, "runtime", "device", timed->device, "--backends", &error);
    }
    if (status == RT_OK) {
        status = timed->only_looks ? look_for_device(timed->asked, &error)
                                   : time_task(timed->asked, &text, &error);
    }
    fputs(status != RT_OK ? error.message : text != NULL ? text : "", stdout);
    free(text);
    terminal_close(RT_OK, &error);
    return (int)status;
}

/* Takes `next`. */
static rt_status add_report(json_t **report, json_t *next, rt_error *error) {
    const json_t *first = *report != NULL ? *report : next;
    const bool is_alike =
        report_number(next, "records") == report_number(first, "records") &&
        strcmp(report_text(next, "precision"), report_text(first, "precision")) == 0;
    const double speedup =
        report_number(next, "records_per_second") / report_number(first, "records_per_second");
    bool failed = json_object_set_new(next, "speedup", json_figure(speedup)) != 0;
    if (!is_alike) {
        failed |= json_array_append_new(json_object_get(next, "limitations"),
                                        json_string("The speed-up is over a job of another size or "
                                                    "precision.")) != 0;
    }
    if (*report == NULL) {
        *report = next;
    } else {
        failed |= json_array_append_new(json_object_get(*report, "other_backends"), next) != 0;
    }
    return failed ? RT_FAIL_MEMORY(error) : RT_OK;
}

static rt_status take_turn(turn timed, json_t **report, rt_error *error) {
    child_result result;
    json_t *next = NULL;
    rt_status status = child_run(time_in_child, &timed, false, &result, error);
    if (status == RT_OK && result.exit_status > RT_ERROR_INTERNAL) {
        status = RT_FAIL(error, RT_ERROR_INTERNAL, "the benchmark on %s died with status %d",
                         timed.backend, result.exit_status);
    } else if (status == RT_OK && result.exit_status != 0) {
        status = RT_FAIL(error, (rt_status)result.exit_status, "%s", result.output);
    }
    if (status == RT_OK && !timed.only_looks) {
        status = report_parse(result.output, timed.backend, &next, error);
        status = status == RT_OK ? add_report(report, next, error) : status;
    }
    free(result.output);
    free(result.messages);
    return status;
}

/* The processor comes first, as the baseline. */
static rt_status time_all(const request *asked, const rt_runtime *runtime, json_t **report,
                          rt_error *error) {
    RT_TRY(take_turn((turn){asked, "cpu", "0", false}, report, error));
    const rt_plugin_info *plugin;
    for (size_t i = 0; (plugin = rt_runtime_plugin(runtime, i)) != NULL; i++) {
        const rt_status status =
            plugin->backend != NULL && strcmp(plugin->name, "cpu") != 0
                ? take_turn((turn){asked, plugin->name, NULL, false}, report, error)
                : RT_OK;
        if (status == RT_ERROR_UNAVAILABLE) {
            rt_say(&asked->observer, RT_NOTICE, "left out %s: %s", plugin->name, error->message);
        } else {
            RT_TRY(status);
        }
    }
    return RT_OK;
}

static bool has_backend(const rt_runtime *runtime, const char *name) {
    const rt_plugin_info *plugin;
    for (size_t i = 0; (plugin = rt_runtime_plugin(runtime, i)) != NULL; i++) {
        if (plugin->backend != NULL && strcasecmp(plugin->name, name) == 0) {
            return true;
        }
    }
    return false;
}

/* All the devices are looked for before any work. It cuts `list` up. */
static rt_status time_list(const request *asked, const rt_runtime *runtime, char *list,
                           json_t **report, rt_error *error) {
    enum { MOST_BACKENDS = 64 };
    turn turns[MOST_BACKENDS];
    size_t count = 0;
    for (char *item; (item = strtok_r(list, ", ", &list)) != NULL; count++) {
        const char *name = strsep(&item, ":");
        if (count == MOST_BACKENDS) {
            return RT_FAIL(error, RT_ERROR_INPUT, "--backends: more than %d", MOST_BACKENDS);
        }
        if (!has_backend(runtime, name)) {
            return RT_FAIL(error, RT_ERROR_UNAVAILABLE,
                           "--backends: '%.100s' is not installed; see 'rt plugins'", name);
        }
        RT_TRY(take_turn((turn){asked, name, item, true}, report, error));
        turns[count] = (turn){asked, name, item, false};
    }
    for (size_t i = 0; i < count; i++) {
        RT_TRY(take_turn(turns[i], report, error));
    }
    return count > 0 ? RT_OK : RT_FAIL(error, RT_ERROR_INPUT, "--backends: the list is empty");
}

static rt_status time_one(const request *asked, json_t **report, rt_error *error) {
    if (strchr(core_setting(asked->config, "runtime", "backend").text, ',') != NULL) {
        rt_say(&asked->observer, RT_NOTE,
               "--backend takes the first of its list that starts; --backends times each");
    }
    char *text = NULL;
    RT_TRY(time_task(asked, &text, error));
    const rt_status status = report_parse(text, "the report", report, error);
    free(text);
    return status;
}

rt_status time_backends(const request *asked, json_t **report, rt_error *error) {
    const rt_setting wanted = core_setting(asked->config, "bench", "backends");
    if (!wanted.given) {
        return time_one(asked, report, error);
    }
    rt_runtime *runtime;
    RT_TRY(rt_runtime_open(asked->config, NULL, &runtime, error));
    char *list = strdup(wanted.text);
    const rt_status status = list == NULL       ? RT_FAIL_MEMORY(error)
                             : wanted.word == 0 ? time_all(asked, runtime, report, error)
                                                : time_list(asked, runtime, list, report, error);
    free(list);
    rt_runtime_close(runtime);
    return status;
}
