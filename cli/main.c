#include "profile.h"

#include <stdlib.h>

static void prepare_for_stop(const request *asked) {
    const char *output;
    if (is_long_job(asked->runtime, asked->config, asked->task, &output)) {
        terminal_set_stop_hint(
            output != NULL
                ? "rt: stopped; the same command with --resume keeps any work that was saved\n"
                : "rt: stopped; only a job that writes to a file, with -o, can go on with "
                  "--resume\n");
    }
}

static rt_status run_task(const request *asked, rt_error *error) {
    bool has_run = false;
    rt_work work = {.size = sizeof work};
    prepare_for_stop(asked);
    RT_TRY(check_profile_files(asked->runtime, asked->config, asked->task, error));
    RT_TRY(command_lanes(asked->runtime, asked->config, asked->task, &asked->observer, &work,
                         &has_run, error));
    RT_TRY(has_run ? RT_OK
                   : load_and_run(asked->runtime, asked->config, asked->task, NULL, asked->started,
                                  &asked->observer, &work, error));
    terminal_summarise(&work, rt_clock_seconds() - asked->started);
    return RT_OK;
}

static rt_status perform(request *asked, rt_error *error) {
    const core_command *command = asked->command;
    if (command != NULL && profile_flag(asked->config) != NULL) {
        rt_say(&asked->observer, RT_WARNING, "%s is for a model's tasks, not for '%s'",
               profile_flag(asked->config), command->name);
    }
    if (command == NULL || !command->opens_runtimes) {
        RT_TRY(rt_runtime_open(asked->config, &asked->observer, &asked->runtime, error));
    }
    const rt_status status = command != NULL ? command->run(asked, error) : run_task(asked, error);
    rt_runtime_close(asked->runtime);
    return status;
}

static rt_status run(command_line *line, request *asked, rt_error *error) {
    RT_TRY(take_global_options(line, asked->config, error));
    if (line->version) {
        printf("rt %s\n", rt_version());
        return RT_OK;
    }
    /* The first runtime only says which commands and options there are. The second has them set. */
    rt_runtime *runtime;
    RT_TRY(rt_runtime_open(asked->config, NULL, &runtime, error));
    const rt_status status = read_request(line, runtime, asked, error);
    rt_runtime_close(runtime);
    if (status != RT_OK || line->help) {
        return status;
    }
    asked->observer = terminal_open(core_setting(asked->config, "runtime", "quiet").integer != 0);
    return perform(asked, error);
}

int main(int count, char **words) {
    request asked = {.typed = (const char *const *)words, .started = rt_clock_seconds()};
    rt_error error;
    char **copy = calloc((size_t)count + 1, sizeof *copy);
    rt_status status =
        copy != NULL ? rt_config_create(&asked.config, &error) : RT_FAIL_MEMORY(&error);
    if (status == RT_OK) {
        memcpy(copy, words, (size_t)count * sizeof *copy);
        command_line line = {.words = copy + 1, .count = count > 0 ? count - 1 : 0};
        status = run(&line, &asked, &error);
        rt_config_destroy(asked.config);
    }
    free(copy);
    return terminal_close(status, &error);
}
