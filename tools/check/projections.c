/* A residual product, a norm, and a product whose leading heads RoPE turns, against f64. That is
 * how attention's inputs are made, and a backend may fuse all of it into the products. */
#include "check/cases.h"
#include "check/view.h"

#include <math.h>

enum { INNER = 16, POSITIONS = 5 };
static const float epsilon = 0.01F;

typedef struct form {
    int64_t rows, width, turned, size; /* `turned` heads, and one more that is not */
    bool centred;
    bool reads_unturned; /* the last result is the first head without RoPE */
} form;

typedef struct projection {
    form is;
    float *inner, *residual, *table;
    int32_t *positions;
    const float *down, *gain, *shift, *up, *bias;
    struct {
        const rt_stored *down, *gain, *shift, *up, *bias, *identity;
    } stored;
} projection;

static int64_t count_sums(const form *is) { return (is->turned + 1) * is->size; }

static const rt_stored *store_vector(rt_store *store, const float *values, int64_t count) {
    return rt_store_constant(store, values, RT_SHAPE(count), RT_WEIGHT_ANY, RT_PRECISION_F32);
}

/* Under a centred norm the residual is far from 0, and rises along the row. So what is rounded
 * before the mean is taken off is lost. */
static projection make_projection(form is, rt_precision precision) {
    const int64_t sums = count_sums(&is);
    projection result = {is,
                         random_floats(is.rows * INNER),
                         random_floats(is.rows * is.width),
                         random_table(POSITIONS, is.size),
                         kept(is.rows, sizeof(int32_t)),
                         random_weights(is.width, INNER),
                         random_floats(is.width),
                         random_floats(is.width),
                         random_weights(sums, is.width),
                         random_floats(sums),
                         {.down = NULL}};
    for (int64_t i = 0; is.centred && i < is.rows * is.width; i++) {
        result.residual[i] += 200 + 4 * (float)(i % is.width) / (float)is.width;
    }
    for (int64_t row = 0; row < is.rows; row++) {
        result.positions[row] = (int32_t)((row + 1) % (POSITIONS + 2) - 1);
    }
    rt_store *store = kept_store();
    result.stored.identity = identity_of(store, is.size);
    rt_store_rotate(store, true);
    result.stored.down = rt_store_constant(store, result.down, RT_SHAPE(is.width, INNER),
                                           RT_WEIGHT_LINEAR, precision);
    result.stored.up =
        rt_store_constant(store, result.up, RT_SHAPE(sums, is.width), RT_WEIGHT_LINEAR, precision);
    result.stored.gain = store_vector(store, result.gain, is.width);
    result.stored.shift = store_vector(store, result.shift, is.width);
    result.stored.bias = store_vector(store, result.bias, sums);
    MUST(rt_store_commit(store, &checking->error));
    return result;
}

/* Products with the identity read the heads, so that they may be bf16. It yields the turned heads'
 * rows, and then the last head's. */
static rt_value build(trial *test, const void *context) {
    const projection *at = context;
    const form *is = &at->is;
    rt_graph *graph = test->graph;
    const rt_value inner = given_floats(test, at->inner, RT_SHAPE(is->rows, INNER));
    const rt_value residual = given_floats(test, at->residual, RT_SHAPE(is->rows, is->width));
    const rt_value table = given_floats(test, at->table, RT_SHAPE(POSITIONS, is->size));
    const rt_value positions = given_integers(test, at->positions, RT_SHAPE(is->rows));

    rt_value x = rt_linear(graph, inner, at->stored.down, (rt_epilogue){.residual = residual});
    x = is->centred ? rt_layer_norm(graph, x, at->stored.gain, at->stored.shift, epsilon)
                    : rt_rms_norm(graph, x, at->stored.gain, epsilon);
    x = rt_linear(graph, x, at->stored.up, (rt_epilogue){.bias = at->stored.bias});
    const rt_value heads = rt_reshape(graph, x, RT_SHAPE(is->rows, is->turned + 1, is->size));
    const rt_value turned =
        rt_rope(graph, rt_slice(graph, heads, 1, 0, is->turned), positions, table);

    const int64_t count = is->rows * is->turned;
    const rt_value last =
        rt_slice(graph, x, 1, is->reads_unturned ? 0 : is->turned * is->size, is->size);
    const rt_value parts[] = {rt_reshape(graph, turned, RT_SHAPE(count, is->size)), last};
    const rt_value numbers = rt_range(graph, count + is->rows);
    const rt_value later = rt_subtract(graph, numbers, rt_integer(graph, count));
    return rt_add(
        graph,
        rt_get_rows(graph, rt_linear(graph, parts[0], at->stored.identity, (rt_epilogue){0}),
                    numbers),
        rt_get_rows(graph, rt_linear(graph, parts[1], at->stored.identity, (rt_epilogue){0}),
                    later));
}

static float *expect_sums(const projection *at, int64_t row) {
    const form *is = &at->is;
    double *x = kept(is->width, sizeof *x);
    for (int64_t i = 0; i < is->width; i++) {
        x[i] = at->residual[row * is->width + i];
        for (int64_t k = 0; k < INNER; k++) {
            x[i] += (double)at->down[i * INNER + k] * at->inner[row * INNER + k];
        }
    }
    normalise(x, is->width, epsilon, is->centred);
    float *sums = kept(count_sums(is), sizeof *sums);
    for (int64_t output = 0; output < count_sums(is); output++) {
        double sum = at->bias[output];
        for (int64_t i = 0; i < is->width; i++) {
            sum += at->up[output * is->width + i] *
                   (x[i] * at->gain[i] + (is->centred ? at->shift[i] : 0));
        }
        sums[output] = (float)sum;
    }
    return sums;
}

static void check_form(form is, rt_precision precision, double tolerance) {
    const projection at = make_projection(is, precision);
    const int64_t count = is.rows * count_sums(&is);
    double *expected = kept(count, sizeof *expected);
    for (int64_t row = 0; row < is.rows; row++) {
        const float *sums = expect_sums(&at, row);
        const int32_t position = at.positions[row];
        for (int64_t head = 0; head < is.turned && position >= 0 && position < POSITIONS; head++) {
            turn_head(sums + head * is.size, at.table + position * is.size, is.size,
                      expected + (row * is.turned + head) * is.size);
        }
        for (int64_t i = 0; i < is.size; i++) {
            expected[(is.rows * is.turned + row) * is.size + i] =
                sums[(is.reads_unturned ? 0 : is.turned * is.size) + i];
        }
    }
    check_close(trial_run(build, &at, count), expected, count, tolerance);
    forget();
}

void check_projections(void) {
    static const form forms[] = {{9, 528, 5, 64, true, false},  {70, 80, 2, 32, false, false},
                                 {3, 272, 17, 16, true, false}, {9, 64, 1, 128, false, false},
                                 {9, 48, 2, 24, true, false},   {9, 64, 2, 32, true, true}};
    static const double tolerances[] = {0, 3e-2, 6e-2};
    for (rt_precision each = RT_PRECISION_BF16; each <= RT_PRECISION_INT8 && has_precision(each);
         each++) {
        for (size_t i = 0; i < COUNT_OF(forms); i++) {
            check_form(forms[i], each, tolerances[each]);
        }
    }
}
