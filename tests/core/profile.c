/* A profile's counts against closed forms and brute force, and its C interface. */
#include "rt/profile.h"

#include "device/device.h"
#include "profile/recorder.h"
#include "runtime/runtime.h"
#include "support/rig.h"

#include <jansson.h>

enum { ROWS = 12, HEADS = 4, GROUPS = 2, SIZE = 8, WIDTH = HEADS * SIZE, SLOTS = 3, CAPACITY = 64 };

static const char *const *given_settings;

/* Opens a rig whose device is profiled. */
static void begin(rig *own, uint64_t trace_events) {
    CHECK(rig_open(own, given_settings));
    device_close(own->device);
    const rt_profile_request request = {sizeof request, 0, trace_events};
    CHECK(rt_profile_start(own->runtime, &request, &last_error));
    CHECK(runtime_open_device(own->runtime, &own->device, &last_error));
    own->state.device = own->device;
}

static json_t *written(const rig *own, rt_profile_format format) {
    FILE *file = tmpfile();
    CHECK(rt_profile_write(own->runtime, format, file, &last_error));
    rewind(file);
    json_t *parsed = json_loadf(file, JSON_REJECT_DUPLICATES, NULL);
    fclose(file);
    assert_non_null(parsed);
    return parsed;
}

static json_t *end(rig *own) {
    CHECK(rt_profile_stop(own->runtime, &last_error));
    json_t *profile = written(own, RT_PROFILE_JSON);
    rig_close(own);
    return profile;
}

static const json_t *find(const json_t *parent, const char *list, const char *key,
                          const char *name) {
    for (size_t i = 0; i < json_array_size(json_object_get(parent, list)); i++) {
        const json_t *item = json_array_get(json_object_get(parent, list), i);
        if (strcmp(json_string_value(json_object_get(item, key)), name) == 0) {
            return item;
        }
    }
    fail_msg("the profile has no %s", name);
    return NULL;
}

typedef struct counts {
    int64_t flops, weight_bytes, cache_bytes, activation_bytes;
} counts;

static int64_t figure(const json_t *object, const char *key) {
    return (int64_t)json_number_value(json_object_get(object, key));
}

static void expect(const json_t *profile, const char *category, const char *op, counts wanted) {
    const json_t *found = find(find(profile, "categories", "category", category), "ops", "op", op);
    assert_int_equal(figure(found, "flops"), wanted.flops);
    assert_int_equal(figure(found, "weight_bytes"), wanted.weight_bytes);
    assert_int_equal(figure(found, "cache_bytes"), wanted.cache_bytes);
    assert_int_equal(figure(found, "activation_bytes"), wanted.activation_bytes);
}

typedef struct tensors {
    const rt_stored *weight, *table, *state, *cache;
    bool causal;
} tensors;

static void build_fixed(rt_graph *graph, const rt_shape *sizes, const void *context) {
    (void)sizes;
    const tensors *with = context;
    const rt_value ids = rt_graph_input(graph, RT_I32, RT_SHAPE(ROWS));
    rt_value x = rt_get_rows(graph, rt_graph_stored(graph, with->table), ids);
    rt_set_rows(graph, rt_graph_stored(graph, with->state), ids, x);
    x = rt_linear(graph, x, with->weight,
                  (rt_epilogue){.activation = RT_ACTIVATION_SILU, .gated = true});
    x = rt_add(graph, x, rt_slice(graph, x, 0, 0, 1));
    rt_graph_output(graph, rt_matmul(graph, x, rt_transpose(graph, x, 0, 1)));
}

static void ops_of_fixed_cost_match_their_closed_forms(void **state) {
    (void)state;
    rig own;
    begin(&own, 0);
    rt_store *store = kept_store();
    const float *numbers = random_floats(INT64_C(1000) * WIDTH);
    const tensors with = {.weight = rt_store_constant(store, numbers, RT_SHAPE(96, WIDTH),
                                                      RT_WEIGHT_GATED, RT_PRECISION_BF16),
                          .table = rt_store_constant(store, numbers, RT_SHAPE(1000, WIDTH),
                                                     RT_WEIGHT_ANY, RT_PRECISION_F32),
                          .state = rt_store_state(store, RT_F32, RT_SHAPE(1000, WIDTH))};
    CHECK(rt_store_commit(store, &last_error));
    const int32_t ids[ROWS] = {0};
    float result[ROWS * ROWS];
    CHECK(rt_program_run(kept_program(build_fixed, &with), RT_SHAPE(1),
                         &(rt_source){ids, sizeof ids}, 1, &(rt_target){result, sizeof result}, 1,
                         &last_error));
    json_t *profile = end(&own);
    const int64_t rows = ROWS;
    const int64_t width = WIDTH;
    const counts indexing = {0, 4 * rows * width, 0, 4 * rows * (width + 1)};
    expect(profile, "copies", "gather", indexing);
    expect(profile, "copies", "scatter", indexing);
    expect(profile, "matrix_products", "linear",
           (counts){2 * rows * width * 96, 2 * width * 96, 0, 4 * rows * (width + 48)});
    expect(profile, "elementwise", "binary", (counts){rows * 48, 0, 0, 4 * (2 * rows + 1) * 48});
    expect(profile, "matrix_products", "matmul",
           (counts){2 * rows * 48 * rows, 0, 0, 4 * rows * (96 + rows)});
    expect(profile, "copies", "upload", (counts){0, 0, 0, sizeof ids});
    expect(profile, "copies", "download", (counts){0, 0, 0, sizeof result});
    json_decref(profile);
}

/* The two vectors are the columns of a value that the graph makes, and whose memory the ops after
 * the attention would take. Without a cache they are offsets. */
static void build_attention(rt_graph *graph, const rt_shape *sizes, const void *context) {
    const tensors *with = context;
    const int64_t count = sizes->extent[0];
    const rt_value query = rt_graph_input(graph, RT_F32, RT_SHAPE(ROWS, HEADS, SIZE));
    const rt_value key = rt_graph_input(graph, RT_F32, RT_SHAPE(ROWS, GROUPS, SIZE));
    const rt_value pairs =
        rt_copy(graph, rt_graph_input(graph, RT_I32, RT_SHAPE(count, 2)), RT_I32);
    rt_value columns[2];
    for (int32_t i = 0; i < 2; i++) {
        columns[i] = rt_reshape(graph, rt_slice(graph, pairs, 1, i, 1), RT_SHAPE(count));
    }
    rt_value x = with->cache != NULL
                     ? rt_cached_attention(graph,
                                           (rt_cached_inputs){.query = query,
                                                              .key = key,
                                                              .value = key,
                                                              .slots = columns[0],
                                                              .positions = columns[1]},
                                           with->cache, 1)
                     : rt_attention(graph,
                                    (rt_attention_inputs){.query = query,
                                                          .key = key,
                                                          .value = key,
                                                          .query_offsets = columns[0],
                                                          .key_offsets = columns[1]},
                                    1, with->causal, RT_PRECISION_F32);
    rt_graph_output(graph, x);
    for (int32_t i = 0; i < 40; i++) {
        rt_graph_output(graph, rt_add(graph, rt_range(graph, count), rt_integer(graph, 99)));
    }
}

static void run_attention(rt_program *program, const int32_t *pairs, int64_t count) {
    static const float zeros[ROWS * WIDTH];
    const rt_source inputs[] = {
        {zeros, sizeof zeros}, {zeros, sizeof zeros}, {pairs, (size_t)count * 2 * sizeof *pairs}};
    CHECK(rt_program_run(program, RT_SHAPE(count), inputs, 3, NULL, 0, &last_error));
}

static void attention_counts_the_pairs_that_its_offsets_give(void **state) {
    (void)state;
    enum { SEQUENCES = 3, RUNS = 40 };
    for (int32_t causal = 0; causal < 2; causal++) {
        rig own;
        begin(&own, 0);
        const tensors with = {.causal = causal};
        rt_program *program = kept_program(build_attention, &with);
        counts wanted = {0};
        for (int32_t run = 0; run < RUNS; run++) {
            int32_t offsets[SEQUENCES + 1][2] = {{0}};
            for (int32_t i = 1; i <= SEQUENCES; i++) {
                const int64_t queries = random_below(5);
                const int64_t keys = random_below(5);
                offsets[i][0] = offsets[i - 1][0] + (int32_t)queries;
                offsets[i][1] = offsets[i - 1][1] + (int32_t)keys;
                for (int64_t pair = 0; pair < queries * keys; pair++) {
                    const bool is_seen = !causal || pair % keys <= keys - queries + pair / keys;
                    wanted.flops += is_seen ? 4 * WIDTH : 0;
                }
                wanted.activation_bytes +=
                    4 * (queries * WIDTH + (queries > 0 ? 2 * keys * GROUPS * SIZE : 0));
            }
            wanted.activation_bytes += (int64_t)sizeof offsets + INT64_C(4) * ROWS * WIDTH;
            run_attention(program, offsets[0], SEQUENCES + 1);
        }
        json_t *profile = end(&own);
        expect(profile, "attention", "attention", wanted);
        json_decref(profile);
    }
}

static void cached_attention_counts_positions_and_neither_padding_nor_capacity(void **state) {
    (void)state;
    static const int32_t passes[][ROWS][2] = {{{0, 0},
                                               {0, 1},
                                               {0, 2},
                                               {2, 0},
                                               {2, 1},
                                               {-1, 0},
                                               {-1, 0},
                                               {SLOTS, 0},
                                               {1, CAPACITY},
                                               {1, -1},
                                               {-1, 9},
                                               {-1, 9}},
                                              {{2, 2},
                                               {0, 3},
                                               {0, 4},
                                               {1, 0},
                                               {-1, 0},
                                               {-1, 0},
                                               {-1, 0},
                                               {-1, 0},
                                               {-1, 0},
                                               {-1, 0},
                                               {-1, 0},
                                               {-1, 0}}};
    rig own;
    begin(&own, 0);
    rt_store *store = kept_store();
    const tensors with = {.cache = rt_store_cache(store, RT_SHAPE(SLOTS, CAPACITY, 2, GROUPS, SIZE),
                                                  RT_PRECISION_BF16)};
    CHECK(rt_store_commit(store, &last_error));
    rt_program *program = kept_program(build_attention, &with);
    run_attention(program, passes[0][0], ROWS);
    run_attention(program, passes[1][0], ROWS);
    json_t *profile = end(&own);
    const int64_t pairs = (1 + 2 + 3) + (1 + 2) + 3 + (4 + 5) + 1;
    const int64_t keys = 3 + 2 + 3 + 5 + 1;
    expect(profile, "attention", "cached_attention",
           (counts){4 * pairs * WIDTH, 0, keys * 2 * GROUPS * SIZE * 2,
                    INT64_C(2) * 4 * ROWS * (2 * WIDTH + 2 * GROUPS * SIZE + 2)});
    json_decref(profile);
}

static void build_on_state(rt_graph *graph, const rt_shape *sizes, const void *context) {
    (void)sizes;
    const rt_value offsets = rt_graph_stored(graph, ((const tensors *)context)->state);
    const rt_value x = rt_broadcast(graph, rt_float(graph, 1), RT_SHAPE(ROWS, 1, SIZE));
    rt_graph_output(
        graph,
        rt_attention(
            graph,
            (rt_attention_inputs){
                .query = x, .key = x, .value = x, .query_offsets = offsets, .key_offsets = offsets},
            1, false, RT_PRECISION_F32));
    rt_scatter(graph, offsets, 0, rt_range(graph, 2), rt_range(graph, 2), false);
}

static void offsets_in_a_state_count_as_they_were_before_the_run_wrote_it(void **state) {
    (void)state;
    rig own;
    begin(&own, 0);
    rt_store *store = kept_store();
    const tensors with = {.state = rt_store_state(store, RT_I32, RT_SHAPE(2))};
    CHECK(rt_store_commit(store, &last_error));
    CHECK(rt_store_write(store, with.state, 0, (int32_t[]){0, 5}, 8, &last_error));
    CHECK(rt_program_run(kept_program(build_on_state, &with), RT_SHAPE(1), NULL, 0, NULL, 0,
                         &last_error));
    json_t *profile = end(&own);
    assert_int_equal(figure(find(profile, "categories", "category", "attention"), "flops"),
                     4 * 25 * SIZE);
    json_decref(profile);
}

static void only_host_time_that_the_device_covers_is_hidden(void **state) {
    (void)state;
    recorder *profile = recorder_create(0, 0);
    const profile_span spans[] = {{0, 2, .row = HOST_LAUNCH},
                                  {2, 5, .row = HOST_TASK},
                                  {6, 10, .row = HOST_TASK},
                                  {10, 11, .row = HOST_COMPILE}};
    for (size_t i = 0; i < COUNT(spans); i++) {
        *(profile_span *)LIST_PUSH(&profile->meanwhile) = spans[i];
    }
    recorder_hide(profile, 1, 8);
    assert_int_equal(profile->rows.items[HOST_LAUNCH].hidden_seconds, 1);
    assert_int_equal(profile->rows.items[HOST_TASK].hidden_seconds, 5);
    assert_int_equal(profile->rows.items[HOST_COMPILE].hidden_seconds, 0);
    profile->hook.destroy(&profile->hook);
}

static void build_wide(rt_graph *graph, const rt_shape *sizes, const void *context) {
    (void)context;
    for (int64_t width = 1; width <= sizes->extent[0]; width++) {
        rt_graph_output(
            graph,
            rt_copy(graph, rt_broadcast(graph, rt_float(graph, (float)width), RT_SHAPE(1, width)),
                    RT_F32));
    }
}

static void a_long_job_has_bounded_rows_and_a_trace_that_says_it_is_cut(void **state) {
    (void)state;
    enum { SHAPES = 2200, EVENTS = 50, NAMES = 3 };
    rig own;
    begin(&own, EVENTS);
    rt_program *program = kept_program(build_wide, NULL);
    CHECK(rt_program_run(program, RT_SHAPE(SHAPES), NULL, 0, NULL, 0, &last_error));
    CHECK(rt_profile_stop(own.runtime, &last_error));
    /* A program still runs, and is not counted. */
    CHECK(rt_program_run(program, RT_SHAPE(3), NULL, 0, NULL, 0, &last_error));
    json_t *trace = written(&own, RT_PROFILE_TRACE);
    const json_t *events = json_object_get(trace, "traceEvents");
    assert_int_equal(json_array_size(events), NAMES + EVENTS + 1);
    assert_non_null(find(trace, "traceEvents", "name", "the trace is cut here"));
    assert_true(figure(json_object_get(trace, "otherData"), "dropped_events") > SHAPES);
    json_t *profile = end(&own);
    const json_t *copy =
        find(find(profile, "categories", "category", "copies"), "ops", "op", "copy");
    assert_int_equal(figure(copy, "calls"), SHAPES);
    assert_true(json_array_size(json_object_get(copy, "shapes")) < 2048);
    assert_true(figure(find(copy, "shapes", "shape", "other"), "calls") > SHAPES - 2048);
    json_decref(trace);
    json_decref(profile);
}

static void *run_many(void *program) {
    static const float zeros[ROWS * WIDTH];
    static const int32_t offsets[2][2] = {{0, 0}, {3, 5}};
    const rt_source inputs[] = {
        {zeros, sizeof zeros}, {zeros, sizeof zeros}, {offsets, sizeof offsets}};
    rt_error error;
    for (int32_t i = 0; i < 50; i++) {
        rt_program_run(program, RT_SHAPE(2), inputs, 3, NULL, 0, &error);
    }
    return NULL;
}

static void every_run_of_two_threads_is_counted(void **state) {
    (void)state;
    rig own;
    begin(&own, 1000);
    const tensors with = {0};
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, run_many, kept_program(build_attention, &with)),
                     0);
    run_many(kept_program(build_attention, &with));
    pthread_join(thread, NULL);
    json_t *profile = end(&own);
    assert_int_equal(figure(find(profile, "categories", "category", "attention"), "flops"),
                     2 * 50 * 3 * 5 * 4 * WIDTH);
    json_decref(profile);
}

static void calls_out_of_order_are_refused(void **state) {
    (void)state;
    rig own;
    CHECK(rig_open(&own, given_settings));
    rt_runtime *runtime = own.runtime;
    rt_error *error = &last_error;
    FILE *full = fopen("/dev/full", "w");
    CHECK_FAILS(rt_profile_stop(runtime, error), RT_ERROR_INPUT, "no profile has been started");
    CHECK_FAILS(rt_profile_write(runtime, RT_PROFILE_TABLE, full, error), RT_ERROR_INPUT,
                "no profile");
    const rt_profile_request future = {sizeof future, 1e300, 0};
    CHECK_FAILS(rt_profile_start(runtime, &future, error), RT_ERROR_INPUT, "an earlier");
    CHECK(rt_profile_start(runtime, NULL, error));
    CHECK_FAILS(rt_profile_start(runtime, NULL, error), RT_ERROR_INPUT, "has a profile already");
    CHECK_FAILS(rt_profile_measure_ceilings(runtime, error), RT_ERROR_INPUT,
                "has not been stopped");
    CHECK(rt_profile_stop(runtime, error));
    CHECK(rt_profile_measure_ceilings(runtime, error));
    CHECK_FAILS(rt_profile_write(runtime, RT_PROFILE_TRACE, full, error), RT_ERROR_INPUT,
                "no trace");
    CHECK_FAILS(rt_profile_write(runtime, (rt_profile_format)3, full, error), RT_ERROR_INPUT,
                "no format 3");
    CHECK_FAILS(rt_profile_write(runtime, RT_PROFILE_TABLE, full, error), RT_ERROR_IO,
                "No space left");
    fclose(full);
    json_t *profile = end(&own);
    assert_true(json_is_null(json_object_get(profile, "device")));
    json_decref(profile);
}

int main(int count, char **arguments) {
    (void)count;
    arguments[0] = "runtime.threads=2";
    given_settings = (const char *const *)arguments;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ops_of_fixed_cost_match_their_closed_forms),
        cmocka_unit_test(attention_counts_the_pairs_that_its_offsets_give),
        cmocka_unit_test(cached_attention_counts_positions_and_neither_padding_nor_capacity),
        cmocka_unit_test(offsets_in_a_state_count_as_they_were_before_the_run_wrote_it),
        cmocka_unit_test(only_host_time_that_the_device_covers_is_hidden),
        cmocka_unit_test(a_long_job_has_bounded_rows_and_a_trace_that_says_it_is_cut),
        cmocka_unit_test(every_run_of_two_threads_is_counted),
        cmocka_unit_test(calls_out_of_order_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
