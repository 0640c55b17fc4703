/* Runs the conformance suite, part by part. */
#include "base/suggest.h"
#include "check/cases.h"
#include "check/guard.h"
#include "check/timing.h"
#include "options.h"

#include <setjmp.h>
#include <stdlib.h>

typedef struct part {
    const char *name;
    rt_op op;
    void (*run)(void);
} part;

#define CHECK_ROW(name, op) {#name, op, check_##name},
static const part parts[] = {CHECK_TABLE(CHECK_ROW)};

typedef struct suite {
    checker state;
    jmp_buf way_out;
    const rt_observer *observer;
    char warning[RT_MESSAGE_SIZE];
    bool chosen[COUNT_OF(parts)];
    bool is_timed;
    rt_precision timed_in;
} suite;

static void escape(void) { longjmp(((suite *)checking)->way_out, 1); }

/* A backend warns when a slower kernel stands in, and the cases would then see only that one. The
 * results say which ops ran as primitives, so the notes about that are left out. */
static void take_message(void *context, rt_level level, const char *text) {
    suite *state = context;
    if (level == RT_WARNING) {
        snprintf(state->warning, sizeof state->warning, "%s", text);
    } else if (state->state.device == NULL) {
        rt_say(state->observer, level, "%s", text);
    }
}

static rt_status choose_parts(const rt_runtime *runtime, suite *state, rt_error *error) {
    const rt_setting setting = rt_config_get(runtime->config, "check_backend", &option_check_ops);
    const char *names[COUNT_OF(parts)];
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        names[i] = parts[i].name;
        state->chosen[i] = setting.word == 0;
    }
    return setting.word == 0 ? RT_OK
                             : choose_names(setting, names, COUNT_OF(names),
                                            "an op or another check", state->chosen, error);
}

static void run_part(suite *state, const part *which, rt_check *result) {
    rt_device *device = state->state.device;
    state->state.random = 1;
    state->state.cases = 0;
    device->expanded[which->op] = false;
    if (setjmp(state->way_out) != 0) {
        result->failure = state->state.error.message;
    } else {
        which->run();
        forget();
        result->expanded = device->expanded[which->op];
        if (state->is_timed && which->op != 0) {
            guard_enable(device, false);
            time_op(which->op, state->timed_in, result);
        }
    }
    forget();
    guard_enable(device, true);
    result->cases = state->state.cases;
    if (result->failure == NULL && state->warning[0] != '\0') {
        result->failure = state->warning;
    }
}

static rt_status run_parts(suite *state, rt_check_report *report, void *context, rt_error *error) {
    const rt_device *device = state->state.device;
    char failed[512] = "";
    for (size_t i = 0; i <= COUNT_OF(parts); i++) {
        rt_check result = {.size = sizeof result, .backend = device->name, .device = &device->info};
        if (i == 0) {
            result.name = "open";
            result.failure = state->warning[0] != '\0' ? state->warning : NULL;
        } else if (state->chosen[i - 1]) {
            result.name = parts[i - 1].name;
            run_part(state, &parts[i - 1], &result);
        } else {
            continue;
        }
        if (result.failure != NULL) {
            text_append(failed, sizeof failed, "%s%s", failed[0] != '\0' ? ", " : "", result.name);
        }
        report(context, &result);
        state->warning[0] = '\0';
    }
    return failed[0] == '\0'
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_NUMERIC, "backend %s fails: %s", device->name, failed);
}

rt_status rt_check_run(rt_runtime *runtime, rt_check_report *report, void *context,
                       rt_error *error) {
    suite state = {.state.escape = escape, .observer = &runtime->observer};
    RT_TRY(choose_parts(runtime, &state, error));
    rt_runtime watched = *runtime;
    watched.is_checking = true;
    watched.observer =
        (rt_observer){.size = sizeof(rt_observer), .context = &state, .message = take_message};
    RT_TRY(runtime_open_device(&watched, &state.state.device, error));
    guard_device(state.state.device);
    checking = &state.state;
    state.is_timed =
        rt_config_get(runtime->config, "check_backend", &option_check_bench).integer != 0;
    const rt_setting precision = runtime_setting(runtime, &option_precision);
    state.timed_in = precision.given ? (rt_precision)precision.word : RT_PRECISION_BF16;
    const rt_status status = run_parts(&state, report, context, error);
    checking = NULL;
    free(state.state.kept.items);
    device_close(state.state.device);
    return status;
}
