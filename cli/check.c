/* rt check-backend NAME|PATH.so */
#include "cli.h"

#include <inttypes.h>

typedef struct listing {
    json_t *report; /* NULL for text */
    bool has_title;
} listing;

static void print_check(listing *out, const rt_check *check) {
    if (!out->has_title) {
        printf("%s: %s (%s)\n", check->backend, check->device->name, check->device->detail);
        out->has_title = true;
    }
    printf("%-20s", check->name);
    if (check->failure != NULL) {
        printf("FAILED: %s", check->failure);
    } else if (check->cases == 0) {
        printf("ok");
    } else {
        printf("ok  %3" PRId64 " cases%s", check->cases, check->expanded ? ", as primitives" : "");
    }
    if (check->workload != NULL) {
        printf("; %s in %.3g ms", check->workload, 1e3 * check->seconds);
    }
    if (check->flops > 0) {
        printf(", %.1f GFLOP/s", check->flops / check->seconds / 1e9);
    }
    putchar('\n');
    /* If the backend crashes, the last line shows how far it came. */
    fflush(stdout);
}

static void take_check(void *context, const rt_check *check) {
    listing *out = context;
    if (out->report == NULL) {
        print_check(out, check);
        return;
    }
    json_object_set_new(out->report, "backend", json_string(check->backend));
    json_object_set_new(out->report, "device", json_text(check->device->name));
    json_object_set_new(out->report, "detail", json_text(check->device->detail));
    json_t *entry = json_pack("{s:s, s:I, s:b, s:o}", "name", check->name, "cases",
                              (json_int_t)check->cases, "expanded", check->expanded, "failure",
                              check->failure != NULL ? json_text(check->failure) : json_null());
    if (check->workload != NULL) {
        json_object_update_new(entry, json_pack("{s:s, s:f, s:f}", "workload", check->workload,
                                                "seconds", check->seconds, "flops", check->flops));
    }
    json_array_append_new(json_object_get(out->report, "checks"), entry);
}

static rt_status run(const request *asked, rt_error *error) {
    const bool as_json = asked->as_json;
    listing out = {as_json ? json_pack("{s:i, s:[]}", "format_version", 1, "checks") : NULL, false};
    if (as_json && out.report == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    const rt_status status = rt_check_run(asked->runtime, take_check, &out, error);
    if (as_json && (status == RT_OK || status == RT_ERROR_NUMERIC)) {
        json_object_set_new(out.report, "passed", json_boolean(status == RT_OK));
        RT_TRY(print_json(out.report, error));
    } else {
        json_decref(out.report);
    }
    return status;
}

/* Sets the keys that choose the backend with this name, or the one in this file. */
static rt_status prepare(const request *asked, rt_error *error) {
    const char *target = asked->operand;
    rt_config *config = asked->config;
    const char *suffix = strrchr(target, '.');
    if (strchr(target, '/') == NULL && (suffix == NULL || strcmp(suffix, ".so") != 0)) {
        return rt_config_set(config, "runtime", "backend", target, "check-backend", error);
    }
    rt_runtime *runtime;
    RT_TRY(rt_config_set(config, "runtime", "plugin", target, "check-backend", error));
    RT_TRY(rt_runtime_open(config, NULL, &runtime, error));
    const rt_plugin_info *plugin = rt_runtime_plugin(runtime, 0);
    const rt_status status =
        plugin->backend != NULL
            ? rt_config_set(config, "runtime", "backend", plugin->name, "check-backend", error)
            : RT_FAIL(error, RT_ERROR_INPUT, "%s is a model plugin, not a backend", target);
    rt_runtime_close(runtime);
    return status;
}

const core_command check_command = {
    "check-backend",    "check_backend",
    "NAME|PATH.so",     "test a backend against the reference, op by op",
    TAKES_WORD,         .needs = "a backend's name or file, as in 'rt check-backend cpu'",
    .prepare = prepare, .run = run};
