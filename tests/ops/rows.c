/* Norm, GLU, softmax and RoPE against f64. */
#include "support/rig.h"

#include <math.h>

typedef struct rows {
    rt_op op;
    rt_attributes attributes;
    int64_t count, width;
    float *x; /* stored turned, as [width, count], if `turned` */
    bool turned;
    const float *gain, *bias;
} rows;

static const int64_t widths[] = {1, 2, 7, 16, 34, 130, 768, 4100};

static rt_value build(trial *test, const void *context) {
    const rows *at = context;
    rt_value x = given_floats(
        test, at->x, at->turned ? RT_SHAPE(at->width, at->count) : RT_SHAPE(at->count, at->width));
    const rt_value inputs[] = {at->turned ? rt_transpose(test->graph, x, 0, 1) : x,
                               given_floats(test, at->gain, RT_SHAPE(at->width)),
                               given_floats(test, at->bias, RT_SHAPE(at->width))};
    return rt_graph_add(test->graph, at->op, inputs, 3, &at->attributes);
}

static rows make_rows(rt_op op, int64_t width, float spread, float centre) {
    rows made = {
        .op = op, .count = 1 + random_below(5), .width = width, .turned = random_below(3) == 0};
    made.x = random_floats(made.count * width);
    for (int64_t i = 0; i < made.count * width; i++) {
        made.x[i] = made.x[i] * spread + centre;
    }
    return made;
}

/* x as [count, width] */
static double *widened(const rows *at) {
    double *x = kept(at->count * at->width, sizeof *x);
    for (int64_t i = 0; i < at->count * at->width; i++) {
        x[i] = at->x[at->turned ? i % at->width * at->count + i / at->width : i];
    }
    return x;
}

static void normalise(const rows *at, double *x) {
    double mean = 0;
    double square = 0;
    for (int64_t i = 0; i < at->width && at->attributes.norm.centred; i++) {
        mean += x[i] / (double)at->width;
    }
    for (int64_t i = 0; i < at->width; i++) {
        square += (x[i] - mean) * (x[i] - mean) / (double)at->width;
    }
    for (int64_t i = 0; i < at->width; i++) {
        x[i] = (x[i] - mean) / sqrt(square + at->attributes.norm.epsilon);
        x[i] = x[i] * (at->gain != NULL ? at->gain[i] : 1) + (at->bias != NULL ? at->bias[i] : 0);
    }
}

static void both_norms_match_f64(void **state) {
    (void)state;
    for (size_t choice = 0; choice < 8 * COUNT(widths); choice++) {
        rows at = make_rows(RT_OP_NORM, widths[choice / 8], 2, 1);
        at.attributes.norm.epsilon = 0.01F;
        at.attributes.norm.centred = (choice & 1U) != 0;
        at.gain = (choice & 2U) != 0 ? random_floats(at.width) : NULL;
        at.bias = (choice & 4U) != 0 ? random_floats(at.width) : NULL;
        double *expected = widened(&at);
        for (int64_t row = 0; row < at.count; row++) {
            normalise(&at, expected + row * at.width);
        }
        CHECK_CLOSE(trial_run(&shared, build, &at, at.count * at.width), expected,
                    at.count * at.width, 5e-6);
    }
}

static void glu_matches_f64_even_far_from_zero(void **state) {
    (void)state;
    for (size_t choice = 0; choice < 8 * COUNT(widths); choice++) {
        const int64_t half = widths[choice / 8];
        rows at = make_rows(RT_OP_GLU, 2 * half, 4, 0);
        at.attributes.glu = (rt_activation)(choice % 4);
        at.x[0] = choice / 4 % 2 == 0 ? -300 : 300;
        const double *x = widened(&at);
        double *expected = kept(at.count * half, sizeof *expected);
        for (int64_t i = 0; i < at.count * half; i++) {
            const double *gate = x + i / half * at.width + i % half;
            expected[i] = activated(gate[0], at.attributes.glu) * gate[half];
        }
        CHECK_CLOSE(trial_run(&shared, build, &at, at.count * half), expected, at.count * half,
                    2e-6);
    }
}

static void softmax_matches_f64_with_huge_and_masked_scores(void **state) {
    (void)state;
    for (size_t choice = 0; choice < 3 * COUNT(widths); choice++) {
        rows at = make_rows(RT_OP_SOFTMAX, widths[choice / 3], choice % 3 == 0 ? 200 : 3,
                            choice % 3 == 1 ? -1000 : 1000);
        at.x[0] = at.width > 1 ? -INFINITY : at.x[0];
        double *expected = widened(&at);
        for (int64_t row = 0; row < at.count; row++) {
            softmax_of(expected + row * at.width, at.width);
        }
        const float *found = trial_run(&shared, build, &at, at.count * at.width);
        CHECK_CLOSE(found, expected, at.count * at.width, 1e-6);
        assert_true(at.width == 1 || found[0] == 0);
    }
}

enum { ROWS = 5, HEADS = 3, POSITIONS = 9 };
static const int32_t positions[ROWS] = {0, 8, -1, 3, POSITIONS};

typedef struct turning {
    int64_t size;
    const float *x, *table;
} turning;

static rt_value build_rope(trial *test, const void *context) {
    const turning *at = context;
    const rt_value x = given_floats(test, at->x, RT_SHAPE(ROWS, HEADS, at->size));
    const rt_value places = given_integers(test, positions, RT_SHAPE(ROWS));
    return rt_rope(test->graph, x, places,
                   given_floats(test, at->table, RT_SHAPE(POSITIONS, at->size)));
}

static void rope_turns_split_halves_and_zeroes_stray_positions(void **state) {
    (void)state;
    static const int64_t sizes[] = {2, 16, 24, 64, 72};
    for (size_t s = 0; s < COUNT(sizes); s++) {
        const int64_t size = sizes[s];
        const int64_t count = size * ROWS * HEADS;
        const turning at = {size, random_floats(count), random_table(POSITIONS, size)};
        double *expected = kept(count, sizeof *expected);
        for (int64_t head = 0; head < count / size; head++) {
            const int64_t position = positions[head / HEADS];
            if (position >= 0 && position < POSITIONS) {
                turn_head(at.x + head * size, at.table + position * size, size,
                          expected + head * size);
            }
        }
        CHECK_CLOSE(trial_run(&shared, build_rope, &at, count), expected, count, 1e-6);
    }
}

int main(int count, char **arguments) {
    (void)count;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_norms_match_f64),
        cmocka_unit_test(glu_matches_f64_even_far_from_zero),
        cmocka_unit_test(softmax_matches_f64_with_huge_and_masked_scores),
        cmocka_unit_test(rope_turns_split_halves_and_zeroes_stray_positions),
    };
    return rig_main(arguments, tests, COUNT(tests));
}
