/* The pair update against f64. */
#include "check/cases.h"

#include <math.h>

enum { TABLE_ROWS = 6 };

typedef struct update {
    int64_t rows, columns, width, hidden;
    rt_dtype dtype;
    const float *in[RT_PAIR_PICKS];
    int32_t *picks; /* of TABLE_ROWS, or past them; or NULL */
} update;

static rt_shape shape_of(const update *at, int32_t input) {
    const rt_shape shapes[] = {
        [RT_PAIR_X] = RT_SHAPE(at->picks != NULL ? TABLE_ROWS : at->rows * at->columns, at->width),
        [RT_PAIR_GAIN] = RT_SHAPE(at->width),
        [RT_PAIR_SHIFT] = RT_SHAPE(at->width),
        [RT_PAIR_UP] = RT_SHAPE(at->hidden, at->width),
        [RT_PAIR_BY_ROW] = RT_SHAPE(at->rows, at->hidden),
        [RT_PAIR_BY_COLUMN] = RT_SHAPE(at->columns, at->hidden),
        [RT_PAIR_DOWN] = RT_SHAPE(at->width, at->hidden),
        [RT_PAIR_BIAS] = RT_SHAPE(at->width)};
    return shapes[input];
}

static rt_value build(trial *test, const void *context) {
    const update *at = context;
    rt_value inputs[RT_PAIR_PICKS + 1];
    inputs[RT_PAIR_PICKS] = given_integers(test, at->picks, RT_SHAPE(at->rows * at->columns));
    for (int32_t i = 0; i < RT_PAIR_PICKS; i++) {
        inputs[i] = given_floats(test, at->in[i], shape_of(at, i));
        inputs[i] = rt_cast(test->graph, inputs[i],
                            i == RT_PAIR_UP || i == RT_PAIR_DOWN ? at->dtype : RT_F32);
    }
    return rt_graph_add(test->graph, RT_OP_PAIR_UPDATE, inputs, COUNT_OF(inputs),
                        &(rt_attributes){.norm = {0.01F, true}});
}

static double rounded(const update *at, double x) { return at->dtype == RT_BF16 ? as_bf16(x) : x; }

static void update_pair(const update *at, int64_t pair, double *normed, double *result) {
    const float *const *in = at->in;
    const int64_t row = at->picks != NULL ? at->picks[pair] : pair;
    const bool is_outside = at->picks != NULL && (row < 0 || row >= TABLE_ROWS);
    for (int64_t i = 0; i < at->width; i++) {
        normed[i] = is_outside ? 0 : in[RT_PAIR_X][row * at->width + i];
        result[i] = normed[i] + in[RT_PAIR_BIAS][i];
    }
    normalise(normed, at->width, 0.01F, true);
    for (int64_t unit = 0; unit < at->hidden; unit++) {
        double sum = (double)in[RT_PAIR_BY_ROW][pair / at->columns * at->hidden + unit] +
                     in[RT_PAIR_BY_COLUMN][pair % at->columns * at->hidden + unit];
        for (int64_t i = 0; i < at->width; i++) {
            sum += rounded(at, normed[i] * in[RT_PAIR_GAIN][i] + in[RT_PAIR_SHIFT][i]) *
                   rounded(at, in[RT_PAIR_UP][unit * at->width + i]);
        }
        for (int64_t i = 0; i < at->width; i++) {
            result[i] +=
                rounded(at, fmax(sum, 0)) * rounded(at, in[RT_PAIR_DOWN][i * at->hidden + unit]);
        }
    }
}

/* In bf16, a number that lies near the middle of two may be rounded to the other one. */
void check_pair_update(void) {
    static const int64_t sizes[][4] = {
        {0, 3, 4, 8}, {1, 1, 16, 16}, {5, 2, 7, 33}, {3, 19, 48, 96}, {7, 2, 80, 32}};
    for (size_t choice = 0; choice < (has_precision(RT_PRECISION_BF16) ? 4 : 2) * COUNT_OF(sizes);
         choice++) {
        forget();
        const int64_t *size = sizes[choice % COUNT_OF(sizes)];
        update at = {size[0], size[1], size[2], size[3],
                     .dtype = choice < 2 * COUNT_OF(sizes) ? RT_F32 : RT_BF16};
        at.picks = choice % 2 == 1 ? kept(at.rows * at.columns + 1, sizeof *at.picks) : NULL;
        for (int64_t pair = 0; at.picks != NULL && pair < at.rows * at.columns; pair++) {
            at.picks[pair] = (int32_t)random_below(TABLE_ROWS + 2) - 1;
        }
        for (int32_t i = 0; i < (int32_t)COUNT_OF(at.in); i++) {
            const rt_shape shape = shape_of(&at, i);
            float *values = random_floats(rt_shape_count(&shape));
            for (int64_t k = 0;
                 (i == RT_PAIR_UP || i == RT_PAIR_DOWN) && k < rt_shape_count(&shape); k++) {
                values[k] /= sqrtf((float)shape.extent[1]);
            }
            at.in[i] = values;
        }
        const int64_t count = at.rows * at.columns * at.width;
        double *expected = kept(count, sizeof *expected);
        double *normed = kept(at.width, sizeof *normed);
        for (int64_t pair = 0; pair < at.rows * at.columns; pair++) {
            update_pair(&at, pair, normed, expected + pair * at.width);
        }
        check_close(trial_run(build, &at, count), expected, count,
                    at.dtype == RT_F32 ? 1e-5 : 4e-3);
    }
}
