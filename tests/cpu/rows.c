/* A row's bytes do not depend on the rows that share its call, in any precision. */
#include "support/rig.h"

enum { ROWS = 53, INPUTS = 600, HEADS = 4, GROUPS = 2, SIZE = 64, WIDTH = HEADS * SIZE };
enum { OUTPUTS = (HEADS + 2 * GROUPS) * SIZE };

typedef struct layer {
    const rt_stored *weight, *table, *cache;
} layer;

/* Its inputs are x and the positions, all of one slot. */
static void build(rt_graph *graph, const rt_shape *sizes, const void *context) {
    const layer *at = context;
    const int64_t rows = sizes->extent[0];
    rt_value x = rt_graph_input(graph, RT_F32, RT_SHAPE(rows, INPUTS));
    x = rt_linear(graph, x, at->weight, (rt_epilogue){0});
    x = rt_reshape(graph, x, RT_SHAPE(rows, OUTPUTS / SIZE, SIZE));
    rt_cached_inputs in = {.table = rt_graph_stored(graph, at->table)};
    in.query = rt_slice(graph, x, 1, 0, HEADS);
    in.key = rt_slice(graph, x, 1, HEADS, GROUPS);
    in.value = rt_slice(graph, x, 1, HEADS + GROUPS, GROUPS);
    in.slots = rt_broadcast(graph, rt_integer(graph, 0), *sizes);
    in.positions = rt_graph_input(graph, RT_I32, *sizes);
    rt_graph_output(graph, rt_cached_attention(graph, in, at->cache, 0.125F));
}

static float *run_in_steps_of(rt_program *program, const float *x, int64_t each) {
    float *found = kept((int64_t)ROWS * WIDTH, sizeof *found);
    int32_t positions[ROWS];
    for (int32_t row = 0; row < ROWS; row++) {
        positions[row] = row;
    }
    for (int64_t first = 0; first < ROWS; first += each) {
        const size_t rows = (size_t)(each < ROWS - first ? each : ROWS - first);
        const rt_source inputs[] = {{x + first * INPUTS, rows * INPUTS * sizeof *x},
                                    {positions + first, rows * sizeof *positions}};
        const rt_target output = {found + first * WIDTH, rows * WIDTH * sizeof *found};
        CHECK(rt_program_run(program, RT_SHAPE((int64_t)rows), inputs, 2, &output, 1, &last_error));
    }
    return found;
}

static void several_rows_of_a_slot_give_the_bytes_of_one_at_a_time(void **state) {
    (void)state;
    for (int choice = 0; choice < 2 * (RT_PRECISION_INT4 + 1); choice++) {
        const rt_precision each = (rt_precision)(choice / 2);
        rt_store *store = kept_store();
        rt_store_rotate(store, choice % 2 == 1);
        layer at;
        at.weight = rt_store_constant(store, random_weights(OUTPUTS, INPUTS),
                                      RT_SHAPE(OUTPUTS, INPUTS), RT_WEIGHT_LINEAR, each);
        at.table = rt_store_constant(store, random_table(ROWS, SIZE), RT_SHAPE(ROWS, SIZE),
                                     RT_WEIGHT_ANY, RT_PRECISION_F32);
        at.cache = rt_store_cache(store, RT_SHAPE(1, ROWS, 2, GROUPS, SIZE),
                                  each == RT_PRECISION_INT4 ? RT_PRECISION_INT8 : each);
        CHECK(rt_store_commit(store, &last_error));
        rt_program *program = kept_program(build, &at);
        const float *x = random_floats((int64_t)ROWS * INPUTS);
        const float *alone = run_in_steps_of(program, x, 1);
        for (int64_t rows = 2; rows <= ROWS; rows += rows < 8 ? 1 : 15) {
            /* A draft that is thrown away leaves other keys behind. */
            run_in_steps_of(program, random_floats((int64_t)ROWS * INPUTS), ROWS);
            assert_memory_equal(run_in_steps_of(program, x, rows), alone,
                                sizeof(float[ROWS][WIDTH]));
        }
    }
}

static void build_norm(rt_graph *graph, const rt_shape *sizes, const void *context) {
    const rt_value x = rt_graph_input(graph, RT_F32, *sizes);
    rt_graph_output(graph, rt_graph_add(graph, RT_OP_NORM, &x, 1, context));
}

static float *norm_in_steps_of(rt_program *program, const float *x, int64_t width, int64_t each) {
    float *found = kept(ROWS * width, sizeof *found);
    const size_t bytes = (size_t)(each * width) * sizeof *x;
    for (int64_t at = 0; at < ROWS * width; at += each * width) {
        CHECK(rt_program_run(program, RT_SHAPE(each, width), &(rt_source){x + at, bytes}, 1,
                             &(rt_target){found + at, bytes}, 1, &last_error));
    }
    return found;
}

static void a_norm_of_many_rows_gives_the_bytes_of_one_at_a_time(void **state) {
    (void)state;
    static const int64_t widths[] = {2, 7, 16, 34, 131};
    for (size_t choice = 0; choice < 2 * COUNT(widths); choice++) {
        const int64_t width = widths[choice / 2];
        const rt_attributes attributes = {.norm = {.epsilon = 0.01F, .centred = choice % 2 == 1}};
        rt_program *program = kept_program(build_norm, &attributes);
        const float *x = random_floats(ROWS * width);
        assert_memory_equal(norm_in_steps_of(program, x, width, ROWS),
                            norm_in_steps_of(program, x, width, 1),
                            (size_t)(ROWS * width) * sizeof *x);
    }
}

int main(int count, char **arguments) {
    (void)count;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(several_rows_of_a_slot_give_the_bytes_of_one_at_a_time),
        cmocka_unit_test(a_norm_of_many_rows_gives_the_bytes_of_one_at_a_time),
    };
    return rig_main(arguments, tests, COUNT(tests));
}
