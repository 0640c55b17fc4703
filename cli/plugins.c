/* rt plugins. The text is printed from the JSON, so the two cannot disagree. */
#include "cli.h"

enum { MOST_DEVICES = 1024 };

static json_t *name_precisions(uint32_t present) {
    json_t *precisions = json_array();
    for (uint32_t i = 0; rt_precision_name((rt_precision)i) != NULL; i++) {
        if ((present >> i & 1U) != 0) {
            json_array_append_new(precisions, json_string(rt_precision_name((rt_precision)i)));
        }
    }
    return precisions;
}

static json_t *describe_device(int32_t index, const rt_device_info *info) {
    return json_pack("{s:i, s:o, s:o, s:I, s:o, s:o}", "index", index, "name",
                     json_text(info->name), "detail", json_text(info->detail), "free_bytes",
                     (json_int_t)info->free_bytes, "precisions", name_precisions(info->precisions),
                     "cache_precisions", name_precisions(info->cache_precisions));
}

static void add_devices(const rt_runtime *runtime, const char *backend, json_t *entry) {
    json_t *devices = json_array();
    rt_device_info info = {.size = sizeof info};
    rt_error why;
    int32_t index = 0;
    for (; index < MOST_DEVICES && rt_runtime_device(runtime, backend, index, &info, &why) == RT_OK;
         index++) {
        json_array_append_new(devices, describe_device(index, &info));
    }
    json_object_set_new(entry, "devices", devices);
    if (index == 0) {
        json_object_set_new(entry, "unavailable", json_text(why.message));
    }
}

static json_t *describe_plugin(const rt_runtime *runtime, const rt_plugin_info *plugin) {
    json_t *entry = json_pack("{s:s, s:s, s:o, s:o}", "name", plugin->name, "kind",
                              plugin->backend != NULL ? "backend" : "model", "summary",
                              json_text(plugin->summary), "path", json_text(plugin->path));
    if (plugin->backend != NULL) {
        add_devices(runtime, plugin->name, entry);
        return entry;
    }
    json_t *tasks = json_array();
    for (const rt_task *const *task = plugin->family->tasks; *task != NULL; task++) {
        json_array_append_new(tasks, json_string((*task)->name));
    }
    json_object_set_new(entry, "tasks", tasks);
    return entry;
}

static const char *text_of(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text != NULL ? text : "";
}

static void print_words(const json_t *words, const char *end) {
    for (size_t i = 0; i < json_array_size(words); i++) {
        printf("%s%s", i > 0 ? ", " : "", json_string_value(json_array_get(words, i)));
    }
    fputs(end, stdout);
}

static void print_plugin(const json_t *entry) {
    printf("%s %s: %s\n  %s\n", text_of(entry, "kind"), text_of(entry, "name"),
           text_of(entry, "summary"), text_of(entry, "path"));
    const json_t *devices = json_object_get(entry, "devices");
    for (size_t i = 0; i < json_array_size(devices); i++) {
        const json_t *device = json_array_get(devices, i);
        const json_int_t free_bytes = json_integer_value(json_object_get(device, "free_bytes"));
        char size[RT_SIZE_TEXT];
        printf("  device %zu: %s (%s), %s free; ", i, text_of(device, "name"),
               text_of(device, "detail"), rt_size_text((uint64_t)free_bytes, size));
        print_words(json_object_get(device, "precisions"), "; KV cache in ");
        print_words(json_object_get(device, "cache_precisions"), "\n");
    }
    if (devices == NULL) {
        fputs("  tasks: ", stdout);
        print_words(json_object_get(entry, "tasks"), "\n");
    } else if (json_array_size(devices) == 0) {
        printf("  unavailable: %s\n", text_of(entry, "unavailable"));
    }
}

static rt_status run(const request *asked, rt_error *error) {
    const rt_runtime *runtime = asked->runtime;
    const bool as_json = asked->as_json;
    json_t *plugins = json_array();
    json_t *rejected = json_array();
    const rt_plugin_info *plugin;
    int failed = 0;
    for (size_t i = 0; (plugin = rt_runtime_plugin(runtime, i)) != NULL; i++) {
        if (plugin->rejection == NULL) {
            failed |= json_array_append_new(plugins, describe_plugin(runtime, plugin));
        } else {
            failed |= json_array_append_new(rejected,
                                            json_pack("{s:o, s:o}", "path", json_text(plugin->path),
                                                      "reason", json_text(plugin->rejection)));
        }
    }
    json_t *report =
        json_pack("{s:i, s:o, s:o}", "format_version", 1, "plugins", plugins, "rejected", rejected);
    if (report == NULL || failed != 0) {
        json_decref(report);
        return RT_FAIL_MEMORY(error);
    }
    if (as_json) {
        return print_json(report, error);
    }
    for (size_t i = 0; i < json_array_size(plugins); i++) {
        print_plugin(json_array_get(plugins, i));
    }
    for (size_t i = 0; i < json_array_size(rejected); i++) {
        const json_t *entry = json_array_get(rejected, i);
        printf("rejected %s\n  %s\n", text_of(entry, "path"), text_of(entry, "reason"));
    }
    json_decref(report);
    return RT_OK;
}

const core_command plugins_command = {
    "plugins",     "plugins", "", "list plugins and devices, and why any was rejected",
    TAKES_NOTHING, .run = run};
