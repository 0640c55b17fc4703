/* Chooses the help page, and prints a command's. */
#include "help.h"

#include <ctype.h>

const help_topic help_topics[] = {
    {"options", "the options that every command takes", print_global_options},
    {"backends", "the settings for CPUs and GPUs", print_backend_settings},
    {NULL, NULL, NULL},
};

bool print_topic(const rt_runtime *runtime, const char *name) {
    for (const help_topic *topic = help_topics; topic->name != NULL; topic++) {
        if (strcmp(topic->name, name) == 0) {
            topic->print(runtime);
            return true;
        }
    }
    return false;
}

/* Such as "bench check", under "bench". */
static void print_longer_commands(const core_command *command) {
    enum { COLUMN = 28 };
    const char *heading = "\nRelated commands:\n";
    for (const core_command *const *at = core_commands; *at != NULL; at++) {
        if (second_word(*at, command->name) != NULL) {
            fputs(heading, stdout);
            heading = "";
            print_row(COLUMN, (*at)->name, (*at)->summary);
        }
    }
}

static void print_command(const core_command *command) {
    const rt_option *const *options = rt_core_options(command->section);
    printf("Usage: rt %s %s%s[OPTIONS]\n\n%c%s.\n%s", command->name, command->operand,
           command->operand[0] != '\0' ? " " : "", toupper((unsigned char)command->summary[0]),
           command->summary + 1, options != NULL ? "\nOptions:\n" : "");
    print_options(options, NULL);
}

void print_help(const rt_runtime *runtime, const request *asked, const char *word) {
    if (asked->command == NULL && asked->task == NULL) {
        print_overview(runtime);
        return;
    }
    if (asked->command == NULL) {
        printf("Usage: rt %s [OPTIONS]\n", asked->task);
    } else {
        print_command(asked->command);
    }
    if (asked->task != NULL) {
        print_task(runtime, asked->config, asked->task, word);
    } else {
        print_longer_commands(asked->command);
    }
    puts("\n'rt help options' lists those of every command, such as --model, --backend and "
         "--precision.");
}
