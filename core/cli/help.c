/* --help, written from the options that the core and the plugins declare. */
#include "cli.h"

static void print_row(const char *left, const char *right, const char *fallback) {
    enum { COLUMN = 26 };
    if (strlen(left) < COLUMN) {
        printf("  %-*s%s", COLUMN, left, right);
    } else {
        printf("  %s\n  %*s%s", left, COLUMN, "", right);
    }
    if (fallback != NULL) {
        printf(" [%s]", fallback);
    }
    putchar('\n');
}

/* With a section, the options are shown the way that --set takes them. */
static void print_options(const rt_option *const *options, const char *section) {
    for (; options != NULL && *options != NULL; options++) {
        const rt_option *option = *options;
        const bool is_flag = option->type == RT_OPTION_FLAG;
        const char *value = option->placeholder != NULL ? option->placeholder : option->words;
        value = value != NULL ? value : "VALUE";
        char left[256];
        char flag[FLAG_TEXT];
        if (section != NULL) {
            snprintf(left, sizeof left, "%s.%s=%s", section, option->key, value);
        } else if (option->is_operand) {
            snprintf(left, sizeof left, "%s, %s %s", value, flag_of(option->key, flag), value);
        } else {
            const char letter[] = {'-', option->letter, ',', ' ', '\0'};
            snprintf(left, sizeof left, "%s%s %s", option->letter != 0 ? letter : "",
                     flag_of(option->key, flag), is_flag ? "" : value);
        }
        print_row(left, option->help, is_flag ? NULL : option->fallback);
        for (const char *alias = option->aliases; alias != NULL; alias = strchr(alias, '|')) {
            alias += *alias == '|';
            snprintf(left, sizeof left, "also --%.*s", (int)strcspn(alias, "|"), alias);
            print_row("", left, NULL);
        }
    }
}

/* A command has a line for each family that offers it. */
static void print_command(const rt_runtime *runtime, size_t index) {
    const char *name = rt_runtime_task(runtime, index)->name;
    const rt_task *task;
    for (size_t i = 0; (task = rt_runtime_task(runtime, i)) != NULL; i++) {
        if (strcmp(task->name, name) == 0) {
            if (i < index) {
                return;
            }
            print_row(i == index ? name : "", task->summary, NULL);
        }
    }
}

static void print_overview(const rt_runtime *runtime) {
    puts("Usage: rt [OPTIONS] COMMAND [ARGS]\n\nRuns scientific sequence models.\n\nCommands:");
    for (size_t i = 0; rt_runtime_task(runtime, i) != NULL; i++) {
        print_command(runtime, i);
    }
    for (const core_command *command = core_commands; command->name != NULL; command++) {
        char left[64];
        snprintf(left, sizeof left, "%s %s", command->name, command->operand);
        print_row(left, command->summary, NULL);
    }

    puts("\nOptions, before or after the command:");
    print_row("--conf FILE", "read an INI file", NULL);
    print_row("--set SECTION.KEY=VALUE", "set an INI key; flags beat it, and it beats the file",
              NULL);
    print_row("--model PATH|ORG/NAME", rt_core_options("model")[0]->help, NULL);
    print_options(rt_core_options("runtime"), NULL);
    print_row("-h, --help", "show this, or a command's own options", NULL);
    print_row("--version", "show the version", NULL);

    puts("\nBackend settings, for --set:");
    const rt_plugin_info *plugin;
    for (size_t i = 0; (plugin = rt_runtime_plugin(runtime, i)) != NULL; i++) {
        if (plugin->backend != NULL) {
            print_options(plugin->backend->options, plugin->name);
        }
    }
}

static void print_task(const rt_runtime *runtime, const char *name) {
    const rt_plugin_info *plugin;
    for (size_t i = 0; (plugin = rt_runtime_plugin(runtime, i)) != NULL; i++) {
        for (size_t at = 0; plugin->family != NULL && plugin->family->tasks[at] != NULL; at++) {
            const rt_task *task = plugin->family->tasks[at];
            if (strcmp(task->name, name) == 0) {
                printf("\nWith a %s model: %s.\n", plugin->name, task->summary);
                print_options(task->options, NULL);
            }
        }
    }
}

void print_help(const rt_runtime *runtime, const core_command *command, const char *task) {
    if (command == NULL && task == NULL) {
        print_overview(runtime);
        return;
    }
    if (command == NULL) {
        printf("Usage: rt %s [OPTIONS]\n", task);
    } else {
        printf("Usage: rt %s %s%s[OPTIONS]\n\n", command->name, command->operand,
               command->operand[0] != '\0' ? " " : "");
        print_options(rt_core_options(command->section), NULL);
    }
    if (task != NULL) {
        print_task(runtime, task);
    }
    puts("\n'rt --help' lists the options that every command takes.");
}
