/* Turns flags into settings. Plugins bring options of their own, so the global ones, which say
 * where the plugins are, are taken out first. */
#include "cli.h"

#include <stdlib.h>
#include <unistd.h>

static const rt_option conf = RT_OPTION("conf", .placeholder = "FILE", .help = "read an INI file");
static const rt_option set =
    RT_OPTION("set", .placeholder = "SECTION.KEY=VALUE",
              .help = "set an INI key; flags beat it, and it beats the file");
static const rt_option model =
    RT_OPTION("model", .placeholder = "PATH|ORG/NAME", .aliases = "model_location|model_dir",
              .help = "a folder, a weight file, or ORG/NAME[@REVISION] on the Hugging Face Hub");
static const rt_option nogpu =
    RT_OPTION("nogpu", .type = RT_OPTION_FLAG, .help = "the same as --backend cpu");
static const rt_option help = RT_OPTION("help", .letter = 'h', .type = RT_OPTION_FLAG,
                                        .help = "show this, or a command's own options");
static const rt_option version =
    RT_OPTION("version", .type = RT_OPTION_FLAG, .help = "show the version");
const rt_option *const program_options[] = {&help, &version, &conf, &set, &model, &nogpu, NULL};

const rt_option *const *adapter_options(void) { return rt_core_options("model") + 1; }

/* One word such as --top-p=0.9, --top-p, -n5 or -n. */
typedef struct flag {
    char name[FLAG_TEXT]; /* as typed, without the value */
    char key[FLAG_TEXT];  /* empty for a short flag */
    const char *value;
    const char *nearest;
} flag;

const char *flag_of(const char *key, char text[FLAG_TEXT]) {
    snprintf(text, FLAG_TEXT, "--%s", key);
    for (char *at = text; (at = strchr(at, '_')) != NULL;) {
        *at = '-';
    }
    return text;
}

static bool is_flag(const char *word) { return word[0] == '-' && word[1] != '\0'; }

static flag split_flag(const char *word) {
    flag found = {.value = NULL};
    const size_t length = word[1] == '-' ? strcspn(word, "=") : 2;
    snprintf(found.name, sizeof found.name, "%.*s", (int)length, word);
    if (word[length] != '\0') {
        found.value = word + length + (word[length] == '=');
    }
    for (size_t i = 2; word[1] == '-' && found.name[i] != '\0'; i++) {
        found.key[i - 2] = (char)(found.name[i] == '-' ? '_' : found.name[i]);
    }
    return found;
}

static const rt_option *match(flag *typed, const rt_option *const *options) {
    if (typed->name[1] != '-') {
        while (options != NULL && *options != NULL && (*options)->letter != typed->name[1]) {
            options++;
        }
        return options != NULL ? *options : NULL;
    }
    const char *nearest = NULL;
    const rt_option *option = rt_option_find(options, typed->key, &nearest);
    if (typed->nearest != NULL && nearest != NULL) {
        const rt_option rivals[] = {RT_OPTION(typed->nearest, .help = ""),
                                    RT_OPTION(nearest, .help = "")};
        rt_option_find((const rt_option *const[]){&rivals[0], &rivals[1], NULL}, typed->key,
                       &nearest);
    }
    typed->nearest = nearest != NULL ? nearest : typed->nearest;
    return option;
}

static const rt_option *match_global(flag *typed) {
    const rt_option *option = match(typed, rt_core_options("runtime"));
    option = option != NULL ? option : match(typed, program_options);
    return option != NULL ? option : match(typed, adapter_options());
}

/* Completes typed->value, from the next word if need be. */
static rt_status take_value(const command_line *line, int *at, const rt_option *option, flag *typed,
                            rt_error *error) {
    if (typed->value == NULL && option->type == RT_OPTION_FLAG) {
        typed->value = "true";
    } else if (typed->value == NULL) {
        if (*at + 1 == line->count || line->words[*at + 1] == NULL ||
            strncmp(line->words[*at + 1], "--", 2) == 0) {
            return RT_FAIL(error, RT_ERROR_INPUT, "%s needs a value", typed->name);
        }
        typed->value = line->words[++*at];
    }
    return RT_OK;
}

static rt_status apply_set(const char *text, rt_config *config, rt_error *error) {
    const size_t name_length = strcspn(text, "=");
    const size_t section_length = strcspn(text, ".");
    char section[128];
    char origin[256];
    if (text[name_length] == '\0' || section_length == 0 || section_length + 1 >= name_length ||
        name_length >= sizeof section) {
        return RT_FAIL(error, RT_ERROR_INPUT, "--set: expected SECTION.KEY=VALUE, not '%.200s'",
                       text);
    }
    snprintf(section, sizeof section, "%.*s", (int)name_length, text);
    snprintf(origin, sizeof origin, "--set %s", section);
    section[section_length] = '\0';
    return rt_config_set(config, section, section + section_length + 1, text + name_length + 1,
                         origin, error);
}

typedef enum pass { FILES, SETS, FLAGS } pass;

static rt_status apply_global(command_line *line, const rt_option *option, const flag *typed,
                              pass which, rt_config *config, rt_error *error) {
    line->help = line->help || option == &help;
    line->version = line->version || option == &version;
    if (option == &conf) {
        return which == FILES ? rt_config_load(config, typed->value, error) : RT_OK;
    }
    if (option == &set) {
        return which == SETS ? apply_set(typed->value, config, error) : RT_OK;
    }
    if (which != FLAGS || option == &help || option == &version) {
        return RT_OK;
    }
    if (option == &nogpu) {
        return rt_config_set(config, "runtime", "backend", "cpu", typed->name, error);
    }
    const bool is_of_model =
        option == &model || rt_option_find(adapter_options(), option->key, NULL) != NULL;
    return rt_config_set(config, is_of_model ? "model" : "runtime",
                         option == &model ? "path" : option->key, typed->value, typed->name, error);
}

static rt_status run_pass(command_line *line, pass which, rt_config *config, rt_error *error) {
    for (int at = 0; at < line->count; at++) {
        const int first = at;
        flag typed = is_flag(line->words[at]) ? split_flag(line->words[at]) : (flag){.value = NULL};
        const rt_option *option = is_flag(line->words[at]) ? match_global(&typed) : NULL;
        if (option != NULL) {
            RT_TRY(take_value(line, &at, option, &typed, error));
            RT_TRY(apply_global(line, option, &typed, which, config, error));
        }
        /* Leave NULL in its place, so that an earlier option with no value cannot take the next
         * word. */
        for (int i = first; option != NULL && which == FLAGS && i <= at; i++) {
            line->words[i] = NULL;
        }
    }
    return RT_OK;
}

rt_status take_global_options(command_line *line, rt_config *config, rt_error *error) {
    RT_TRY(run_pass(line, FILES, config, error));
    RT_TRY(run_pass(line, SETS, config, error));
    return run_pass(line, FLAGS, config, error);
}

const char *take_name(command_line *line) {
    for (; line->count > 0 && line->words[0] == NULL; line->count--) {
        line->words++;
    }
    if (line->count == 0 || is_flag(line->words[0])) {
        return NULL;
    }
    line->count--;
    return *line->words++;
}

static const rt_option *match_task(flag *typed, const rt_runtime *runtime, const char *name) {
    const rt_option *option = NULL;
    const rt_task *task;
    for (size_t i = 0; option == NULL && (task = rt_runtime_task(runtime, i)) != NULL; i++) {
        option = strcmp(task->name, name) == 0 ? match(typed, task->options) : NULL;
    }
    return option;
}

static const rt_option *find_operand(const rt_runtime *runtime, const char *name) {
    const rt_task *task;
    for (size_t i = 0; name != NULL && (task = rt_runtime_task(runtime, i)) != NULL; i++) {
        for (const rt_option *const *at = task->options; at != NULL && *at != NULL; at++) {
            if (strcmp(task->name, name) == 0 && (*at)->is_operand) {
                return *at;
            }
        }
    }
    return NULL;
}

static bool came_from_flag(rt_setting setting) {
    return setting.given && setting.file == NULL && strncmp(setting.origin, "--set ", 6) != 0;
}

/* A later setting overrides an earlier one, but a second input would drop the first unnoticed. An
 * input is text that has no default, or that names a file. */
static rt_status set_once(const char *section, const rt_option *option, const flag *typed,
                          rt_config *config, rt_error *error) {
    const rt_setting before = rt_config_get(config, section, option);
    const bool is_output = strcmp(option->key, "output") == 0 ||
                           (option->size > offsetof(rt_option, is_output) && option->is_output);
    const bool has_no_default = option->type == RT_OPTION_TEXT && option->fallback == NULL;
    if (!is_output && came_from_flag(before) && strcmp(before.text, typed->value) != 0 &&
        (has_no_default || access(before.text, F_OK) == 0)) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s is given twice, as '%.200s' and '%.200s', and takes only one",
                       typed->name, before.text, typed->value);
    }
    return rt_config_set(config, section, option->key, typed->value, typed->name, error);
}

/* A list goes on for as long as the words that follow are valid items, and a flag that is
 * repeated adds to it. */
static rt_status set_list(const command_line *line, int *at, const char *section,
                          const rt_option *option, const flag *typed, rt_config *config,
                          rt_error *error) {
    char items[4096];
    const rt_setting before = rt_config_get(config, section, option);
    const bool adds = came_from_flag(before);
    size_t length = (size_t)snprintf(items, sizeof items, "%s%s%s", adds ? before.text : "",
                                     adds ? " " : "", typed->value);
    for (; length < sizeof items && *at + 1 < line->count && line->words[*at + 1] != NULL; ++*at) {
        const char *word = line->words[*at + 1];
        RT_TRY(rt_config_set(config, section, option->key, word, typed->name, error));
        const bool is_item =
            option->words != NULL
                ? rt_config_get(config, section, option).integer != 0
                : strpbrk(word, "0123456789") != NULL && word[strspn(word, "-0123456789,")] == '\0';
        if (!is_item) {
            break;
        }
        length += (size_t)snprintf(items + length, sizeof items - length, " %s", word);
    }
    return length < sizeof items
               ? rt_config_set(config, section, option->key, items, typed->name, error)
               : RT_FAIL(error, RT_ERROR_INPUT, "%s: the list is too long", typed->name);
}

/* Paths on the command line add up, and replace those of an INI file or of --set. */
static rt_status add_path(const char *section, const rt_option *option, const char *path,
                          const char *origin, rt_config *config, rt_error *error) {
    if (path[0] == '\0' || strpbrk(path, RT_PATH_SEPARATORS) != NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: a path is empty, or has a tab or a line feed",
                       origin);
    }
    const rt_setting before = rt_config_get(config, section, option);
    char *paths;
    if (asprintf(&paths, "%s\n%s", came_from_flag(before) ? before.text : "", path) < 0) {
        return RT_FAIL_MEMORY(error);
    }
    const rt_status status =
        rt_config_set(config, section, option->key, paths + (paths[0] == '\n'), origin, error);
    free(paths);
    return status;
}

/* Clears *operand unless it takes more. */
static rt_status set_operand(const char *task, const rt_option **operand, const char *word,
                             rt_config *config, rt_error *error) {
    const rt_option *option = *operand;
    if (option->type == RT_OPTION_PATHS) {
        return add_path(task, option, word, option->key, config, error);
    }
    *operand = NULL;
    return rt_config_set(config, task, option->key, word, option->key, error);
}

static rt_status set_option(const command_line *line, int *at, const char *section,
                            const rt_option *option, const flag *typed, rt_config *config,
                            rt_error *error) {
    switch (option->type) {
    case RT_OPTION_LIST:
        return set_list(line, at, section, option, typed, config, error);
    case RT_OPTION_PATHS:
        return add_path(section, option, typed->value, typed->name, config, error);
    default:
        return set_once(section, option, typed, config, error);
    }
}

static rt_status fail_unknown(flag *typed, const char *name, rt_error *error) {
    match_global(typed);
    char nearest[FLAG_TEXT];
    if (typed->nearest != NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT, "unknown option '%s'; did you mean '%s'?",
                       typed->name, flag_of(typed->nearest, nearest));
    }
    if (name == NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "unknown option '%s'; a command's own options go after the command",
                       typed->name);
    }
    return RT_FAIL(error, RT_ERROR_INPUT, "unknown option '%s'; see 'rt %s --help'", typed->name,
                   name);
}

/* With no --model, a bundled model would refuse another family's option as if it did not exist. */
static rt_status check_model_is_named(flag *typed, const rt_runtime *runtime, const char *name,
                                      const rt_config *config, rt_error *error) {
    bool has_default = false;
    bool is_taken = false;
    const rt_plugin_info *plugin;
    for (size_t i = 0; (plugin = rt_runtime_plugin(runtime, i)) != NULL; i++) {
        const rt_task *task = task_of(plugin, name);
        const bool is_bundled = task != NULL && plugin->family->bundled_model != NULL;
        has_default = has_default || is_bundled;
        if (is_bundled || (task != NULL && modelless_option(task) != NULL)) {
            is_taken = is_taken || match(typed, task->options) != NULL;
        }
    }
    return !has_default || is_taken || named_model(config) != NULL
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT,
                         "%s needs a model; give --model PATH or ORG/NAME, and see 'rt models'",
                         typed->name);
}

rt_status take_command_options(command_line *line, const rt_runtime *runtime,
                               const core_command *command, const char *task, rt_config *config,
                               rt_error *error) {
    const char *name = task != NULL || command == NULL ? task : command->name;
    const rt_option *operand = find_operand(runtime, task);
    bool takes_list = command != NULL && command->takes == TAKES_LIST;
    int left = 0;
    for (int at = 0; at < line->count; at++) {
        if (line->words[at] == NULL) {
            continue;
        }
        if (!is_flag(line->words[at]) && takes_list) {
            line->words[left++] = line->words[at];
            if (command->task_follows > 0 && left > command->task_follows) {
                name = task = line->words[at];
                RT_TRY(rt_runtime_check_task(runtime, task, error));
                operand = find_operand(runtime, task);
                takes_list = false;
            }
            continue;
        }
        if (!is_flag(line->words[at]) && operand != NULL) {
            RT_TRY(set_operand(task, &operand, line->words[at], config, error));
            continue;
        }
        if (!is_flag(line->words[at])) {
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "unexpected argument '%.200s'; see 'rt %s --help'", line->words[at],
                           name != NULL ? name : "COMMAND");
        }
        flag typed = split_flag(line->words[at]);
        const char *section = task;
        const rt_option *option = task != NULL ? match_task(&typed, runtime, task) : NULL;
        const rt_option *builtin =
            command != NULL ? match(&typed, rt_core_options(command->section)) : NULL;
        if (builtin != NULL && (option == NULL || builtin->is_output)) {
            section = command->section;
            option = builtin;
        }
        if (option == NULL) {
            return fail_unknown(&typed, name, error);
        }
        /* The bench commands have standard models of their own. */
        const bool uses_bundled = command == NULL || command == &estimate_command;
        RT_TRY(uses_bundled && option != builtin
                   ? check_model_is_named(&typed, runtime, task, config, error)
                   : RT_OK);
        RT_TRY(take_value(line, &at, option, &typed, error));
        if (option->is_operand && operand == NULL) {
            return RT_FAIL(error, RT_ERROR_INPUT, "%s: the %s is given twice", typed.name,
                           option->key);
        }
        operand = option->is_operand && option->type != RT_OPTION_PATHS ? NULL : operand;
        RT_TRY(set_option(line, &at, section, option, &typed, config, error));
    }
    line->count = left;
    return RT_OK;
}
