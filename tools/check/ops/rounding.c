#include "check/ops/rounding.h"

#include <inttypes.h>
#include <math.h>

enum { INPUT_RUN = 128, ENOUGH_FOR_A_MEAN = 1024 };

/* The identity is this many times too large, so that a step of 4 bits is a whole number. */
static const float diagonal = 15;

typedef struct operands {
    const float *x;
    rt_shape shape;
    const rt_stored *weight;
} operands;

static rt_value build(trial *test, const void *context) {
    const operands *at = context;
    return rt_linear(test->graph, given_floats(test, at->x, at->shape), at->weight,
                     (rt_epilogue){0});
}

/* [rows, outputs] */
static const float *multiply(const float *x, int64_t rows, const float *weight, int64_t outputs,
                             int64_t inputs, rt_precision precision) {
    rt_store *store = kept_store();
    const operands at = {
        x, RT_SHAPE(rows, inputs),
        rt_store_constant(store, weight, RT_SHAPE(outputs, inputs), RT_WEIGHT_LINEAR, precision)};
    MUST(rt_store_commit(store, &checking->error));
    return trial_run(build, &at, rows * outputs);
}

static const float *identity(int64_t size) {
    float *matrix = kept(size * size, sizeof *matrix);
    for (int64_t i = 0; i < size; i++) {
        matrix[i * size + i] = diagonal;
    }
    return matrix;
}

/* Each number must be within `share` of the largest in its run. Rounding to the nearest step leaves
 * them, as a root mean square, within half of that. */
static void check_moves(const char *what, const float *given, const double *found, int64_t rows,
                        int64_t inputs, int64_t run, double share) {
    double squares = 0;
    double peak = 0;
    for (int64_t i = 0; i < rows * inputs; i++) {
        if (i % inputs % run == 0) {
            peak = 0;
            for (int64_t j = 0; j < run && i % inputs + j < inputs; j++) {
                peak = fabsf(given[i + j]) > peak ? fabsf(given[i + j]) : peak;
            }
        }
        const double move = fabs(found[i] - given[i]);
        if (!(move <= share * peak + 1e-6)) {
            check_fail("%s %" PRId64 " of row %" PRId64 " is %.9g and is rounded to %.9g", what,
                       i % inputs, i / inputs, given[i], found[i]);
        }
        squares += peak > 0 ? pow(move / peak, 2) : 0;
    }
    const double usual = sqrt(squares / (double)(rows * inputs));
    if (rows * inputs >= ENOUGH_FOR_A_MEAN && usual > share / 2) {
        check_fail("rounding moves the usual %s by %.2g of the largest, and the bound is %.2g",
                   what, usual, share / 2);
    }
}

static double *as_floats(const float *values, int64_t count, rt_precision precision) {
    double *rounded = kept(count, sizeof *rounded);
    for (int64_t i = 0; i < count; i++) {
        rounded[i] = precision == RT_PRECISION_BF16 ? as_bf16(values[i]) : values[i];
    }
    return rounded;
}

double *rounded_inputs(const float *x, int64_t rows, int64_t inputs, rt_precision precision) {
    double *rounded = as_floats(x, rows * inputs, precision);
    if (rt_precision_is_quantised(precision) && rows > 0) {
        const float *found = multiply(x, rows, identity(inputs), inputs, inputs, precision);
        for (int64_t i = 0; i < rows * inputs; i++) {
            rounded[i] = (double)found[i] / diagonal;
        }
        check_moves("input", x, rounded, rows, inputs, INPUT_RUN, 1.0 / 60);
    }
    return rounded;
}

double *rounded_weights(const float *weight, int64_t rows, int64_t inputs, rt_precision precision) {
    double *rounded = as_floats(weight, rows * inputs, precision);
    if (rt_precision_is_quantised(precision)) {
        const float *found = multiply(identity(inputs), inputs, weight, rows, inputs, precision);
        for (int64_t i = 0; i < rows * inputs; i++) {
            rounded[i] = (double)found[i % inputs * rows + i / inputs] / diagonal;
        }
        check_moves("weight", weight, rounded, rows, inputs, inputs,
                    precision == RT_PRECISION_INT8 ? 1.0 / 60 : 1.0 / 6);
    }
    return rounded;
}
