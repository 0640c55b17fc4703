#include "support/rig.h"

#include "device/device.h"
#include "runtime/runtime.h"

#include <math.h>
#include <stdlib.h>

rt_error last_error;
rig shared;

static LIST(void *) blocks;
static LIST(rt_store *) stores;

void check_status(rt_status status, const char *file, int line) {
    if (status != RT_OK) {
        print_error("%s\n", last_error.message);
        _fail(file, line);
    }
}

void check_failure(rt_status status, rt_status expected, const char *words, const char *file,
                   int line) {
    if (status != expected || last_error.status != expected ||
        strstr(last_error.message, words) == NULL) {
        print_error("expected status %d with '%s'; got %d: %s\n", expected, words, status,
                    status == RT_OK ? "" : last_error.message);
        _fail(file, line);
    }
}

rt_config *config_of(const char *const *settings) {
    rt_config *config;
    CHECK(rt_config_create(&config, &last_error));
    for (; *settings != NULL; settings++) {
        char section[4096];
        snprintf(section, sizeof section, "%s", *settings);
        char *key = strchr(section, '.');
        char *value = strchr(section, '=');
        *key++ = '\0';
        *value++ = '\0';
        CHECK(rt_config_set(config, section, key, value, NULL, &last_error));
    }
    return config;
}

static void take_note(void *context, rt_level level, const char *text) {
    (void)level;
    rig *opened = context;
    text_append(opened->notes, sizeof opened->notes, "%s\n", text);
}

rt_status rig_open(rig *made, const char *const *settings) {
    *made = (rig){.runtime = NULL};
    rt_config *config = config_of(settings);
    const rt_observer observer = {.size = sizeof observer, .context = made, .message = take_note};
    const rt_status status = rt_runtime_open(config, &observer, &made->runtime, &last_error);
    rt_config_destroy(config);
    return status == RT_OK ? runtime_open_device(made->runtime, &made->device, &last_error)
                           : status;
}

void rig_close(rig *opened) {
    rig_forget();
    device_close(opened->device);
    rt_runtime_close(opened->runtime);
}

bool rig_is_cpu(void) { return strcmp(shared.device->name, "cpu") == 0; }

/* A test of a kernel must not pass on a plain one or on the op's decomposition instead. */
static int forget_after_test(void **state) {
    (void)state;
    rig_forget();
    if (strstr(shared.notes, "using the plain") != NULL) {
        print_error("%s", shared.notes);
        return 1;
    }
    for (int32_t op = 0; op < OP_ID_LIMIT; op++) {
        const bool has_kernel = op != RT_OP_ATTENTION || !rig_is_cpu();
        if (shared.device->expanded[op] && !shared.device->forced[op] && has_kernel) {
            print_error("%s", shared.notes);
            return 1;
        }
    }
    return 0;
}

int rig_main(char **arguments, const struct CMUnitTest *tests, size_t count) {
    enum { SKIPPED = 77, MOST_TESTS = 64 };
    int result = 1;
    if (rig_open(&shared, (const char *const *)arguments + 1) != RT_OK) {
        print_error("%s\n", last_error.message);
        result = strstr(last_error.message, "this processor has no") != NULL ? SKIPPED : 1;
    } else if (strstr(shared.notes, "self-test") != NULL) {
        print_error("%s", shared.notes); /* the tests would see only the kernels that stood in */
    } else if (count <= MOST_TESTS) {
        struct CMUnitTest tidy[MOST_TESTS];
        for (size_t i = 0; i < count; i++) {
            tidy[i] = tests[i];
            tidy[i].teardown_func = forget_after_test;
        }
        result = _cmocka_run_group_tests(arguments[0], tidy, count, NULL, NULL);
    }
    rig_close(&shared);
    return result;
}

void *kept(int64_t count, size_t size) {
    void **place = LIST_PUSH(&blocks);
    if (place == NULL || (*place = calloc(count > 0 ? (size_t)count : 1, size)) == NULL) {
        abort();
    }
    return *place;
}

rt_store *kept_store(const rig *on) {
    rt_store **place =
        list_push(&stores.items, &stores.count, &stores.capacity, sizeof(rt_store *));
    if (place == NULL) {
        abort();
    }
    CHECK(rt_store_create(on->device, "a test's tensors", place, &last_error));
    return *place;
}

void rig_forget(void) {
    while (blocks.count > 0) {
        free(blocks.items[--blocks.count]);
    }
    while (stores.count > 0) {
        rt_store_destroy(stores.items[--stores.count]);
    }
}

uint32_t random_below(uint32_t limit) {
    static uint64_t state = 1;
    state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)((state >> 32) * limit >> 32);
}

float *random_floats(int64_t count) {
    float *values = kept(count, sizeof *values);
    for (int64_t i = 0; i < count; i++) {
        values[i] = (float)random_below(1U << 24) * 0x1p-23F - 1;
    }
    return values;
}

rt_value given(trial *test, const void *data, rt_dtype dtype, rt_shape shape) {
    if (data == NULL) {
        return RT_NONE;
    }
    test->inputs[test->count++] =
        (rt_source){data, (size_t)rt_shape_count(&shape) * rt_dtype_size(dtype)};
    return rt_graph_input(test->graph, dtype, shape);
}

rt_value given_floats(trial *test, const float *data, rt_shape shape) {
    return given(test, data, RT_F32, shape);
}

rt_value given_integers(trial *test, const int32_t *data, rt_shape shape) {
    return given(test, data, RT_I32, shape);
}

typedef struct building {
    trial *test;
    trial_builder *build;
    const void *context;
} building;

static void build_trial(rt_graph *graph, const rt_shape *sizes, const void *context) {
    (void)sizes;
    const building *state = context;
    *state->test = (trial){.graph = graph};
    rt_graph_output(graph, state->build(state->test, state->context));
}

rt_status trial_try(const rig *on, trial_builder *build, const void *context, int64_t count,
                    void **result) {
    trial test = {.count = 0};
    const building state = {&test, build, context};
    const rt_target output = {kept(count, 4), (size_t)count * 4};
    *result = output.data;
    rt_program *program;
    RT_TRY(rt_program_create(on->device, build_trial, &state, &program, &last_error));
    rt_status status = rt_program_prepare(program, RT_SHAPE(0), &last_error);
    /* The first run leaves the scratch memory dirty for the second. */
    for (int twice = 0; twice < 2 && status == RT_OK; twice++) {
        status =
            rt_program_run(program, RT_SHAPE(0), test.inputs, test.count, &output, 1, &last_error);
    }
    rt_program_destroy(program);
    return status;
}

void *trial_run(const rig *on, trial_builder *build, const void *context, int64_t count) {
    void *result;
    CHECK(trial_try(on, build, context, count, &result));
    return result;
}

void check_close(const float *found, const double *expected, int64_t count, double tolerance,
                 const char *file, int line) {
    for (int64_t i = 0; i < count; i++) {
        const bool is_same = found[i] == expected[i] || (isnan(found[i]) && isnan(expected[i]));
        const bool is_near = isfinite(expected[i]) &&
                             fabs(found[i] - expected[i]) <= tolerance * fmax(1, fabs(expected[i]));
        if (!is_same && !is_near) {
            print_error("element %lld of %lld is %.9g; expected %.9g\n", (long long)i,
                        (long long)count, found[i], expected[i]);
            _fail(file, line);
        }
    }
}

double as_bf16(double value) {
    int exponent;
    const double fraction = frexp(value, &exponent);
    return ldexp(rint(fraction * 256), exponent - 8);
}

double activated(double x, rt_activation activation) {
    const double by_kind[] = {[RT_ACTIVATION_NONE] = x,
                              [RT_ACTIVATION_RELU] = x > 0 ? x : 0,
                              [RT_ACTIVATION_SILU] = x / (1 + exp(-x)),
                              [RT_ACTIVATION_GELU] = x * erfc(-x / sqrt(2)) / 2};
    return by_kind[activation];
}

void softmax_of(double *values, int64_t count) {
    double peak = -INFINITY;
    double total = 0;
    for (int64_t i = 0; i < count; i++) {
        peak = fmax(peak, values[i]);
    }
    for (int64_t i = 0; i < count; i++) {
        total += values[i] = exp(values[i] - peak);
    }
    for (int64_t i = 0; i < count; i++) {
        values[i] /= total;
    }
}

float *random_table(int64_t positions, int64_t size) {
    float *table = random_floats(positions * size);
    for (int64_t i = 0; i < positions * size / 2; i++) {
        float *pair = table + i / (size / 2) * size + i % (size / 2);
        pair[size / 2] = sinf(3 * pair[0]);
        pair[0] = cosf(3 * pair[0]);
    }
    return table;
}

void turn_head(const float *x, const float *row, int64_t size, double *turned) {
    const int64_t half = size / 2;
    for (int64_t j = 0; j < half; j++) {
        turned[j] = (double)x[j] * row[j] - (double)x[j + half] * row[j + half];
        turned[j + half] = (double)x[j + half] * row[j] + (double)x[j] * row[j + half];
    }
}
