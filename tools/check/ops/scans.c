/* The primitives along the last axis. Whole numbers make every order of summing exact. */
#include "check/ops/operand.h"

#include <math.h>

/* No lines, long lines, and more lines than a device may reach at once */
static operand lines_for(int32_t choice, rt_dtype dtype) {
    const rt_shape shapes[] = {RT_SHAPE(0, 4), RT_SHAPE(3, 301), RT_SHAPE(2, 135, 5),
                               RT_SHAPE(2100, 33)};
    const int32_t most = dtype == RT_I32 ? 20000000 : 25;
    return random_wholes(dtype, shapes[choice], choice == 2, -most, most);
}

static void check_sums(bool is_running) {
    for (int32_t choice = 0; choice < 7; choice++) {
        const operand in = lines_for(choice % 4, choice < 4 ? RT_F32 : RT_I32);
        const int64_t count = rt_shape_count(&in.shape);
        const int64_t length = in.shape.extent[in.shape.rank - 1];
        double *sums = elements_of(&in);
        double *totals = kept(count, sizeof *totals);
        for (int64_t i = 0; i < count; i++) {
            totals[i / length] = sums[i] += i % length > 0 ? sums[i - 1] : 0;
        }
        const call at = {
            is_running ? RT_OP_PREFIX_SUM : RT_OP_REDUCE, {.binary = RT_BINARY_ADD}, {in}};
        expect_elements(at, in.dtype, is_running ? sums : totals,
                        is_running ? count : count / length);
    }
}

/* Each function and type on long lines, with integers that f32 cannot hold. */
static void check_folds(void) {
    enum { LINES = 3, LENGTH = 1003 };
    static const rt_binary_function functions[] = {RT_BINARY_ADD, RT_BINARY_MIN, RT_BINARY_MAX};
    for (size_t choice = 0; choice < 2 * COUNT_OF(functions); choice++) {
        const rt_binary_function function = functions[choice / 2];
        const rt_dtype dtype = choice % 2 == 0 ? RT_F32 : RT_I32;
        const int32_t most = dtype == RT_F32 ? 9999 : 20000000;
        const operand in = random_wholes(dtype, RT_SHAPE(LINES, LENGTH), false, -most, most);
        double *running = elements_of(&in);
        double results[LINES];
        for (int32_t i = 0; i < LINES * LENGTH; i++) {
            if (i % LENGTH > 0) {
                const double pair[] = {running[i - 1], running[i]};
                running[i] = (double[]){pair[0] + pair[1], fmin(pair[0], pair[1]),
                                        fmax(pair[0], pair[1])}[choice / 2];
            }
            results[i / LENGTH] = running[i];
        }
        expect_elements((call){RT_OP_REDUCE, {.binary = function}, {in}}, dtype, results, LINES);
    }
}

void check_reduce(void) {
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
    check_sums(false);
    check_folds();
}

void check_prefix_sum(void) {
    const operand reals = as_matrix((operand)FLOATS(1, 5, -2, NAN, 4, 0), 2, true);
    const operand integers = as_matrix((operand)INTEGERS(1, 5, -2, -7, -4, -9), 2, false);
    expect((call){.op = RT_OP_PREFIX_SUM, .in = {reals}}, (operand)FLOATS(1, -1, 3, 5, NAN, NAN));
    expect((call){.op = RT_OP_PREFIX_SUM, .in = {integers}},
           (operand)INTEGERS(1, 6, 4, -7, -11, -20));
    check_sums(true);
}

void check_argsort(void) {
    expect((call){.op = RT_OP_ARGSORT,
                  .in = {FLOATS(-0.0F, NAN, 3, -INFINITY, 0, 3, -1, INFINITY, -2)}},
           (operand)INTEGERS(7, 2, 5, 0, 4, 6, 8, 3, 1));
    for (int32_t choice = 0; choice < 4; choice++) {
        const operand in = lines_for(choice, RT_F32);
        const int64_t count = rt_shape_count(&in.shape);
        const int64_t length = in.shape.extent[in.shape.rank - 1];
        const double *x = elements_of(&in);
        int32_t *order = kept(count, sizeof *order);
        /* An insertion sort keeps ties in order. */
        for (int64_t i = 0; i < count; i++) {
            const int64_t first = i - i % length;
            int64_t place = i;
            for (; place > first && x[first + order[place - 1]] < x[i]; place--) {
                order[place] = order[place - 1];
            }
            order[place] = (int32_t)(i - first);
        }
        check_integers(run_call((call){.op = RT_OP_ARGSORT, .in = {in}}, count), order, count);
    }
}
