/* Each primitive against its words in rt/op.h, on dense and strided inputs. */
#include "support/rig.h"

#include <math.h>

typedef struct operand {
    const void *data;
    rt_dtype dtype;
    rt_shape shape;
    bool turned; /* `data` has the last two axes swapped */
} operand;

typedef struct call {
    rt_op op;
    rt_attributes attributes;
    operand in[5];
} call;

#define FLOATS(...)                                                                                \
    {                                                                                              \
        (const float[]){__VA_ARGS__}, RT_F32, RT_SHAPE((int64_t)COUNT(((float[]){__VA_ARGS__}))),  \
            false                                                                                  \
    }
#define INTEGERS(...)                                                                              \
    {                                                                                              \
        (const int32_t[]){__VA_ARGS__}, RT_I32,                                                    \
            RT_SHAPE((int64_t)COUNT(((int32_t[]){__VA_ARGS__}))), false                            \
    }

/* The result comes back as f32, which holds every number here exactly, unless it is i32. */
static rt_value build(trial *test, const void *context) {
    const call *at = context;
    rt_value inputs[COUNT(at->in)];
    for (size_t i = 0; i < COUNT(at->in); i++) {
        const operand *in = &at->in[i];
        rt_shape shape = in->shape;
        if (in->turned) {
            shape.extent[shape.rank - 1] = in->shape.extent[shape.rank - 2];
            shape.extent[shape.rank - 2] = in->shape.extent[shape.rank - 1];
        }
        inputs[i] = given(test, in->data, in->dtype, shape);
        inputs[i] = in->turned ? rt_transpose(test->graph, inputs[i], -1, -2) : inputs[i];
    }
    const rt_value result =
        rt_graph_add(test->graph, at->op, inputs, (int32_t)COUNT(inputs), &at->attributes);
    return rt_graph_dtype(test->graph, result) == RT_BF16 ? rt_copy(test->graph, result, RT_F32)
                                                          : result;
}

static void expect(call at, operand expected) {
    const int64_t count = rt_shape_count(&expected.shape);
    const void *found = trial_run(&shared, build, &at, count);
    if (expected.dtype == RT_I32) {
        assert_memory_equal(found, expected.data, (size_t)count * sizeof(int32_t));
        return;
    }
    double *wide = kept(count, sizeof *wide);
    for (int64_t i = 0; i < count; i++) {
        wide[i] = ((const float *)expected.data)[i];
    }
    CHECK_CLOSE(found, wide, count, 0);
}

static operand as_matrix(operand flat, int64_t rows, bool turned) {
    return (operand){flat.data, flat.dtype, RT_SHAPE(rows, flat.shape.extent[0] / rows), turned};
}

/* Element [.., row, column] of an f32 operand; `matrix` numbers the leading axes. */
static double element(const operand *in, int64_t matrix, int64_t row, int64_t column) {
    const int64_t rows = in->shape.extent[in->shape.rank - 2];
    const int64_t columns = in->shape.extent[in->shape.rank - 1];
    return ((const float *)in->data)[matrix * rows * columns +
                                     (in->turned ? column * rows + row : row * columns + column)];
}

static operand random_operand(rt_shape shape, bool turned) {
    return (operand){random_floats(rt_shape_count(&shape)), RT_F32, shape, turned};
}

static void copy_casts_and_rounds(void **state) {
    (void)state;
    expect((call){RT_OP_COPY, {.copy = {RT_I32}}, {FLOATS(1.9F, -1.9F, NAN, 1e20F, -INFINITY)}},
           (operand)INTEGERS(1, -1, 0, INT32_MAX, INT32_MIN));
    expect((call){RT_OP_COPY,
                  {.copy = {RT_F32}},
                  {as_matrix((operand)INTEGERS(1, 2, 3, 4, 5, -6), 2, true)}},
           (operand)FLOATS(1, 3, 5, 2, 4, -6));
    expect((call){RT_OP_COPY, {.copy = {RT_BF16}}, {FLOATS(257, 259, 257.5F, -3, NAN, 3.4e38F)}},
           (operand)FLOATS(256, 260, 258, -3, NAN, INFINITY));
}

static void iota_counts_along_one_axis(void **state) {
    (void)state;
    expect((call){.op = RT_OP_IOTA, .attributes = {.iota = {RT_I32, RT_SHAPE(2, 3), 0, 5, -2}}},
           (operand)INTEGERS(5, 5, 5, 3, 3, 3));
    const call along = {.op = RT_OP_IOTA,
                        .attributes = {.iota = {RT_F32, RT_SHAPE(2, 300), 1, 1, 0.5}}};
    const float *found = trial_run(&shared, build, &along, 600);
    for (int32_t i = 0; i < 600; i++) {
        assert_true(found[i] == 1 + 0.5F * (float)(i % 300));
    }
}

static void unary_functions_match_f64(void **state) {
    (void)state;
    for (int32_t function = RT_UNARY_NEGATE; function <= RT_UNARY_FLOOR; function++) {
        const operand in = random_operand(RT_SHAPE(3, 300), function % 2 == 0);
        const call at = {RT_OP_UNARY, {.unary = (rt_unary_function)function}, {in}};
        double expected[900];
        for (int64_t i = 0; i < 900; i++) {
            const double x = element(&in, 0, i / 300, i % 300);
            expected[i] = (double[]){-x,     fabs(x), exp(x),  log(x), sqrt(x),
                                     sin(x), cos(x),  tanh(x), erf(x), floor(x)}[function];
        }
        CHECK_CLOSE(trial_run(&shared, build, &at, 900), expected, 900, 2e-7);
    }
}

static void binary_functions_keep_their_edge_cases(void **state) {
    (void)state;
    const operand operands[][2] = {{FLOATS(6, -1, 2, NAN, 1), FLOATS(4, 2, 2, 1, NAN)},
                                   {INTEGERS(7, -7, 2, 5, INT32_MIN), INTEGERS(2, 2, 2, 0, -1)}};
    const operand expected[][2] = {
        [RT_BINARY_ADD] = {FLOATS(10, 1, 4, NAN, NAN), INTEGERS(9, -5, 4, 5, INT32_MAX)},
        [RT_BINARY_SUBTRACT] = {FLOATS(2, -3, 0, NAN, NAN), INTEGERS(5, -9, 0, 5, INT32_MIN + 1)},
        [RT_BINARY_MULTIPLY] = {FLOATS(24, -2, 4, NAN, NAN), INTEGERS(14, -14, 4, 0, INT32_MIN)},
        [RT_BINARY_DIVIDE] = {FLOATS(1.5F, -0.5F, 1, NAN, NAN), INTEGERS(3, -3, 1, 0, INT32_MIN)},
        [RT_BINARY_MIN] = {FLOATS(4, -1, 2, NAN, NAN), INTEGERS(2, -7, 2, 0, INT32_MIN)},
        [RT_BINARY_MAX] = {FLOATS(6, 2, 2, NAN, NAN), INTEGERS(7, 2, 2, 5, -1)},
        [RT_BINARY_LESS] = {INTEGERS(0, 1, 0, 0, 0), INTEGERS(0, 1, 0, 0, 1)},
        [RT_BINARY_LESS_EQUAL] = {INTEGERS(0, 1, 1, 0, 0), INTEGERS(0, 1, 1, 0, 1)},
        [RT_BINARY_EQUAL] = {INTEGERS(0, 0, 1, 0, 0), INTEGERS(0, 0, 1, 0, 0)},
    };
    for (size_t i = 0; i < 2 * COUNT(expected); i++) {
        expect((call){RT_OP_BINARY,
                      {.binary = (rt_binary_function)(i / 2)},
                      {operands[i % 2][0], operands[i % 2][1]}},
               expected[i / 2][i % 2]);
    }
}

static void select_broadcasts_its_operands(void **state) {
    (void)state;
    expect(
        (call){.op = RT_OP_SELECT,
               .in = {as_matrix((operand)INTEGERS(0, -3), 2, false), FLOATS(1, 2, 3), FLOATS(9)}},
        (operand)FLOATS(9, 9, 9, 1, 2, 3));
}

static void scans_go_along_the_last_axis(void **state) {
    (void)state;
    const operand reals = as_matrix((operand)FLOATS(1, 5, -2, NAN, 4, 0), 2, true);
    const operand integers = as_matrix((operand)INTEGERS(1, 5, -2, -7, -4, -9), 2, false);
    const operand nothing = {"", RT_F32, RT_SHAPE(2, 0), false};
    expect((call){RT_OP_REDUCE, {.binary = RT_BINARY_ADD}, {reals}}, (operand)FLOATS(3, NAN));
    expect((call){RT_OP_REDUCE, {.binary = RT_BINARY_MIN}, {reals}}, (operand)FLOATS(-2, NAN));
    expect((call){RT_OP_REDUCE, {.binary = RT_BINARY_MAX}, {reals}}, (operand)FLOATS(4, NAN));
    expect((call){RT_OP_REDUCE, {.binary = RT_BINARY_ADD}, {integers}}, (operand)INTEGERS(4, -20));
    expect((call){RT_OP_REDUCE, {.binary = RT_BINARY_MIN}, {integers}}, (operand)INTEGERS(-2, -9));
    expect((call){RT_OP_REDUCE, {.binary = RT_BINARY_MAX}, {integers}}, (operand)INTEGERS(5, -4));
    expect((call){RT_OP_REDUCE, {.binary = RT_BINARY_ADD}, {nothing}}, (operand)FLOATS(0, 0));
    expect((call){.op = RT_OP_PREFIX_SUM, .in = {reals}}, (operand)FLOATS(1, -1, 3, 5, NAN, NAN));
    expect((call){.op = RT_OP_PREFIX_SUM, .in = {integers}},
           (operand)INTEGERS(1, 6, 4, -7, -11, -20));
    expect((call){.op = RT_OP_ARGSORT,
                  .in = {FLOATS(-0.0F, NAN, 3, -INFINITY, 0, 3, -1, INFINITY, -2)}},
           (operand)INTEGERS(7, 2, 5, 0, 4, 6, 8, 3, 1));
}

static void matmul_matches_f64_in_every_orientation(void **state) {
    (void)state;
    static const int64_t sizes[][3] = {{1, 1, 1}, {1, 9, 5}, {4, 1, 3},
                                       {5, 7, 1}, {3, 0, 2}, {200, 6, 390}};
    for (size_t choice = 0; choice < 4 * COUNT(sizes); choice++) {
        const int64_t rows = sizes[choice / 4][0];
        const int64_t inner = sizes[choice / 4][1];
        const int64_t columns = sizes[choice / 4][2];
        const operand a = random_operand(RT_SHAPE(2, rows, inner), (choice & 1U) != 0);
        const operand b = random_operand(RT_SHAPE(2, inner, columns), (choice & 2U) != 0);
        const call at = {.op = RT_OP_MATMUL, .in = {a, b}};
        const int64_t count = 2 * rows * columns;
        double *expected = kept(count, sizeof *expected);
        for (int64_t i = 0; i < count; i++) {
            for (int64_t k = 0, matrix = i / columns / rows; k < inner; k++) {
                expected[i] += element(&a, matrix, i / columns % rows, k) *
                               element(&b, matrix, k, i % columns);
            }
        }
        CHECK_CLOSE(trial_run(&shared, build, &at, count), expected, count, 1e-6);
    }
}

static rt_value build_repeated_product(trial *test, const void *context) {
    (void)context;
    static const float row[] = {1, 2, 3};
    const rt_value a =
        rt_broadcast(test->graph, given_floats(test, row, RT_SHAPE(3)), RT_SHAPE(2, 3));
    return rt_matmul(test->graph, a, rt_transpose(test->graph, a, 0, 1));
}

static void matmul_takes_strides_that_blas_cannot(void **state) {
    (void)state;
    CHECK_CLOSE(trial_run(&shared, build_repeated_product, NULL, 4), ((double[]){14, 14, 14, 14}),
                4, 0);
}

static void gather_and_scatter_pass_over_stray_indices(void **state) {
    (void)state;
    const operand x = as_matrix((operand)FLOATS(1, 2, 3, 4, 5, 6), 2, false);
    const operand across = as_matrix((operand)INTEGERS(2, 2, -1, 0, 3, 1), 2, false);
    const operand down = as_matrix((operand)INTEGERS(1, 1, 2, 0, 0, -1), 2, true);
    const operand updates = as_matrix((operand)FLOATS(10, 20, 30, 40, 50, 60), 2, false);
    expect((call){RT_OP_GATHER, {.index = {1, false}}, {x, across}},
           (operand)FLOATS(3, 3, 0, 4, 0, 5));
    expect((call){RT_OP_GATHER, {.index = {0, false}}, {x, down}},
           (operand)FLOATS(4, 0, 3, 4, 2, 0));
    expect((call){RT_OP_SCATTER, {.index = {1, false}}, {x, across, updates}},
           (operand)FLOATS(1, 2, 20, 40, 60, 6));
    expect((call){RT_OP_SCATTER, {.index = {1, true}}, {x, across, updates}},
           (operand)FLOATS(1, 2, 33, 44, 65, 6));
    expect((call){RT_OP_SCATTER, {.index = {0, false}}, {x, down, updates}},
           (operand)FLOATS(1, 50, 30, 40, 5, 6));
    expect((call){RT_OP_SCATTER, {.index = {0, true}}, {x, down, updates}},
           (operand)FLOATS(1, 52, 33, 54, 5, 6));
}

/* Long enough for several warps' worth of a line, and for more lines than a block has threads. */
static void long_lines_scan_sort_and_scatter_as_short_ones_do(void **state) {
    (void)state;
    static const int64_t shapes[][2] = {{3, 301}, {270, 5}};
    for (size_t s = 0; s < COUNT(shapes); s++) {
        const int64_t length = shapes[s][1];
        const int64_t count = shapes[s][0] * length;
        const rt_shape shape = RT_SHAPE(shapes[s][0], length);
        float *x = kept(4 * count, sizeof *x);
        float *sums = x + count;
        float *written = sums + count;
        float *totals = written + count;
        int32_t *index = kept(2 * count, sizeof *index);
        int32_t *order = index + count;
        for (int64_t i = 0; i < count; i++) {
            written[i] = x[i] = (float)random_below(50) - 20;
            totals[i / length] = sums[i] = x[i] + (i % length > 0 ? sums[i - 1] : 0);
            index[i] = (int32_t)random_below((uint32_t)length);
        }
        for (int64_t i = 0; i < count; i++) {
            const int64_t first = i - i % length;
            written[first + index[i]] = sums[i];
            /* An insertion sort keeps ties in order. */
            int64_t place = i;
            for (; place > first && x[first + order[place - 1]] < x[i]; place--) {
                order[place] = order[place - 1];
            }
            order[place] = (int32_t)(i - first);
        }
        const operand in = {x, RT_F32, shape, false};
        const operand running = {sums, RT_F32, shape, false};
        expect((call){.op = RT_OP_PREFIX_SUM, .in = {in}}, running);
        expect((call){RT_OP_REDUCE, {.binary = RT_BINARY_ADD}, {in}},
               (operand){totals, RT_F32, RT_SHAPE(shapes[s][0]), false});
        expect((call){.op = RT_OP_ARGSORT, .in = {in}}, (operand){order, RT_I32, shape, false});
        expect((call){RT_OP_SCATTER,
                      {.index = {1, false}},
                      {in, {index, RT_I32, shape, false}, running}},
               (operand){written, RT_F32, shape, false});
    }
}

/* The first words of the Philox4x32-10 known answers that come with Random123. */
static void random_gives_the_published_philox_answers(void **state) {
    (void)state;
    static const uint32_t cases[][7] = {
        {0, 0, 0, 0, 0, 0, 0x6627e8d5},
        {~0U, ~0U, ~0U, ~0U, ~0U, ~0U, 0x408f276d},
        {0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344, 0xa4093822, 0x299f31d0, 0xd16cfe09},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        call at = {.op = RT_OP_RANDOM, .in = {{cases[i] + 4, RT_I32, RT_SHAPE(2), false}}};
        for (size_t word = 0; word < 4; word++) {
            at.in[1 + word] = (operand){cases[i] + word, RT_I32, RT_SHAPE(1), false};
        }
        expect(at, (operand)FLOATS((float)ldexp((cases[i][6] >> 9) + 0.5, -23)));
    }
}

int main(int count, char **arguments) {
    (void)count;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copy_casts_and_rounds),
        cmocka_unit_test(iota_counts_along_one_axis),
        cmocka_unit_test(unary_functions_match_f64),
        cmocka_unit_test(binary_functions_keep_their_edge_cases),
        cmocka_unit_test(select_broadcasts_its_operands),
        cmocka_unit_test(scans_go_along_the_last_axis),
        cmocka_unit_test(matmul_matches_f64_in_every_orientation),
        cmocka_unit_test(matmul_takes_strides_that_blas_cannot),
        cmocka_unit_test(gather_and_scatter_pass_over_stray_indices),
        cmocka_unit_test(long_lines_scan_sort_and_scatter_as_short_ones_do),
        cmocka_unit_test(random_gives_the_published_philox_answers),
    };
    return rig_main(arguments, tests, COUNT(tests));
}
