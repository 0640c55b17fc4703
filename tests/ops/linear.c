/* The linear op against f64, over every tile height, ragged edge and epilogue. */
#include "support/rig.h"

#include <math.h>

typedef struct layer {
    int64_t rows, inputs, outputs; /* the weight has twice the outputs if gated */
    rt_precision precision;
    rt_epilogue then;
    const float *x, *weight, *bias, *residual;
    const rt_stored *stored;
} layer;

enum { MARGIN = 3 }; /* x and the residual are slices of wider tensors */

static rt_value build(trial *test, const void *context) {
    const layer *at = context;
    rt_value x = given_floats(test, at->x, RT_SHAPE(at->rows, at->inputs + MARGIN));
    rt_epilogue then = at->then;
    if (at->residual != NULL) {
        then.residual = given_floats(test, at->residual, RT_SHAPE(at->rows, at->outputs + MARGIN));
        then.residual = rt_slice(test->graph, then.residual, 1, 1, at->outputs);
    }
    return rt_linear(test->graph, rt_slice(test->graph, x, 1, 2, at->inputs), at->stored, then);
}

static layer make_layer(int64_t rows, int64_t inputs, int64_t outputs, rt_precision precision,
                        rt_epilogue then, bool has_extras) {
    layer made = {
        .rows = rows, .inputs = inputs, .outputs = outputs, .precision = precision, .then = then};
    const int64_t height = then.gated ? 2 * outputs : outputs;
    made.x = random_floats(rows * (inputs + MARGIN));
    made.weight = random_floats(height * inputs);
    rt_store *store = kept_store(&shared);
    made.stored = rt_store_constant(store, made.weight, RT_SHAPE(height, inputs),
                                    then.gated ? RT_WEIGHT_GATED : RT_WEIGHT_LINEAR, precision);
    if (has_extras) {
        made.bias = random_floats(height);
        made.residual = random_floats(rows * (outputs + MARGIN));
        made.then.bias =
            rt_store_constant(store, made.bias, RT_SHAPE(height), RT_WEIGHT_ANY, RT_PRECISION_F32);
    }
    CHECK(rt_store_commit(store, &last_error));
    return made;
}

static double product(const layer *at, int64_t row, int64_t output) {
    double sum = at->bias != NULL ? at->bias[output] : 0;
    for (int64_t i = 0; i < at->inputs; i++) {
        const double x = at->x[row * (at->inputs + MARGIN) + 2 + i];
        const double weight = at->weight[output * at->inputs + i];
        sum += at->precision == RT_PRECISION_BF16 ? as_bf16(x) * as_bf16(weight) : x * weight;
    }
    return sum;
}

static void check_layer(layer at) {
    double *expected = kept(at.rows * at.outputs, sizeof *expected);
    for (int64_t row = 0; row < at.rows; row++) {
        for (int64_t i = 0; i < at.outputs; i++) {
            double y = activated(product(&at, row, i), at.then.activation);
            y *= at.then.gated ? product(&at, row, at.outputs + i) : 1;
            y *= at.then.scale != 0 ? at.then.scale : 1;
            expected[row * at.outputs + i] =
                y + (at.residual != NULL ? at.residual[row * (at.outputs + MARGIN) + 1 + i] : 0);
        }
    }
    CHECK_CLOSE(trial_run(&shared, build, &at, at.rows * at.outputs), expected,
                at.rows * at.outputs, 5e-5);
    rig_forget();
}

static const rt_precision precisions[] = {RT_PRECISION_F32, RT_PRECISION_BF16};

static void every_tile_height_and_edge_matches_f64(void **state) {
    (void)state;
    static const int64_t rows[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 11, 13, 53, 271};
    static const int64_t sizes[][2] = {{1, 1}, {1, 70}, {7, 9}, {16, 64}, {33, 129}, {96, 17}};
    for (size_t p = 0; p < COUNT(precisions); p++) {
        for (size_t r = 0; r < COUNT(rows); r++) {
            for (size_t s = 0; s < COUNT(sizes); s++) {
                check_layer(make_layer(rows[r], sizes[s][0], sizes[s][1], precisions[p],
                                       (rt_epilogue){0}, false));
            }
        }
    }
}

static void every_epilogue_matches_f64(void **state) {
    (void)state;
    for (int32_t choice = 0; choice < 4 * 2 * 2 * 2 * 2; choice++) {
        const rt_epilogue then = {.activation = (rt_activation)(choice % 4),
                                  .gated = choice / 4 % 2 == 1,
                                  .scale = choice / 8 % 2 == 1 ? 0.75F : 0};
        check_layer(make_layer(1 + random_below(14), 1 + random_below(50), 1 + random_below(150),
                               precisions[choice / 16 % 2], then, choice / 32 == 1));
    }
}

static void a_row_has_the_same_bits_in_any_batch(void **state) {
    (void)state;
    if (!rig_is_cpu() || strstr(shared.notes, "'linear' as primitives") != NULL) {
        skip(); /* neither a GPU nor OpenBLAS makes such a promise */
    }
    for (size_t p = 0; p < COUNT(precisions); p++) {
        const rt_epilogue then = {.activation = RT_ACTIVATION_SILU, .gated = true};
        const layer whole = make_layer(29, 75, 70, precisions[p], then, true);
        const float *all = trial_run(&shared, build, &whole, whole.rows * whole.outputs);
        for (int64_t rows = 1; rows <= 13; rows++) {
            layer part = whole;
            part.rows = rows;
            part.x += rows * (whole.inputs + MARGIN);
            part.residual += rows * (whole.outputs + MARGIN);
            const float *some = trial_run(&shared, build, &part, rows * whole.outputs);
            assert_memory_equal(some, all + rows * whole.outputs,
                                (size_t)(rows * whole.outputs) * sizeof *all);
        }
    }
}

static void a_nan_reaches_its_own_row_only(void **state) {
    (void)state;
    for (int32_t choice = 0; choice < 8; choice++) {
        const rt_epilogue then = {.activation = (rt_activation)(choice % 4)};
        const layer at = make_layer(3, 21, 20, precisions[choice / 4], then, false);
        /* All ones, which careless rounding to bf16 turns into zero */
        memset((float *)at.x + (at.inputs + MARGIN) + 2 + 20, 0xFF, sizeof(float));
        const float *y = trial_run(&shared, build, &at, at.rows * at.outputs);
        for (int64_t i = 0; i < at.rows * at.outputs; i++) {
            assert_int_equal(isnan(y[i]) != 0, i / at.outputs == 1);
        }
    }
}

int main(int count, char **arguments) {
    (void)count;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_tile_height_and_edge_matches_f64),
        cmocka_unit_test(every_epilogue_matches_f64),
        cmocka_unit_test(a_row_has_the_same_bits_in_any_batch),
        cmocka_unit_test(a_nan_reaches_its_own_row_only),
    };
    return rig_main(arguments, tests, COUNT(tests));
}
