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
    suite *session = context;
    if (level == RT_WARNING) {
        snprintf(session->warning, sizeof session->warning, "%s", text);
    } else if (session->state.device == NULL) {
        rt_say(session->observer, level, "%s", text);
    }
}

static rt_status choose_parts(const rt_runtime *runtime, suite *session, rt_error *error) {
    const rt_setting setting = rt_config_get(runtime->config, "check_backend", &option_check_ops);
    const char *names[COUNT_OF(parts)];
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        names[i] = parts[i].name;
        session->chosen[i] = setting.word == 0;
    }
    return setting.word == 0 ? RT_OK
                             : choose_names(setting, names, COUNT_OF(names),
                                            "an op or another check", session->chosen, error);
}

static void run_part(suite *session, const part *which, rt_check *result) {
    rt_device *device = session->state.device;
    session->state.random = 1;
    session->state.cases = 0;
    device->expanded[which->op] = false;
    if (setjmp(session->way_out) != 0) {
        result->failure = session->state.error.message;
    } else {
        which->run();
        forget();
        result->expanded = device->expanded[which->op];
        if (session->is_timed && which->op != 0) {
            guard_enable(device, false);
            time_op(which->op, session->timed_in, result);
        }
    }
    forget();
    guard_enable(device, true);
    result->cases = session->state.cases;
    if (result->failure == NULL && session->warning[0] != '\0') {
        result->failure = session->warning;
    }
}

static rt_status run_parts(suite *session, rt_check_report *report, void *context,
                           rt_error *error) {
    const rt_device *device = session->state.device;
    char failed[512] = "";
    for (size_t i = 0; i <= COUNT_OF(parts); i++) {
        rt_check result = {.size = sizeof result, .backend = device->name, .device = &device->info};
        if (i == 0) {
            result.name = "open";
            result.failure = session->warning[0] != '\0' ? session->warning : NULL;
        } else if (session->chosen[i - 1]) {
            result.name = parts[i - 1].name;
            run_part(session, &parts[i - 1], &result);
        } else {
            continue;
        }
        if (result.failure != NULL) {
            text_append(failed, sizeof failed, "%s%s", failed[0] != '\0' ? ", " : "", result.name);
        }
        report(context, &result);
        session->warning[0] = '\0';
    }
    return failed[0] == '\0'
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_NUMERIC, "backend %s fails: %s", device->name, failed);
}

rt_status rt_check_run(rt_runtime *runtime, rt_check_report *report, void *context,
                       rt_error *error) {
    suite session = {.state.escape = escape, .observer = &runtime->observer};
    RT_TRY(choose_parts(runtime, &session, error));
    rt_runtime watched = *runtime;
    watched.is_checking = true;
    watched.observer =
        (rt_observer){.size = sizeof(rt_observer), .context = &session, .message = take_message};
    RT_TRY(runtime_open_device(&watched, &session.state.device, error));
    guard_device(session.state.device);
    checking = &session.state;
    session.is_timed =
        rt_config_get(runtime->config, "check_backend", &option_check_bench).integer != 0;
    const rt_setting precision = runtime_setting(runtime, &option_precision);
    session.timed_in = precision.given ? (rt_precision)precision.word : RT_PRECISION_BF16;
    const rt_status status = run_parts(&session, report, context, error);
    checking = NULL;
    free(session.state.kept.items);
    device_close(session.state.device);
    return status;
}
