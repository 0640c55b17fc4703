#include "profile.h"

#include "rt/profile.h"
#include "whole_file.h"

#include <errno.h>
#include <limits.h>

/* About 35 MB, which Perfetto opens in a few seconds. */
enum { TRACE_EVENTS = 250000 };

static const char *const file_keys[] = {
    [RT_PROFILE_JSON] = "profile_json", [RT_PROFILE_TRACE] = "profile_trace"};

static rt_setting file_setting(const rt_config *config, rt_profile_format format) {
    return core_setting(config, "runtime", file_keys[format]);
}

static bool wants_table(const rt_config *config) {
    return core_setting(config, "runtime", "profile").integer != 0;
}

const char *profile_flag(const rt_config *config) {
    return wants_table(config)                            ? "--profile"
           : file_setting(config, RT_PROFILE_JSON).given  ? "--profile-json"
           : file_setting(config, RT_PROFILE_TRACE).given ? "--profile-trace"
                                                          : NULL;
}

/* Files */

static rt_status fail_file(rt_status status, const char *path, rt_error *error) {
    return RT_FAIL(error, status, "%.600s: cannot write the profile: %s", path, strerror(errno));
}

/* The file need not be there yet. */
static bool resolve(const char *path, char resolved[2 * PATH_MAX]) {
    if (realpath(path, resolved) != NULL) {
        return true;
    }
    const char *slash = strrchr(path, '/');
    const char *name = slash != NULL ? slash + 1 : path;
    char folder[PATH_MAX];
    char real[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s.", (int)(name - path), path);
    return realpath(folder, real) != NULL &&
           snprintf(resolved, 2 * (size_t)PATH_MAX, "%s/%s", real, name) > 0;
}

static rt_status check_apart(rt_setting file, rt_setting other, rt_error *error) {
    char paths[2][2 * PATH_MAX];
    if (other.given && resolve(file.text, paths[0]) && resolve(other.text, paths[1]) &&
        strcmp(paths[0], paths[1]) == 0) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s: %.400s is also given for %s; choose another name", file.origin,
                       file.text, other.origin);
    }
    return RT_OK;
}

/* Also refuses to replace a model, an INI file or a provenance file, which no option names. */
static rt_status check_replaceable(rt_setting file, rt_error *error) {
    static const char record[] = ".rt.json";
    const size_t length = strlen(file.text);
    if (strcmp(file.text, "-") == 0) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: name a file, or /dev/stdout", file.origin);
    }
    if (length >= strlen(record) && strcmp(file.text + length - strlen(record), record) == 0) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: names that end in %s are for provenance files",
                       file.origin, record);
    }
    char start[64] = "";
    FILE *earlier = fopen(file.text, "re");
    const bool is_empty = earlier == NULL || fread(start, 1, sizeof start - 1, earlier) == 0;
    if (earlier != NULL) {
        fclose(earlier);
    }
    return is_empty || strstr(start, "\"rt-profile\"") != NULL ||
                   strstr(start, "\"traceEvents\"") != NULL
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT,
                         "%s: %.400s is no profile, so it is not replaced; choose another name",
                         file.origin, file.text);
}

static rt_status check_file(const rt_runtime *runtime, const rt_config *config, const char *name,
                            rt_setting file, rt_error *error) {
    const rt_task *task;
    for (size_t i = 0; (task = rt_runtime_task(runtime, i)) != NULL; i++) {
        for (const rt_option *const *at = task->options; at != NULL && *at != NULL; at++) {
            if (strcmp(task->name, name) == 0 && (*at)->type == RT_OPTION_TEXT) {
                RT_TRY(check_apart(file, rt_config_get(config, name, *at), error));
            }
        }
    }
    RT_TRY(check_replaceable(file, error));
    whole_file trial;
    if (!whole_file_open(file.text, &trial)) {
        return fail_file(RT_ERROR_INPUT, file.text, error);
    }
    whole_file_close(&trial, false);
    return RT_OK;
}

rt_status check_profile_files(const rt_runtime *runtime, const rt_config *config, const char *task,
                              rt_error *error) {
    for (rt_profile_format format = RT_PROFILE_JSON; format <= RT_PROFILE_TRACE; format++) {
        const rt_setting file = file_setting(config, format);
        if (file.given && !path_is_special(file.text)) {
            RT_TRY(format == RT_PROFILE_TRACE
                       ? check_apart(file, file_setting(config, RT_PROFILE_JSON), error)
                       : RT_OK);
            RT_TRY(check_file(runtime, config, task, file, error));
        }
    }
    return RT_OK;
}

/* A lane's file has its number before the extension, as in trace.lane0.json. */
static rt_status write_file(const rt_runtime *runtime, rt_profile_format format, const char *path,
                            const rt_lane *lane, rt_error *error) {
    char lane_path[PATH_MAX + 32];
    if (lane != NULL && !path_is_special(path)) {
        const char *dot = strrchr(path, '.');
        dot = dot != NULL && strchr(dot, '/') == NULL ? dot : path + strlen(path);
        snprintf(lane_path, sizeof lane_path, "%.*s.lane%d%s", (int)(dot - path), path, lane->index,
                 dot);
        path = lane_path;
    }
    /* Again, since the job may have derived this name for an output. */
    RT_TRY(path_is_special(path)
               ? RT_OK
               : check_replaceable((rt_setting){.text = path, .origin = "the profile"}, error));
    whole_file file;
    if (!whole_file_open(path, &file)) {
        return fail_file(RT_ERROR_IO, path, error);
    }
    const rt_status status = rt_profile_write(runtime, format, file.stream, error);
    if (!whole_file_close(&file, status == RT_OK)) {
        return fail_file(RT_ERROR_IO, path, error);
    }
    return status == RT_OK ? RT_OK : RT_FAIL(error, status, "%.600s: %s", path, error->message);
}

/* In one write, so that lanes' tables do not mingle. */
static rt_status print_table(const rt_runtime *runtime, const rt_lane *lane, rt_error *error) {
    static char table[1 << 16];
    FILE *stream = fmemopen(table, sizeof table, "w");
    if (stream == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    if (lane != NULL) {
        fprintf(stream, "\nLane %d of %d\n", lane->index, lane->count);
    }
    const rt_status status = rt_profile_write(runtime, RT_PROFILE_TABLE, stream, error);
    fclose(stream);
    terminal_clear_progress();
    fputs(status == RT_OK ? table : "", stderr);
    return status;
}

/* Whoever stops a job does not want to wait for ceilings. */
static rt_status report(rt_runtime *runtime, const rt_config *config, const rt_lane *lane,
                        bool has_finished, const rt_observer *observer, rt_error *error) {
    RT_TRY(rt_profile_stop(runtime, error));
    const bool shows_ceilings = wants_table(config) || file_setting(config, RT_PROFILE_JSON).given;
    if (has_finished && shows_ceilings && rt_profile_measure_ceilings(runtime, error) != RT_OK) {
        rt_say(observer, RT_WARNING, "the profile has no ceilings: %.900s", error->message);
    }
    RT_TRY(wants_table(config) ? print_table(runtime, lane, error) : RT_OK);
    for (rt_profile_format format = RT_PROFILE_JSON; format <= RT_PROFILE_TRACE; format++) {
        const rt_setting file = file_setting(config, format);
        RT_TRY(file.given ? write_file(runtime, format, file.text, lane, error) : RT_OK);
    }
    return RT_OK;
}

rt_status load_and_run(rt_runtime *runtime, const rt_config *config, const char *task,
                       const rt_lane *lane, double since, const rt_observer *observer,
                       rt_work *work, rt_error *error) {
    const bool profiles = profile_flag(config) != NULL;
    const rt_profile_request wanted = {
        sizeof wanted, since, file_setting(config, RT_PROFILE_TRACE).given ? TRACE_EVENTS : 0};
    RT_TRY(profiles ? rt_profile_start(runtime, &wanted, error) : RT_OK);
    rt_model *model;
    RT_TRY(rt_model_load(runtime, NULL, task, &model, error));
    const rt_status status = lane != NULL ? rt_model_run_lane(model, task, NULL, lane, error)
                                          : rt_model_run(model, task, NULL, NULL, work, error);
    rt_model_close(model);
    /* A refused job gets no profile. If both the job and its profile fail, the job's error is
     * shown.
     */
    if (!profiles || status == RT_ERROR_INPUT) {
        return status;
    }
    rt_error report_error;
    const rt_status reported =
        report(runtime, config, lane, status == RT_OK, observer, &report_error);
    if (reported != RT_OK && status != RT_OK) {
        rt_say(observer, RT_WARNING, "%s", report_error.message);
    } else if (reported != RT_OK) {
        *error = report_error;
    }
    return status != RT_OK ? status : reported;
}
