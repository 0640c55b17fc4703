/* The primitives that work element by element, against their words in rt/op.h. */
#include "check/ops/operand.h"
#include "rt/philox.h"

#include <float.h>
#include <math.h>

#define SHAPES                                                                                     \
    { RT_SHAPE(2, 0, 3), RT_SHAPE(2, 1, 3, 2, 3, 5), LARGE_SHAPE }

/* Ties, a NaN and an overflow, in each lane of a vector and past a row's last whole one */
static void check_rounding(rt_shape shape) {
    static const float given[] = {257, 259, 257.5F, -3, NAN, 3.4e38F, 1};
    static const double rounded[] = {256, 260, 258, -3, NAN, INFINITY, 1};
    const int64_t count = rt_shape_count(&shape);
    float *x = kept(count, sizeof *x);
    double *expected = kept(count, sizeof *expected);
    for (size_t i = 0; i < (size_t)count; i++) {
        x[i] = given[i % COUNT_OF(given)];
        expected[i] = rounded[i % COUNT_OF(given)];
    }
    expect_elements((call){RT_OP_COPY, {.copy = {RT_BF16}}, {{x, RT_F32, shape, false}}}, RT_F32,
                    expected, count);
}

void check_copy(void) {
    expect((call){RT_OP_COPY, {.copy = {RT_I32}}, {FLOATS(1.9F, -1.9F, NAN, 1e20F, -INFINITY)}},
           (operand)INTEGERS(1, -1, 0, INT32_MAX, INT32_MIN));
    expect((call){RT_OP_COPY,
                  {.copy = {RT_F32}},
                  {as_matrix((operand)INTEGERS(1, 2, 3, 4, 5, -6), 2, true)}},
           (operand)FLOATS(1, 3, 5, 2, 4, -6));
    const bool has_bf16 = has_precision(RT_PRECISION_BF16);
    if (has_bf16) {
        check_rounding(RT_SHAPE(7));
        check_rounding(RT_SHAPE(7, 37));
    }
    const rt_shape shapes[] = SHAPES;
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        const operand in = random_wholes(has_bf16 ? RT_BF16 : RT_F32, shapes[i], true, -99, 99);
        expect((call){RT_OP_COPY, {.copy = {in.dtype}}, {in}}, in);
    }
}

void check_iota(void) {
    expect((call){.op = RT_OP_IOTA, .attributes = {.iota = {RT_I32, RT_SHAPE(2, 3), 0, 5, -2}}},
           (operand)INTEGERS(5, 5, 5, 3, 3, 3));
    expect((call){.op = RT_OP_IOTA, .attributes = {.iota = {RT_I32, RT_SHAPE(2), 0, 1e9 + 1, 1}}},
           (operand)INTEGERS(1000000001, 1000000002));
    const rt_shape shapes[] = SHAPES;
    for (size_t s = 0; s < COUNT_OF(shapes); s++) {
        const int32_t last = shapes[s].rank - 1;
        const int64_t count = rt_shape_count(&shapes[s]);
        double *expected = kept(count, sizeof *expected);
        for (int64_t i = 0, index = -1; i < count; i++) {
            index += i % shapes[s].extent[last] == 0;
            index = index == shapes[s].extent[last - 1] ? 0 : index;
            expected[i] = 1 + 0.5 * (double)index;
        }
        const call at = {.op = RT_OP_IOTA,
                         .attributes.iota = {RT_F32, shapes[s], last - 1, 1, 0.5}};
        expect_elements(at, RT_F32, expected, count);
    }
}

/* Within 2e-7 in [−1, 1), and 5e-7 further out and at the ends of the range. */
static void check_function(rt_unary_function function, operand in, double tolerance) {
    const int64_t count = rt_shape_count(&in.shape);
    double *expected = elements_of(&in);
    for (int64_t i = 0; i < count; i++) {
        const double x = expected[i];
        const double y = (double[]){-x,     fabs(x), exp(x),  log(x), sqrt(x),
                                    sin(x), cos(x),  tanh(x), erf(x), floor(x)}[function];
        expected[i] = y > FLT_MAX ? INFINITY : y;
    }
    check_close(run_call((call){RT_OP_UNARY, {.unary = function}, {in}}, count), expected, count,
                tolerance);
}

void check_unary(void) {
    for (rt_unary_function function = RT_UNARY_NEGATE; function <= RT_UNARY_FLOOR; function++) {
        check_function(function, random_operand(RT_SHAPE(3, 300), function % 2 == 0), 2e-7);
        const operand wide = random_operand(RT_SHAPE(400), false);
        for (int32_t i = 0; i < 400; i++) {
            ((float *)wide.data)[i] *= i < 200 ? 5 : 80;
        }
        check_function(function, wide, 5e-7);
        check_function(function, (operand)FLOATS(0, 1e-30F, 1000, -1000, INFINITY, -INFINITY, NAN),
                       5e-7);
    }
    check_function(RT_UNARY_ABS, random_operand(RT_SHAPE(0), false), 0);
}

void check_binary(void) {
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
    for (size_t i = 0; i < 2 * COUNT_OF(expected); i++) {
        expect((call){RT_OP_BINARY,
                      {.binary = (rt_binary_function)(i / 2)},
                      {operands[i % 2][0], operands[i % 2][1]}},
               expected[i / 2][i % 2]);
    }
    const rt_shape shapes[] = SHAPES;
    for (size_t s = 0; s < COUNT_OF(shapes); s++) {
        const int64_t count = rt_shape_count(&shapes[s]);
        const int64_t width = shapes[s].extent[shapes[s].rank - 1];
        const operand a = random_wholes(RT_F32, shapes[s], true, -99, 99);
        const operand b = random_wholes(RT_F32, RT_SHAPE(width), false, -99, 99);
        double *differences = elements_of(&a);
        for (int64_t i = 0; i < count; i++) {
            differences[i] -= ((const float *)b.data)[i % width];
        }
        expect_elements((call){RT_OP_BINARY, {.binary = RT_BINARY_SUBTRACT}, {a, b}}, RT_F32,
                        differences, count);
    }
}

void check_select(void) {
    expect(
        (call){.op = RT_OP_SELECT,
               .in = {as_matrix((operand)INTEGERS(0, -3), 2, false), FLOATS(1, 2, 3), FLOATS(9)}},
        (operand)FLOATS(9, 9, 9, 1, 2, 3));
    const rt_shape shapes[] = SHAPES;
    for (size_t s = 0; s < COUNT_OF(shapes); s++) {
        const int64_t count = rt_shape_count(&shapes[s]);
        const operand condition = random_wholes(RT_I32, shapes[s], false, -1, 2);
        const operand a = random_wholes(RT_I32, shapes[s], true, -1000000000, 1000000000);
        double *expected = elements_of(&a);
        for (int64_t i = 0; i < count; i++) {
            expected[i] = ((const int32_t *)condition.data)[i] != 0 ? expected[i] : -1;
        }
        expect_elements((call){.op = RT_OP_SELECT, .in = {condition, a, INTEGERS(-1)}}, RT_I32,
                        expected, count);
    }
}

/* First the first words of the Philox4x32-10 known answers that come with Random123. */
void check_random(void) {
    static const uint32_t cases[][7] = {
        {0, 0, 0, 0, 0, 0, 0x6627e8d5},
        {~0U, ~0U, ~0U, ~0U, ~0U, ~0U, 0x408f276d},
        {0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344, 0xa4093822, 0x299f31d0, 0xd16cfe09},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        call at = {.op = RT_OP_RANDOM, .in = {{cases[i] + 4, RT_I32, RT_SHAPE(2), false}}};
        for (size_t word = 0; word < 4; word++) {
            at.in[1 + word] = (operand){cases[i] + word, RT_I32, RT_SHAPE(1), false};
        }
        expect(at, (operand)FLOATS((float)ldexp((cases[i][6] >> 9) + 0.5, -23)));
    }
    for (int64_t rows = 0; rows <= 7; rows += 7) {
        const operand words = random_wholes(RT_I32, RT_SHAPE(rows, 43), true, -999, 999);
        double *expected = elements_of(&words);
        for (int64_t i = 0; i < rows * 43; i++) {
            const uint32_t word = (uint32_t)(int32_t)expected[i];
            expected[i] =
                rt_philox_uniform(UINT64_C(0x200000001), (rt_philox_words){{3, word, 4, word}});
        }
        expect_elements((call){.op = RT_OP_RANDOM,
                               .in = {INTEGERS(1, 2), INTEGERS(3), words, INTEGERS(4), words}},
                        RT_F32, expected, rows * 43);
    }
}
