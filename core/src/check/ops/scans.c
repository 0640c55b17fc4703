/* The primitives along the last axis. Whole numbers make every order of summing exact. */
#include "check/ops/operand.h"

#include <math.h>

/* No lines, long lines, and more lines than a device may reach at once */
static operand lines_for(int32_t choice) {
    const rt_shape shapes[] = {RT_SHAPE(0, 4), RT_SHAPE(3, 301), RT_SHAPE(2, 135, 5),
                               RT_SHAPE(2100, 33)};
    return random_wholes(RT_F32, shapes[choice], choice == 2, -20, 30);
}

static void check_sums(bool is_running) {
    for (int32_t choice = 0; choice < 4; choice++) {
        const operand in = lines_for(choice);
        const int64_t count = rt_shape_count(&in.shape);
        const int64_t length = in.shape.extent[in.shape.rank - 1];
        double *sums = elements_of(&in);
        double *totals = kept(count, sizeof *totals);
        for (int64_t i = 0; i < count; i++) {
            totals[i / length] = sums[i] += i % length > 0 ? sums[i - 1] : 0;
        }
        const call at = {
            is_running ? RT_OP_PREFIX_SUM : RT_OP_REDUCE, {.binary = RT_BINARY_ADD}, {in}};
        expect_elements(at, RT_F32, is_running ? sums : totals,
                        is_running ? count : count / length);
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
        const operand in = lines_for(choice);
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
