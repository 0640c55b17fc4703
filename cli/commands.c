/* The table of commands, the two smallest of them, and reading which one is asked for. */
#include "cli.h"

#include <limits.h>

static rt_status prepare_pull(const request *asked, rt_error *error) {
    return asked->operand == NULL
               ? RT_OK
               : rt_config_set(asked->config, "model", "path", asked->operand, NULL, error);
}

static rt_status pull(const request *asked, rt_error *error) {
    char path[PATH_MAX];
    RT_TRY(rt_model_pull(asked->runtime, NULL, path, sizeof path, error));
    terminal_clear_progress();
    puts(path);
    return RT_OK;
}

static const core_command pull_command = {
    "pull",     "pull",
    "ORG/NAME", "fetch a model from the Hugging Face Hub, and print its folder",
    TAKES_WORD, .prepare = prepare_pull,
    .run = pull};

static rt_status merge(const request *asked, rt_error *error) {
    return rt_merge(asked->runtime, asked->list, asked->list_count,
                    core_setting(asked->config, "merge", "output").text, error);
}

static const core_command merge_command = {
    "merge",    "merge",     "PIECE...", "join the outputs of a job's shards, in order",
    TAKES_LIST, .run = merge};

const core_command *const core_commands[] = {
    &bench_command,    &budget_command, &compare_command,    &quality_command,
    &estimate_command, &models_command, &plugins_command,    &check_command,
    &pull_command,     &merge_command,  &completion_command, NULL,
};

rt_setting core_setting(const rt_config *config, const char *section, const char *key) {
    return rt_config_get(config, section, rt_option_find(rt_core_options(section), key, NULL));
}

const core_command *find_command(const char *first, const char *second) {
    char name[128];
    snprintf(name, sizeof name, "%s%s%s", first, second != NULL ? " " : "",
             second != NULL ? second : "");
    const core_command *const *at = core_commands;
    while (*at != NULL && strcmp((*at)->name, name) != 0) {
        at++;
    }
    return *at;
}

const char *second_word(const core_command *longer, const char *first) {
    const size_t length = strlen(first);
    return strncmp(longer->name, first, length) == 0 && longer->name[length] == ' '
               ? longer->name + length + 1
               : NULL;
}

/* Leaves the error as it is unless `name` is near what was typed. */
static void suggest(const char *typed, const char *prefix, const char *name, rt_error *error) {
    const rt_option as_option = RT_OPTION(name, .help = "");
    const char *nearest = NULL;
    if (rt_option_find((const rt_option *const[]){&as_option, NULL}, typed, &nearest) != NULL ||
        nearest != NULL) {
        rt_error_set(error, RT_ERROR_INPUT, "unknown command '%.100s'; did you mean '%s%s'?", typed,
                     prefix, name);
    }
}

static rt_status fail_command(const char *typed, rt_error *error) {
    if (typed[0] != '\0' && strstr(error->message, "did you mean") == NULL) {
        rt_error_set(error, RT_ERROR_INPUT,
                     "unknown command '%.100s'; see 'rt --help', or 'rt plugins' if a plugin "
                     "should bring it",
                     typed);
    }
    for (const help_topic *topic = help_topics; topic->name != NULL; topic++) {
        suggest(typed, "help ", topic->name, error);
    }
    for (const core_command *const *at = core_commands; *at != NULL; at++) {
        suggest(typed, "", (*at)->name, error);
    }
    return RT_ERROR_INPUT;
}

static bool takes_word(const core_command *command) {
    return command->takes == TAKES_WORD || command->takes == TAKES_TASK;
}

static void take_names(command_line *line, const char *first, request *asked) {
    asked->command = find_command(first, NULL);
    if (asked->command == NULL) {
        asked->task = first;
        return;
    }
    const char *word = takes_word(asked->command) ? take_name(line) : NULL;
    const core_command *longer = word != NULL ? find_command(first, word) : NULL;
    if (longer != NULL) {
        asked->command = longer;
        word = takes_word(longer) ? take_name(line) : NULL;
    }
    asked->operand = word;
    asked->task = asked->command->takes == TAKES_TASK ? word : NULL;
}

rt_status read_request(command_line *line, const rt_runtime *runtime, request *asked,
                       rt_error *error) {
    const char *first = take_name(line);
    if (first != NULL && strcmp(first, "help") == 0) {
        line->help = true;
        first = take_name(line);
    }
    if (first != NULL) {
        take_names(line, first, asked);
    }
    const core_command *command = asked->command;
    if (asked->task != NULL && rt_runtime_check_task(runtime, asked->task, error) != RT_OK) {
        return line->help && command == NULL && print_topic(runtime, first)
                   ? RT_OK
                   : fail_command(command == NULL ? asked->task : "", error);
    }
    if (line->help) {
        print_help(runtime, asked, take_name(line));
        return RT_OK;
    }
    if (command != NULL && command->needs != NULL && asked->operand == NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s needs %s", command->name, command->needs);
    }
    RT_TRY(take_command_options(line, runtime, command, asked->task, asked->config, error));
    asked->list = (const char *const *)line->words;
    asked->list_count = (size_t)line->count;
    if (command != NULL && rt_option_find(rt_core_options(command->section), "json", NULL)) {
        asked->as_json = core_setting(asked->config, command->section, "json").integer != 0;
    }
    if (command != NULL && command->prepare != NULL) {
        return command->prepare(asked, error);
    }
    return first != NULL ? RT_OK : RT_FAIL(error, RT_ERROR_INPUT, "no command; see 'rt --help'");
}
