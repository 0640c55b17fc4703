/* The models that the families know, and which of them the Hub cache holds. */
#include "hub/hub.h"
#include "json_text.h"
#include "rt/rt.h"

static json_t *text_or_null(const char *text) {
    return text != NULL ? json_text(text) : json_null();
}

static bool lists(const char *names, const char *name) {
    const char *item;
    for (size_t length; (length = text_next_item(&names, "|", &item)) > 0;) {
        if (length == strlen(name) && strncmp(item, name, length) == 0) {
            return true;
        }
    }
    return false;
}

static json_t *tasks_of(const rt_family *family, const rt_known_model *model) {
    json_t *names = json_array();
    for (const rt_task *const *task = family->tasks; *task != NULL; task++) {
        if ((model->tasks == NULL || lists(model->tasks, (*task)->name)) &&
            json_array_append_new(names, json_string((*task)->name)) != 0) {
            json_decref(names);
            return NULL;
        }
    }
    return names;
}

static rt_status add_model(json_t *models, const rt_plugin_info *plugin,
                           const rt_known_model *model, rt_error *error) {
    hub_name name;
    const bool is_on_hub = model->name != NULL && hub_parse_name(model->name, &name);
    bool is_cached = false;
    RT_TRY(is_on_hub ? hub_is_cached(&name, &is_cached, error) : RT_OK);
    const bool has_size = model->parameters > 0 && model->parameters < 0x1p53;
    json_t *entry = json_pack(
        "{s:o, s:o, s:s, s:o, s:o, s:o, s:o, s:o}", "name", text_or_null(model->name), "title",
        json_text(model->title), "family", plugin->name, "family_summary",
        json_text(plugin->summary), "tasks", tasks_of(plugin->family, model), "parameters",
        has_size ? json_integer((json_int_t)model->parameters) : json_null(), "licence",
        text_or_null(model->licence), "cached", is_on_hub ? json_boolean(is_cached) : json_null());
    return json_array_append_new(models, entry) == 0 ? RT_OK : RT_FAIL_MEMORY(error);
}

static rt_status add_models(json_t *models, const rt_runtime *runtime, rt_error *error) {
    const rt_plugin_info *plugin;
    for (size_t i = 0; (plugin = rt_runtime_plugin(runtime, i)) != NULL; i++) {
        const rt_known_model *const *at = plugin->family != NULL ? plugin->family->models : NULL;
        for (; at != NULL && *at != NULL; at++) {
            RT_TRY(add_model(models, plugin, *at, error));
        }
    }
    return RT_OK;
}

rt_status rt_runtime_models(const rt_runtime *runtime, char **json, rt_error *error) {
    json_t *list = json_pack("{s:i, s:[]}", "format_version", 1, "models");
    rt_status status = list != NULL ? add_models(json_object_get(list, "models"), runtime, error)
                                    : RT_FAIL_MEMORY(error);
    if (status == RT_OK && (*json = json_dumps(list, JSON_INDENT(2))) == NULL) {
        status = RT_FAIL_MEMORY(error);
    }
    json_decref(list);
    return status;
}
