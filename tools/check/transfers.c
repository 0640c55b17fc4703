/* Getting data to the device and back, with and without waiting. */
#include "check/cases.h"
#include "check/guard.h"

static void build_echo(rt_graph *graph, const rt_shape *sizes, const void *context) {
    (void)context;
    rt_graph_output(graph, rt_graph_input(graph, RT_I32, *sizes));
}

static void build_double(rt_graph *graph, const rt_shape *sizes, const void *context) {
    (void)context;
    const rt_value x = rt_graph_input(graph, RT_I32, *sizes);
    rt_graph_output(graph, rt_add(graph, x, x));
}

static void a_tensor_larger_than_a_staging_buffer_comes_back_whole(void) {
    const int64_t room = (int64_t)(checking->device->info.largest_buffer / 4) - RT_ALIGNMENT;
    const int64_t count = room > 0 && room < 3300001 ? room : 3300001;
    const rt_source input = {random_floats(count), (size_t)count * 4};
    const rt_target output = {kept(count, 4), input.bytes};
    MUST(rt_program_run(kept_program(build_echo, NULL), RT_SHAPE(count), &input, 1, &output, 1,
                        &checking->error));
    check_integers(output.data, input.data, count);
}

static void posted_runs_keep_their_own_inputs_and_places(void) {
    enum { RUNS = 6 };
    rt_program *program = kept_program(build_double, NULL);
    rt_inbox *inboxes[2];
    int32_t numbers[2];
    const rt_source input = {numbers, sizeof numbers};
    for (int32_t i = 0; i < 2; i++) {
        inboxes[i] = kept_inbox(RUNS * sizeof numbers);
        for (int32_t run = 0; run < RUNS; run++) {
            numbers[0] = i;
            numbers[1] = run;
            MUST(rt_program_post(program, RT_SHAPE(2), &input, 1, inboxes[i],
                                 (size_t)run * sizeof numbers, &checking->error));
        }
    }
    for (int32_t i = 0; i < 2; i++) {
        const void *data;
        MUST(rt_inbox_wait(inboxes[i], &data, &checking->error));
        for (int32_t run = 0; run < RUNS; run++) {
            check_integers(((const int32_t(*)[2])data)[run], (int32_t[]){2 * i, 2 * run}, 2);
        }
    }
    /* An inbox may go while an output is on its way. */
    MUST(rt_program_post(program, RT_SHAPE(2), &input, 1, inboxes[0], 0, &checking->error));
}

/* The guard waits after every run, so the queue is checked without it. */
void check_transfers(void) {
    guard_enable(checking->device, false);
    a_tensor_larger_than_a_staging_buffer_comes_back_whole();
    posted_runs_keep_their_own_inputs_and_places();
    checking->cases += 2;
}
