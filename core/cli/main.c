#include "cli.h"

typedef struct request {
    const core_command *command; /* or NULL */
    const char *task;            /* or NULL */
} request;

const core_command core_commands[] = {
    {"bench", "bench", "TASK", "time a task against this machine's ceilings"},
    {"bench quality", "bench_quality", "TASK",
     "compare a precision's logits, embeddings or scores with f32's"},
    {"plugins", "plugins", "", "list plugins and devices, and why any was rejected"},
    {"check-backend", "check_backend", "NAME|PATH.so",
     "test a backend against the reference, op by op"},
    {"pull", "pull", "ORG/NAME", "fetch a model from the Hugging Face Hub, and print its folder"},
    {NULL, NULL, NULL, NULL},
};
static const core_command *const bench = &core_commands[0];
static const core_command *const quality = &core_commands[1];
static const core_command *const plugins = &core_commands[2];
static const core_command *const check = &core_commands[3];
static const core_command *const pull = &core_commands[4];

static bool is_set(const rt_config *config, const char *section, const char *key) {
    const rt_option *option = rt_option_find(rt_core_options(section), key, NULL);
    return rt_config_get(config, section, option).integer != 0;
}

static rt_status fail_command(const char *name, rt_error *error) {
    for (const core_command *command = core_commands; command->name != NULL; command++) {
        const rt_option as_option = RT_OPTION(command->name, .help = "");
        const char *nearest = NULL;
        rt_option_find((const rt_option *const[]){&as_option, NULL}, name, &nearest);
        if (nearest != NULL) {
            rt_error_set(error, RT_ERROR_INPUT, "unknown command '%.100s'; did you mean '%s'?",
                         name, nearest);
        }
    }
    return RT_ERROR_INPUT;
}

static rt_status read_request(command_line *line, const rt_runtime *runtime, rt_config *config,
                              request *asked, rt_error *error) {
    const char *first = take_name(line);
    if (first != NULL && strcmp(first, "help") == 0) {
        line->help = true;
        first = take_name(line);
    }
    for (const core_command *each = core_commands; first != NULL && each->name != NULL; each++) {
        asked->command = strcmp(first, each->name) == 0 ? each : asked->command;
    }
    const bool has_operand = asked->command != NULL && asked->command->operand[0] != '\0';
    const char *operand = has_operand ? take_name(line) : NULL;
    if (asked->command == bench && operand != NULL && strcmp(operand, "quality") == 0) {
        asked->command = quality;
        operand = take_name(line);
    }
    const bool takes_task = asked->command == bench || asked->command == quality;
    asked->task = asked->command == NULL ? first : takes_task ? operand : NULL;
    if (asked->task != NULL && rt_runtime_check_task(runtime, asked->task, error) != RT_OK) {
        return fail_command(asked->command == NULL ? first : "", error);
    }
    if (line->help) {
        print_help(runtime, asked->command, asked->task);
        return RT_OK;
    }
    if (asked->command == bench && operand == NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT, "bench needs a task, as in 'rt bench generate'");
    }
    if (asked->command == quality && operand == NULL) {
        return RT_OK; /* the command says which tasks it takes */
    }
    if (asked->command == check && operand == NULL) {
        return RT_FAIL(
            error, RT_ERROR_INPUT,
            "check-backend needs a backend's name or file, as in 'rt check-backend cpu'");
    }
    RT_TRY(take_command_options(line, runtime, asked->command, asked->task, config, error));
    if (asked->command == check) {
        return choose_checked_backend(operand, config, error);
    }
    if (asked->command == pull && operand != NULL) {
        return rt_config_set(config, "model", "path", operand, NULL, error);
    }
    return first != NULL ? RT_OK : RT_FAIL(error, RT_ERROR_INPUT, "no command; see 'rt --help'");
}

static rt_status perform(rt_runtime *runtime, const rt_config *config, request asked,
                         rt_error *error) {
    if (asked.command == pull) {
        return command_pull(runtime, error);
    }
    if (asked.command != NULL) {
        const bool as_json = is_set(config, asked.command->section, "json");
        return asked.command == bench     ? command_bench(runtime, asked.task, as_json, error)
               : asked.command == plugins ? command_plugins(runtime, as_json, error)
                                          : command_check(runtime, as_json, error);
    }
    rt_model *model;
    RT_TRY(rt_model_load(runtime, NULL, asked.task, &model, error));
    const rt_status status = rt_model_run(model, asked.task, NULL, NULL, NULL, error);
    rt_model_close(model);
    return status;
}

static rt_status run(command_line *line, rt_config *config, rt_error *error) {
    RT_TRY(take_global_options(line, config, error));
    if (line->version) {
        printf("rt %s\n", rt_version());
        return RT_OK;
    }
    /* The first runtime only says which commands and options there are. The second has them set. */
    rt_runtime *runtime;
    request asked = {NULL, NULL};
    RT_TRY(rt_runtime_open(config, NULL, &runtime, error));
    rt_status status = read_request(line, runtime, config, &asked, error);
    rt_runtime_close(runtime);
    if (status != RT_OK || line->help) {
        return status;
    }
    const rt_observer observer = terminal_open(is_set(config, "runtime", "quiet"));
    if (asked.command == quality) {
        return command_quality(config, asked.task, observer, error);
    }
    RT_TRY(rt_runtime_open(config, &observer, &runtime, error));
    status = perform(runtime, config, asked, error);
    rt_runtime_close(runtime);
    return status;
}

int main(int count, char **words) {
    command_line line = {.words = words + 1, .count = count > 0 ? count - 1 : 0};
    rt_error error;
    rt_config *config;
    rt_status status = rt_config_create(&config, &error);
    if (status == RT_OK) {
        status = run(&line, config, &error);
        rt_config_destroy(config);
    }
    return terminal_close(status, &error);
}
