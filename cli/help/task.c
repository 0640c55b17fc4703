/* rt TASK --help. Each family has options of its own, so the page depends on the model. */
#include "help.h"

#include <stdlib.h>

const rt_task *task_of(const rt_plugin_info *plugin, const char *name) {
    for (size_t i = 0; plugin->family != NULL && plugin->family->tasks[i] != NULL; i++) {
        if (strcmp(plugin->family->tasks[i]->name, name) == 0) {
            return plugin->family->tasks[i];
        }
    }
    return NULL;
}

const rt_option *modelless_option(const rt_task *task) {
    return task->size > offsetof(rt_task, needs_no_model) ? task->needs_no_model : NULL;
}

/* The family called `word`, or else the only one that has the task; or NULL. */
static const rt_plugin_info *family_called(const rt_runtime *runtime, const char *name,
                                           const char *word) {
    const rt_plugin_info *last = NULL;
    int count = 0;
    const rt_plugin_info *plugin;
    for (size_t i = 0; (plugin = rt_runtime_plugin(runtime, i)) != NULL; i++) {
        if (task_of(plugin, name) == NULL) {
            continue;
        }
        if (word != NULL && strcmp(plugin->name, word) == 0) {
            return plugin;
        }
        last = plugin;
        count++;
    }
    return count == 1 ? last : NULL;
}

/* Asking for help must never start a download. */
static const rt_plugin_info *recognise(const rt_runtime *runtime, const rt_config *config,
                                       const char *model) {
    const rt_observer silence = {.size = sizeof silence};
    const rt_load load = {.size = sizeof load, .observer = &silence, .config = config};
    rt_checkpoint *checkpoint;
    rt_error unused;
    if (setenv("HF_HUB_OFFLINE", "1", 1) != 0 ||
        rt_load_checkpoint(&load, model, &checkpoint, &unused) != RT_OK) {
        return NULL;
    }
    const rt_plugin_info *plugin;
    for (size_t i = 0; (plugin = rt_runtime_plugin(runtime, i)) != NULL; i++) {
        if (plugin->family != NULL && plugin->family->recognise(checkpoint)) {
            break;
        }
    }
    rt_checkpoint_close(checkpoint);
    return plugin;
}

static const rt_plugin_info *family_of(const rt_runtime *runtime, const rt_config *config,
                                       const char *model) {
    const size_t length = strcspn(model, "@");
    const rt_plugin_info *family;
    const rt_known_model *known;
    for (size_t i = 0; (known = known_model(runtime, i, &family)) != NULL; i++) {
        if (known->name != NULL && strlen(known->name) == length &&
            strncmp(known->name, model, length) == 0) {
            return family;
        }
    }
    return recognise(runtime, config, model);
}

const char *named_model(const rt_config *config) {
    const char *name = core_setting(config, "model", "base").text;
    name = name != NULL ? name : core_setting(config, "model", "path").text;
    return name != NULL ? name : core_setting(config, "model", "lora").text;
}

typedef enum group { COMMON, SPECIFIC, ADVANCED, GROUPS } group;

static bool is_among(const char *key, const char *const *keys) {
    while (*keys != NULL && strcmp(*keys, key) != 0) {
        keys++;
    }
    return *keys != NULL;
}

static group group_of(const rt_option *option) {
    static const char *const common[] = {"output",  "format",   "count",   "seed",
                                         "data",    "sequence", "mutants", "vcf",
                                         "variant", "fasta",    NULL};
    static const char *const advanced[] = {"shard",      "resume",     "save_seconds",
                                           "save_every", "strict",     "rules",
                                           "speculate",  "acceptance", NULL};
    return option->is_operand || is_among(option->key, common) ? COMMON
           : is_among(option->key, advanced)                   ? ADVANCED
                                                               : SPECIFIC;
}

static void print_family(const char *family, const rt_task *task) {
    static const char *const headings[GROUPS] = {"Common options", "Options", "Advanced options"};
    const rt_option *key = modelless_option(task);
    if (key != NULL && key->is_operand) {
        printf("\nWith no model: %s.\n", task->summary);
    } else {
        printf("\nWith a model of the family %s: %s.\n", family, task->summary);
    }
    for (group each = COMMON; each < GROUPS; each++) {
        bool has_heading = false;
        for (const rt_option *const *at = task->options; at != NULL && *at != NULL; at++) {
            if (group_of(*at) != each) {
                continue;
            }
            if (!has_heading) {
                printf("\n%s:\n", headings[each]);
                has_heading = true;
            }
            print_option(*at, NULL);
        }
    }
}

static void print_families(const rt_runtime *runtime, const char *name) {
    enum { COLUMN = 14 };
    printf("\nWhat %s does, and its options, depend on the model's family:\n", name);
    const rt_plugin_info *plugin;
    for (size_t i = 0; (plugin = rt_runtime_plugin(runtime, i)) != NULL; i++) {
        const rt_task *task = task_of(plugin, name);
        if (task != NULL) {
            print_row(COLUMN, plugin->name, task->summary);
        }
    }
    printf("\nFor the options, run 'rt help %s FAMILY' or 'rt %s --model MODEL --help'.\n"
           "'rt models' lists each family's models.\n",
           name, name);
}

void print_task(const rt_runtime *runtime, const rt_config *config, const char *name,
                const char *word) {
    const rt_plugin_info *family = family_called(runtime, name, word);
    const char *model = named_model(config);
    if (family == NULL && model != NULL) {
        family = family_of(runtime, config, model);
        if (family == NULL) {
            puts("\nThat model is not on disk or in the Hub cache, or rt cannot open it.");
        } else if (task_of(family, name) == NULL) {
            printf("\nThat model's family, %s, has no %s.\n", family->name, name);
            family = NULL;
        }
    }
    if (family != NULL) {
        print_family(family->name, task_of(family, name));
    } else {
        print_families(runtime, name);
    }
}
