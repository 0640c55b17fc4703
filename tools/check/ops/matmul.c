/* The matmul primitive against f64, in every orientation. */
#include "check/ops/operand.h"

static void check_product(operand a, operand b, double tolerance) {
    const int64_t rows = a.shape.extent[1];
    const int64_t inner = a.shape.extent[2];
    const int64_t columns = b.shape.extent[2];
    const int64_t count = a.shape.extent[0] * rows * columns;
    const double *left = elements_of(&a);
    const double *right = elements_of(&b);
    double *expected = kept(count, sizeof *expected);
    for (int64_t i = 0; i < count; i++) {
        for (int64_t k = 0, matrix = i / columns / rows; k < inner; k++) {
            expected[i] +=
                left[i / columns * inner + k] * right[(matrix * inner + k) * columns + i % columns];
        }
    }
    check_close(run_call((call){.op = RT_OP_MATMUL, .in = {a, b}}, count), expected, count,
                tolerance);
    forget();
}

static rt_value build_repeated_product(trial *test, const void *context) {
    (void)context;
    static const float row[] = {1, 2, 3};
    const rt_value a =
        rt_broadcast(test->graph, given_floats(test, row, RT_SHAPE(3)), RT_SHAPE(2, 3));
    return rt_matmul(test->graph, a, rt_transpose(test->graph, a, 0, 1));
}

void check_matmul(void) {
    static const int64_t sizes[][3] = {{1, 1, 1}, {1, 9, 5}, {4, 1, 3},    {5, 7, 1},
                                       {3, 0, 2}, {0, 3, 2}, {200, 6, 390}};
    for (size_t choice = 0; choice < 4 * COUNT_OF(sizes); choice++) {
        const int64_t *size = sizes[choice / 4];
        const operand a = random_operand(RT_SHAPE(2, size[0], size[1]), (choice & 1U) != 0);
        check_product(a, random_operand(RT_SHAPE(2, size[1], size[2]), (choice & 2U) != 0), 1e-6);
    }
    /* A sum over more than a device may reach at once, which whole numbers keep exact */
    const operand deep = random_wholes(RT_F32, RT_SHAPE(1, 3, 1001), false, -9, 9);
    check_product(deep, random_wholes(RT_F32, RT_SHAPE(1, 1001, 71), false, -9, 9), 0);
    /* Strides of zero */
    check_close(trial_run(build_repeated_product, NULL, 4), (double[]){14, 14, 14, 14}, 4, 0);
}
