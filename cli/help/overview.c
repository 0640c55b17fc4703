/* rt --help, which must fit on one screen. The models and the examples come from the plugins. */
#include "help.h"

enum { COLUMN = 18, EXAMPLES = 3 };

typedef struct entry {
    const char *heading; /* what someone wants to do */
    const char *name;
    const char *summary; /* of a task, whatever the family; NULL for a core command */
} entry;

static const char run[] = "Run a model", get[] = "Find or make a model", check[] = "Check results",
                  scale[] = "Run large jobs", set_up[] = "Set up";

static const entry entries[] = {
    {run, "generate", "write synthetic cell-free DNA reads, DNA or chemical formulas"},
    {run, "embed", "turn proteins, DNA, RNA or formulas into vectors"},
    {run, "score", "score mutants, variants, whole sequences, reads or structures"},
    {run, "predict", "run a fine-tuned classifier or regressor"},
    {run, "fold", "predict the structures of proteins or RNA"},
    {run, "plan", "search for edits of DNA that lead to a target"},
    {run, "rollout", "predict the effect of given edits of DNA"},
    {get, "models", NULL},
    {get, "pull", NULL},
    {get, "train", "train or fine-tune a model on your own data"},
    {check, "qc", "compare real or synthetic cell-free DNA samples in a report"},
    {check, "logits", "print a model's raw output"},
    {scale, "estimate", NULL},
    {scale, "merge", NULL},
    {scale, "bench", NULL},
    {set_up, "plugins", NULL},
    {set_up, "check-backend", NULL},
    {set_up, "completion", NULL},
    {NULL, NULL, NULL},
};

const rt_known_model *known_model(const rt_runtime *runtime, size_t index,
                                  const rt_plugin_info **family) {
    const rt_plugin_info *plugin;
    for (size_t i = 0; (plugin = rt_runtime_plugin(runtime, i)) != NULL; i++) {
        const rt_known_model *const *at = plugin->family != NULL ? plugin->family->models : NULL;
        for (; at != NULL && *at != NULL; at++) {
            if (index-- == 0) {
                *family = plugin;
                return *at;
            }
        }
    }
    return NULL;
}

static void add_word(char list[RT_MESSAGE_SIZE], const char *word) {
    const size_t used = strlen(list);
    snprintf(list + used, RT_MESSAGE_SIZE - used, "%s%s", used > 0 ? ", " : "", word);
}

/* A model's sizes stand together, and are named once. */
static void print_titles(const rt_runtime *runtime) {
    char titles[RT_MESSAGE_SIZE] = "";
    const char *last = "";
    const rt_plugin_info *family;
    const rt_known_model *model;
    for (size_t i = 0; (model = known_model(runtime, i, &family)) != NULL; i++) {
        if (strcmp(model->title, last) != 0) {
            add_word(titles, last = model->title);
        }
    }
    if (titles[0] != '\0') {
        print_row(3, "", titles);
    }
}

static void print_entries(const rt_runtime *runtime) {
    const char *heading = NULL;
    for (const entry *at = entries; at->name != NULL; at++) {
        const core_command *command = find_command(at->name, NULL);
        rt_error unused;
        if (command == NULL && rt_runtime_check_task(runtime, at->name, &unused) != RT_OK) {
            continue;
        }
        if (at->heading != heading) {
            printf("%s:\n", heading = at->heading);
        }
        print_row(COLUMN, at->name, command != NULL ? command->summary : at->summary);
    }
}

/* Whether the task is in the table, or an earlier family has one of its name. */
static bool is_shown(const rt_runtime *runtime, size_t index) {
    const char *name = rt_runtime_task(runtime, index)->name;
    bool is = false;
    for (const entry *at = entries; at->name != NULL; at++) {
        is = is || strcmp(at->name, name) == 0;
    }
    for (size_t i = 0; i < index; i++) {
        is = is || strcmp(rt_runtime_task(runtime, i)->name, name) == 0;
    }
    return is;
}

static void print_other_tasks(const rt_runtime *runtime) {
    const char *heading = "From other plugins:\n";
    const rt_task *task;
    for (size_t i = 0; (task = rt_runtime_task(runtime, i)) != NULL; i++) {
        if (!is_shown(runtime, i)) {
            fputs(heading, stdout);
            heading = "";
            print_row(COLUMN, task->name, task->summary);
        }
    }
}

static void print_examples(const rt_runtime *runtime) {
    const rt_plugin_info *family;
    const rt_known_model *model;
    for (size_t i = 0, shown = 0;
         shown < EXAMPLES && (model = known_model(runtime, i, &family)) != NULL; i++) {
        if (model->example != NULL) {
            printf("%s  %s\n", shown++ == 0 ? "\nExamples:\n" : "", model->example);
        }
    }
}

void print_overview(const rt_runtime *runtime) {
    puts("rt runs models of proteins, DNA, RNA and materials on a CPU or a GPU:");
    print_titles(runtime);
    puts("\nUsage: rt COMMAND [--model MODEL] [OPTIONS]\n");
    print_entries(runtime);
    print_other_tasks(runtime);
    print_examples(runtime);
    puts("\n'rt COMMAND --help' explains a command. 'rt help options' lists the options that all "
         "commands\ntake, and 'rt help backends' the settings for CPUs and GPUs.");
}
