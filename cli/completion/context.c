/* Works out from the words before the cursor whether a command, a flag or a value comes next. */
#include "completion.h"

#include <stdlib.h>

typedef struct context {
    const rt_runtime *runtime;
    const core_command *command; /* or NULL */
    const char *task;            /* or NULL */
    int operands;                /* after the command's name and its task */
    bool is_help;                /* the line starts with "rt help" */
    const char *flag;            /* the last, if the next word may be its value */
    bool needs_value;            /* or else it is a list, which has one and may go on */
} context;

typedef void option_visitor(void *state, const char *section, const rt_option *option);

static void visit(const rt_option *const *options, const char *section, option_visitor *visitor,
                  void *state) {
    for (; options != NULL && *options != NULL; options++) {
        visitor(state, section, *options);
    }
}

/* Several families may offer the task, each with its own option of one name. */
static void visit_flags(const context *at, option_visitor *visitor, void *state) {
    if (at->command != NULL) {
        visit(rt_core_options(at->command->section), NULL, visitor, state);
    }
    const rt_task *task;
    for (size_t i = 0; at->task != NULL && (task = rt_runtime_task(at->runtime, i)) != NULL; i++) {
        if (strcmp(task->name, at->task) == 0) {
            visit(task->options, NULL, visitor, state);
        }
    }
    visit(rt_core_options("runtime"), NULL, visitor, state);
    visit(program_options, NULL, visitor, state);
    visit(adapter_options(), NULL, visitor, state);
}

static void visit_keys(const rt_runtime *runtime, option_visitor *visitor, void *state) {
    visit(rt_core_options("runtime"), "runtime", visitor, state);
    visit(rt_core_options("model"), "model", visitor, state);
    for (const core_command *const *at = core_commands; *at != NULL; at++) {
        visit(rt_core_options((*at)->section), (*at)->section, visitor, state);
    }
    const rt_task *task;
    for (size_t i = 0; (task = rt_runtime_task(runtime, i)) != NULL; i++) {
        visit(task->options, task->name, visitor, state);
    }
    const rt_plugin_info *plugin;
    for (size_t i = 0; (plugin = rt_runtime_plugin(runtime, i)) != NULL; i++) {
        visit(plugin->backend != NULL ? plugin->backend->options : NULL, plugin->name, visitor,
              state);
    }
}

/* A search for the options that a flag or a key names. With `found`, it offers their values. */
typedef struct search {
    const context *at;
    const char *name; /* up to any '='; NULL for a task's operand */
    offers *found;
    const rt_option *first;
} search;

static bool is_named(const char *name, const char *section, const rt_option *option) {
    if (name == NULL) {
        return option->is_operand;
    }
    if (section == NULL && name[1] != '-') {
        return name[1] == option->letter;
    }
    const size_t start = section != NULL ? strlen(section) + 1 : 2;
    if (section != NULL && (strncmp(name, section, start - 1) != 0 || name[start - 1] != '.')) {
        return false;
    }
    char key[FLAG_TEXT];
    snprintf(key, sizeof key, "%.*s", (int)strcspn(name + start, "="), name + start);
    for (char *dash = key; (dash = strchr(dash, '-')) != NULL;) {
        *dash = '_';
    }
    return rt_option_find((const rt_option *const[]){option, NULL}, key, NULL) != NULL;
}

static void try_option(void *state, const char *section, const rt_option *option) {
    search *for_name = state;
    if (is_named(for_name->name, section, option)) {
        for_name->first = for_name->first != NULL ? for_name->first : option;
        if (for_name->found != NULL) {
            offer_value(for_name->found, for_name->at->runtime, option);
        }
    }
}

static const rt_option *search_flags(const context *at, const char *name, offers *found) {
    search for_name = {at, name, found, NULL};
    visit_flags(at, try_option, &for_name);
    return for_name.first;
}

static void offer_flag(void *found, const char *section, const rt_option *option) {
    (void)section;
    char flag[FLAG_TEXT];
    offer(found, flag_of(option->key, flag), option->help);
}

/* The sections come first, since their keys are some hundreds in all. */
static void offer_key(void *state, const char *section, const rt_option *option) {
    offers *found = state;
    const bool has_section = strchr(found->stem, '.') != NULL;
    char key[2 * FLAG_TEXT];
    snprintf(key, sizeof key, "%s.%s%s", section, has_section ? option->key : "",
             has_section ? "=" : "");
    offer(found, key, has_section ? option->help : NULL);
}

static void offer_flag_value(const context *at, const char *flag, offers *found) {
    const rt_option *option = search_flags(at, flag, NULL);
    if (option == NULL || option != rt_option_find(program_options, "set", NULL)) {
        search_flags(at, flag, found);
    } else if (strchr(found->stem, '=') == NULL) {
        visit_keys(at->runtime, offer_key, found);
    } else {
        search for_key = {at, found->stem, found, NULL};
        found->stem = strchr(found->stem, '=') + 1;
        visit_keys(at->runtime, try_option, &for_key);
    }
}

static bool is_task(const context *at, const char *word) {
    rt_error unused;
    return rt_runtime_check_task(at->runtime, word, &unused) == RT_OK;
}

static bool task_comes_next(const context *at) {
    if (at->task != NULL || at->command == NULL) {
        return at->task == NULL;
    }
    return (at->command->takes == TAKES_TASK || at->command->task_follows > 0) &&
           at->operands == at->command->task_follows;
}

static void pass_name(context *at, const char *word) {
    for (const core_command *const *each = core_commands;
         *each != NULL && at->task == NULL && at->operands == 0; each++) {
        const char *name =
            at->command == NULL ? (*each)->name : second_word(*each, at->command->name);
        if (name != NULL && strcmp(name, word) == 0) {
            at->command = *each;
            return;
        }
    }
    if (task_comes_next(at) && is_task(at, word)) {
        at->task = word;
        at->operands = 0;
    } else if (at->command == NULL && at->task == NULL && strcmp(word, "help") == 0) {
        at->is_help = true;
    } else {
        at->operands++;
    }
}

static bool is_item(const rt_option *list, const char *word) {
    const size_t length = strcspn(word, ",");
    for (const char *each = list->words; each != NULL; each = strchr(each, '|')) {
        each += *each == '|';
        if (strcspn(each, "|") == length && strncmp(each, word, length) == 0) {
            return true;
        }
    }
    return list->words == NULL && word[strspn(word, "-0123456789,")] == '\0';
}

static void pass_word(context *at, const char *word) {
    const rt_option *last = at->flag != NULL ? search_flags(at, at->flag, NULL) : NULL;
    if (last != NULL && (at->needs_value || is_item(last, word))) {
        at->needs_value = false;
        at->flag = last->type == RT_OPTION_LIST ? at->flag : NULL;
    } else if (word[0] == '-' && word[1] != '\0') {
        const rt_option *option = search_flags(at, word, NULL);
        const bool has_value = word[1] == '-' ? strchr(word, '=') != NULL : word[2] != '\0';
        at->needs_value = option != NULL && option->type != RT_OPTION_FLAG && !has_value;
        at->flag = at->needs_value ? word : NULL;
    } else {
        at->flag = NULL;
        pass_name(at, word);
    }
}

static void offer_commands(const context *at, offers *found) {
    for (const core_command *const *each = core_commands; *each != NULL; each++) {
        const char *name =
            at->command == NULL ? (*each)->name : second_word(*each, at->command->name);
        if (name != NULL && strchr(name, ' ') == NULL) {
            offer(found, name, (*each)->summary);
        }
    }
}

static void offer_tasks(const rt_runtime *runtime, offers *found) {
    const rt_task *task;
    for (size_t i = 0; (task = rt_runtime_task(runtime, i)) != NULL; i++) {
        /* One family's summary would mislead about another's task of that name. */
        json_t *before = json_object_get(found->words, task->name);
        found->failed |= before != NULL && json_string_set(before, "with several models") != 0;
        offer(found, task->name, task->summary);
    }
}

/* What `rt help` takes besides commands: a topic, or after a task one of its families. */
static void offer_help_words(const context *at, offers *found) {
    for (const help_topic *topic = help_topics; at->task == NULL && topic->name != NULL; topic++) {
        offer(found, topic->name, topic->summary);
    }
    const rt_plugin_info *plugin;
    for (size_t i = 0; at->task != NULL && (plugin = rt_runtime_plugin(at->runtime, i)) != NULL;
         i++) {
        const rt_task *task = task_of(plugin, at->task);
        if (task != NULL) {
            offer(found, plugin->name, task->summary);
        }
    }
}

static void offer_operands(const context *at, offers *found) {
    const bool is_first = at->operands == 0;
    if (at->is_help && at->command == NULL && is_first) {
        offer_help_words(at, found);
    }
    if (at->is_help && at->task != NULL) {
        return;
    }
    if (at->task != NULL) {
        const rt_option *operand = search_flags(at, NULL, NULL);
        if (is_first || (operand != NULL && operand->type == RT_OPTION_PATHS)) {
            search_flags(at, NULL, found);
        }
        return;
    }
    if (is_first) {
        offer_commands(at, found);
    }
    if (at->command == NULL ? is_first : task_comes_next(at)) {
        offer_tasks(at->runtime, found);
    } else if (at->command != NULL && at->command->takes == TAKES_LIST) {
        found->paths = FILES_TOO;
    } else if (at->command != NULL && at->command->takes == TAKES_WORD && is_first) {
        offer_placeholder(found, at->command->operand);
        if (at->command == &check_command) {
            offer_backends(found, at->runtime);
        }
    }
}

static void offer_next(const context *at, offers *found) {
    const char *word = found->stem;
    if (at->needs_value) {
        offer_flag_value(at, at->flag, found);
    } else if (strncmp(word, "--", 2) == 0 && strchr(word, '=') != NULL) {
        found->stem = strchr(word, '=') + 1;
        offer_flag_value(at, word, found);
    } else {
        if (word[0] != '-' && at->flag != NULL) {
            offer_flag_value(at, at->flag, found);
        }
        if (word[0] != '-' && found->stem == word) {
            offer_operands(at, found);
        }
        if (found->stem == word && json_object_size(found->words) == 0 &&
            found->paths == NO_PATHS) {
            visit_flags(at, offer_flag, found);
        }
    }
}

/* With the plugins that the line names. */
static rt_status open_runtime(char *const *words, int count, rt_runtime **runtime,
                              rt_error *error) {
    rt_config *config;
    RT_TRY(rt_config_create(&config, error));
    /* The last flag may lack its value. */
    char **copy = calloc((size_t)count + 1, sizeof *copy);
    rt_status status = copy != NULL ? RT_ERROR_INPUT : RT_FAIL_MEMORY(error);
    for (int kept = count; status == RT_ERROR_INPUT && kept >= 0 && kept >= count - 1; kept--) {
        memcpy(copy, words, (size_t)kept * sizeof *copy);
        status = take_global_options(&(command_line){.words = copy, .count = kept}, config, error);
    }
    free(copy);
    if (status == RT_OK) {
        status = rt_runtime_open(config, NULL, runtime, error);
    }
    rt_config_destroy(config);
    return status;
}

rt_status find_offers(char *const *words, int count, offers *found, rt_error *error) {
    rt_runtime *runtime;
    /* Faulty settings leave the usual plugins. */
    if (open_runtime(words, count, &runtime, error) != RT_OK) {
        RT_TRY(open_runtime(words, 0, &runtime, error));
    }
    context at = {.runtime = runtime};
    for (int i = 0; i < count; i++) {
        pass_word(&at, words[i]);
    }
    offer_next(&at, found);
    rt_runtime_close(runtime);
    return found->failed ? RT_FAIL_MEMORY(error) : RT_OK;
}
