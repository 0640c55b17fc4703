#include "check/trial.h"

#include "device/device.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

_Thread_local checker *checking;

void check_fail(const char *format, ...) {
    char text[RT_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    rt_error_set(&checking->error, RT_ERROR_NUMERIC, "%s%s%s", text,
                 checking->inputs[0] != '\0' ? ", on inputs" : "", checking->inputs);
    checking->escape();
    __builtin_unreachable();
}

void check_status(rt_status status) {
    if (status != RT_OK) {
        check_fail("%s", checking->error.message);
    }
}

bool has_precision(rt_precision precision) {
    return (checking->device->info.precisions >> precision & 1U) != 0;
}

bool has_cache_precision(rt_precision precision) {
    return (checking->device->info.cache_precisions >> precision & 1U) != 0;
}

/* Things that last until `forget` */

static void *keep(void *object, void (*release)(void *)) {
    keepsake *place = object != NULL ? LIST_PUSH(&checking->kept) : NULL;
    if (place == NULL) {
        release(object);
        check_fail("out of memory");
    }
    *place = (keepsake){object, release};
    return object;
}

static void release_store(void *store) { rt_store_destroy(store); }
static void release_program(void *program) { rt_program_destroy(program); }
static void release_inbox(void *inbox) { rt_inbox_destroy(inbox); }

void *kept(int64_t count, size_t size) {
    return keep(calloc(count > 0 ? (size_t)count : 1, size), free);
}

rt_store *kept_store(void) {
    rt_store *store;
    MUST(rt_store_create(checking->device, "a case's tensors", &store, &checking->error));
    return keep(store, release_store);
}

rt_program *kept_program(rt_graph_builder builder, const void *context) {
    rt_program *program;
    MUST(rt_program_create(checking->device, builder, context, &program, &checking->error));
    return keep(program, release_program);
}

rt_inbox *kept_inbox(size_t bytes) {
    rt_inbox *inbox;
    MUST(rt_inbox_create(checking->device, bytes, &inbox, &checking->error));
    return keep(inbox, release_inbox);
}

void forget(void) {
    while (checking->kept.count > 0) {
        const keepsake last = checking->kept.items[--checking->kept.count];
        last.release(last.object);
    }
    checking->inputs[0] = '\0';
}

/* Inputs */

uint32_t random_below(uint32_t limit) {
    checking->random =
        checking->random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)((checking->random >> 32) * limit >> 32);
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
    char text[SHAPE_TEXT];
    text_append(checking->inputs, sizeof checking->inputs, " %s", shape_text(&shape, text));
    test->dtypes[test->count] = dtype;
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

rt_value given_offsets(trial *test, const int32_t *data, rt_shape shape) {
    test->are_offsets[test->count] = true;
    return given_integers(test, data, shape);
}

/* Running */

typedef struct building {
    trial *test;
    trial_builder *build;
    const void *context;
    size_t results;
} building;

static void build_trial(rt_graph *graph, const rt_shape *sizes, const void *context) {
    (void)sizes;
    const building *state = context;
    *state->test = (trial){.graph = graph};
    checking->inputs[0] = '\0';
    const rt_value first = state->build(state->test, state->context);
    for (size_t i = 0; i < state->results; i++) {
        rt_graph_output(graph, first + (rt_value)i);
    }
}

static rt_source decoy_for(rt_source input, rt_dtype dtype, bool is_offsets) {
    char *decoy = memset(kept((int64_t)input.bytes, 1), is_offsets ? 0 : 0xFF, input.bytes);
    for (size_t at = 0; dtype == RT_F32 && at < input.bytes; at += sizeof(float)) {
        memcpy(decoy + at, (const char *)input.data + input.bytes - at - sizeof(float),
               sizeof(float));
    }
    return (rt_source){decoy, input.bytes};
}

static rt_status try_each(trial_builder *build, const void *context, rt_target *results,
                          size_t count) {
    trial test = {.count = 0};
    const building state = {&test, build, context, count};
    for (size_t i = 0; i < count; i++) {
        results[i].data = kept((int64_t)results[i].bytes, 1);
    }
    checking->cases++;
    const size_t place = checking->kept.count;
    rt_program *program = kept_program(build_trial, &state);
    RT_TRY(rt_program_prepare(program, RT_SHAPE(0), &checking->error));
    rt_source decoys[RT_MAX_INPUTS];
    for (size_t i = 0; i < test.count; i++) {
        decoys[i] = decoy_for(test.inputs[i], test.dtypes[i], test.are_offsets[i]);
    }
    RT_TRY(rt_program_run(program, RT_SHAPE(0), decoys, test.count, NULL, 0, &checking->error));
    RT_TRY(rt_program_run(program, RT_SHAPE(0), test.inputs, test.count, results, count,
                          &checking->error));
    /* The program's memory goes now, since a case may run many. */
    rt_program_destroy(program);
    checking->kept.items[place].object = NULL;
    return RT_OK;
}

rt_status trial_try(trial_builder *build, const void *context, int64_t count, void **result) {
    rt_target output = {.bytes = (size_t)count * 4};
    const rt_status status = try_each(build, context, &output, 1);
    *result = output.data;
    return status;
}

void trial_run_each(trial_builder *build, const void *context, rt_target *results, size_t count) {
    MUST(try_each(build, context, results, count));
}

void *trial_run(trial_builder *build, const void *context, int64_t count) {
    void *result;
    MUST(trial_try(build, context, count, &result));
    return result;
}

void check_close(const float *found, const double *expected, int64_t count, double tolerance) {
    for (int64_t i = 0; i < count; i++) {
        const bool is_same = found[i] == expected[i] || (isnan(found[i]) && isnan(expected[i]));
        const bool is_near = isfinite(expected[i]) &&
                             fabs(found[i] - expected[i]) <= tolerance * fmax(1, fabs(expected[i]));
        if (!is_same && !is_near) {
            check_fail("element %" PRId64 " of %" PRId64 " is %.9g and should be %.9g", i, count,
                       found[i], expected[i]);
        }
    }
}

void check_integers(const int32_t *found, const int32_t *expected, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        if (found[i] != expected[i]) {
            check_fail("element %" PRId64 " of %" PRId64 " is %d and should be %d", i, count,
                       found[i], expected[i]);
        }
    }
}
