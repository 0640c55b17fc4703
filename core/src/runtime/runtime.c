/* Opening a runtime, and checking the configuration against the plugins that it found. */
#include "runtime/runtime.h"

#include "base/suggest.h"

#include <stdlib.h>

const rt_option option_backend =
    RT_OPTION("backend", .placeholder = "NAME[,NAME...]", .fallback = "auto",
              .help = "the backend, or a list to try in order; auto takes the best here");
const rt_option option_device =
    RT_OPTION("device", .placeholder = "N|NAME|all", .fallback = "0",
              .help = "which of the backend's devices: a number, a part of its name, or all");
/* The words are in the order of rt_precision. */
const rt_option option_precision =
    RT_OPTION("precision", .type = RT_OPTION_WORD, .words = "f32|bf16|int8|int4",
              .help = "how weights and the KV cache are held; each command has its own default");
const rt_option option_cache_precision =
    RT_OPTION("cache_precision", .type = RT_OPTION_WORD, .words = "f32|bf16|int8",
              .help = "how the KV cache is held, if not as the weights are");
const rt_option option_threads =
    RT_OPTION("threads", .type = RT_OPTION_INTEGER, .placeholder = "N", .fallback = "auto",
              .words = "auto", .least = 1, .most = 1024, .help = "CPU threads");
const rt_option option_memory_limit =
    RT_OPTION("memory_limit", .type = RT_OPTION_BYTES, .placeholder = "SIZE", .fallback = "auto",
              .words = "auto", .help = "the most device memory to use, such as 8G");
const rt_option option_plugin_path = RT_OPTION("plugin_path", .placeholder = "DIR[:DIR...]",
                                               .help = "more folders to find plugins in");
const rt_option option_plugin =
    RT_OPTION("plugin", .placeholder = "FILE", .help = "a plugin to load before all others");
const rt_option option_expand =
    RT_OPTION("expand", .placeholder = "OP[,OP...]", .fallback = "none", .words = "none|all",
              .help = "composite ops to run as primitives, or all, to check a backend");
const rt_option option_model_path =
    RT_OPTION("path", .placeholder = "PATH",
              .help = "a folder, a weight file, or ORG/NAME[@REVISION] on the Hugging Face Hub");

const char *rt_version(void) { return RT_VERSION; }

const char *rt_precision_name(rt_precision precision) {
    static const char *const names[] = {"f32", "bf16", "int8", "int4"};
    return (size_t)precision < COUNT_OF(names) ? names[precision] : NULL;
}

const rt_option *const *builtin_options(const runtime_library *library, const char *section) {
    const builtin_section *each = library->sections;
    while (each->name != NULL && strcmp(each->name, section) != 0) {
        each++;
    }
    return each->options;
}

const rt_plugin_info *rt_runtime_plugin(const rt_runtime *runtime, size_t index) {
    const found_plugin *plugin = runtime->plugins;
    for (; plugin != NULL && index > 0; index--) {
        plugin = plugin->next;
    }
    return plugin != NULL ? &plugin->info : NULL;
}

const rt_task *rt_runtime_task(const rt_runtime *runtime, size_t index) {
    for (const found_plugin *plugin = runtime->plugins; plugin != NULL; plugin = plugin->next) {
        for (const rt_task *const *task = plugin->family.tasks; task != NULL && *task != NULL;
             task++) {
            if (index-- == 0) {
                return *task;
            }
        }
    }
    return NULL;
}

rt_status rt_runtime_check_task(const rt_runtime *runtime, const char *task, rt_error *error) {
    suggestion best = {.typed = task};
    const rt_task *known;
    for (size_t i = 0; (known = rt_runtime_task(runtime, i)) != NULL; i++) {
        if (strcmp(known->name, task) == 0) {
            return RT_OK;
        }
        suggestion_offer(&best, known->name);
    }
    return RT_FAIL(error, RT_ERROR_INPUT, "no model here has the task '%.100s'%s", task,
                   best.nearest != NULL ? suggestion_text(&best) : "; see 'rt plugins'");
}

/* A section's name and options. Several tasks may share a name. */
typedef struct section {
    const char *name;
    const rt_option *const *options;
    bool is_task;
} section;

static bool section_at(const rt_runtime *runtime, size_t index, section *found) {
    for (const builtin_section *each = runtime->library->sections; each->name != NULL; each++) {
        if (index-- == 0) {
            *found = (section){each->name, each->options, false};
            return true;
        }
    }
    for (const found_plugin *plugin = runtime->plugins; plugin != NULL; plugin = plugin->next) {
        if (plugin->info.name != NULL && index-- == 0) {
            *found = (section){plugin->info.name, plugin->backend.options, false};
            return true;
        }
    }
    const rt_task *task = rt_runtime_task(runtime, index);
    if (task != NULL) {
        *found = (section){task->name, task->options, true};
    }
    return task != NULL;
}

/* An unknown section is assumed to be for a plugin on another node. It is an error only if it looks
 * like a misspelling of a section that has this key. `home` is a section here that has the key, or
 * NULL. */
static rt_status check_stray_section(const rt_runtime *runtime, const config_entry *entry,
                                     const char *home, rt_error *error) {
    suggestion best = {.typed = entry->section};
    section known;
    for (size_t i = 0; section_at(runtime, i, &known); i++) {
        if (rt_option_find(known.options, entry->key, NULL) != NULL) {
            suggestion_offer(&best, known.name);
        }
    }
    if (best.nearest != NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: unknown section [%.100s]; did you mean [%s]?",
                       entry->origin, entry->section, best.nearest);
    }
    const config_entry *first = runtime->config->entries.items;
    while (strcmp(first->section, entry->section) != 0) {
        first++;
    }
    if (home != NULL) {
        rt_say(&runtime->observer, RT_WARNING,
               "%s: ignored, as no plugin here has [%.100s]; [%s] has such a key", entry->origin,
               entry->section, home);
    } else if (first == entry) {
        rt_say(&runtime->observer, RT_NOTE, "ignoring [%.100s], which no plugin here has",
               entry->section);
    }
    return RT_OK;
}

/* A task's values are checked later, once the model says whose options apply. */
static rt_status check_entry(const rt_runtime *runtime, const config_entry *entry,
                             rt_error *error) {
    bool has_section = false;
    const char *nearest = NULL;
    const char *home = NULL;
    section known;
    for (size_t i = 0; section_at(runtime, i, &known); i++) {
        const char *near = NULL;
        const bool has_key = rt_option_find(known.options, entry->key, &near) != NULL;
        if (strcmp(known.name, entry->section) != 0) {
            home = home == NULL && has_key ? known.name : home;
        } else if (has_key) {
            return known.is_task ? RT_OK : config_check_entry(entry, known.options, error);
        } else {
            has_section = true;
            nearest = nearest != NULL ? nearest : near;
        }
    }
    if (!has_section) {
        return check_stray_section(runtime, entry, home, error);
    }
    const rt_status status = config_fail_unknown(entry, nearest, error);
    if (home != NULL && nearest == NULL) {
        text_append(error->message, sizeof error->message, "; it belongs in [%s]", home);
    }
    return status;
}

static rt_status start(rt_runtime *runtime, const rt_config *config, rt_error *error) {
    RT_TRY(rt_config_create(&runtime->config, error));
    RT_TRY(config_merge(runtime->config, config, error));
    RT_TRY(plugins_discover(runtime, error));
    for (size_t i = 0; i < runtime->config->entries.count; i++) {
        RT_TRY(check_entry(runtime, &runtime->config->entries.items[i], error));
    }
    return RT_OK;
}

rt_status runtime_open(const runtime_library *library, const rt_config *config,
                       const rt_observer *observer, rt_runtime **runtime, rt_error *error) {
    rt_runtime *opened = calloc(1, sizeof *opened);
    if (opened == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    opened->library = library;
    opened->observer.size = sizeof opened->observer;
    if (observer != NULL) {
        sized_copy(&opened->observer, observer);
    }
    const rt_status status = start(opened, config, error);
    if (status != RT_OK) {
        rt_runtime_close(opened);
        return status;
    }
    *runtime = opened;
    return RT_OK;
}

void rt_runtime_close(rt_runtime *runtime) {
    if (runtime != NULL) {
        if (runtime->profile != NULL) {
            runtime->profile->destroy(runtime->profile);
        }
        plugins_free(runtime);
        rt_config_destroy(runtime->config);
        free(runtime);
    }
}
