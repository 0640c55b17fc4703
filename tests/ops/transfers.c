/* Getting data to the device and back, with and without waiting. */
#include "support/rig.h"

static void build_echo(rt_graph *graph, const rt_shape *sizes, const void *context) {
    (void)context;
    rt_graph_output(graph, rt_graph_input(graph, RT_F32, *sizes));
}

static void build_double(rt_graph *graph, const rt_shape *sizes, const void *context) {
    (void)context;
    const rt_value x = rt_graph_input(graph, RT_I32, *sizes);
    rt_graph_output(graph, rt_add(graph, x, x));
}

static void a_tensor_larger_than_any_staging_buffer_comes_back_whole(void **state) {
    (void)state;
    enum { LARGE = 3300001 };
    const rt_source input = {random_floats(LARGE), sizeof(float[LARGE])};
    const rt_target output = {kept(LARGE, sizeof(float)), input.bytes};
    rt_program *program;
    CHECK(rt_program_create(shared.device, build_echo, NULL, &program, &last_error));
    CHECK(rt_program_run(program, RT_SHAPE(LARGE), &input, 1, &output, 1, &last_error));
    assert_memory_equal(output.data, input.data, input.bytes);
    rt_program_destroy(program);
}

static void posted_runs_keep_their_own_inputs_and_places(void **state) {
    (void)state;
    enum { RUNS = 6 };
    rt_program *program;
    rt_inbox *inboxes[2];
    CHECK(rt_program_create(shared.device, build_double, NULL, &program, &last_error));
    int32_t numbers[2];
    const rt_source input = {numbers, sizeof numbers};
    for (int32_t i = 0; i < 2; i++) {
        CHECK(rt_inbox_create(shared.device, RUNS * sizeof numbers, &inboxes[i], &last_error));
        for (int32_t run = 0; run < RUNS; run++) {
            numbers[0] = i;
            numbers[1] = run;
            CHECK(rt_program_post(program, RT_SHAPE(2), &input, 1, inboxes[i],
                                  (size_t)run * sizeof numbers, &last_error));
        }
    }
    for (int32_t i = 0; i < 2; i++) {
        const void *data;
        CHECK(rt_inbox_wait(inboxes[i], &data, &last_error));
        for (int32_t run = 0; run < RUNS; run++) {
            assert_memory_equal((const char *)data + (size_t)run * sizeof numbers,
                                ((int32_t[]){2 * i, 2 * run}), sizeof numbers);
        }
    }
    CHECK_FAILS(rt_program_post(program, RT_SHAPE(2), &input, 1, inboxes[0],
                                RUNS * sizeof numbers - 4, &last_error),
                RT_ERROR_INTERNAL, "does not match");
    /* An inbox may go while an output is on its way. */
    CHECK(rt_program_post(program, RT_SHAPE(2), &input, 1, inboxes[0], 0, &last_error));
    rt_inbox_destroy(inboxes[0]);
    rt_inbox_destroy(inboxes[1]);
    rt_program_destroy(program);
}

int main(int count, char **arguments) {
    (void)count;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tensor_larger_than_any_staging_buffer_comes_back_whole),
        cmocka_unit_test(posted_runs_keep_their_own_inputs_and_places),
    };
    return rig_main(arguments, tests, COUNT(tests));
}
