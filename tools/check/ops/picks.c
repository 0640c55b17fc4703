/* The two fusions that pick from a matrix, against f64. */
#include "check/cases.h"

#include <math.h>

typedef struct picking {
    rt_op op;
    view x;
    int64_t count;
    int32_t *picks;
} picking;

static rt_value build(trial *test, const void *context) {
    const picking *at = context;
    const rt_value x = given_view(test, &at->x);
    return RT_ADD_OP(test->graph, at->op, (.words = {0}), x,
                     given_integers(test, at->picks, RT_SHAPE(at->count)));
}

/* The first four are the two ends, and the two places past them. */
static int32_t *random_picks(int64_t count, int64_t limit) {
    const int32_t edges[] = {(int32_t)limit - 1, 0, -1, (int32_t)limit};
    int32_t *picks = kept(count, sizeof *picks);
    for (int64_t i = 0; i < count; i++) {
        picks[i] = i < 4 ? edges[i] : (int32_t)random_below((uint32_t)limit);
    }
    return picks;
}

static double log_probability_of(const float *logits, int64_t tokens, int32_t pick) {
    double total = 0;
    if (pick < 0 || pick >= tokens) {
        return 0;
    }
    for (int64_t i = 0; i < tokens; i++) {
        total += exp((double)logits[i] - logits[pick]);
    }
    return isinf(logits[pick]) ? -INFINITY : -log(total);
}

void check_log_probability(void) {
    /* rows, tokens, margin */
    static const int64_t sizes[][3] = {{0, 5, 0},   {6, 1, 0},    {70, 64, 0}, {9, 148, 3},
                                       {6, 130, 8}, {6, 1027, 0}, {6, 9000, 4}};
    for (size_t choice = 0; choice < COUNT_OF(sizes); choice++) {
        const int64_t rows = sizes[choice][0];
        const int64_t tokens = sizes[choice][1];
        picking at = {RT_OP_LOG_PROBABILITY, .count = rows, .picks = random_picks(rows, tokens)};
        float *logits = random_floats(rows * tokens);
        double *expected = kept(rows, sizeof *expected);
        for (int64_t row = 0; row < rows; row++) {
            /* A row's exponentials would overflow or vanish. Padding may hold anything, and the
             * last row has all but its last token masked. */
            float *row_logits = logits + row * tokens;
            for (int64_t i = 0; i < tokens; i++) {
                row_logits[i] =
                    row_logits[i] * (row % 3 == 1 ? 200.0F : 3) + (row % 2 == 0 ? -1000.0F : 1000);
                row_logits[i] = row == 2                            ? NAN
                                : row == rows - 1 && i < tokens - 1 ? -INFINITY
                                                                    : row_logits[i];
            }
            at.picks[row] = row == rows - 1 ? (int32_t)(choice % 2) * at.picks[0] : at.picks[row];
            expected[row] = log_probability_of(row_logits, tokens, at.picks[row]);
        }
        at.x = view_of(logits, RT_SHAPE(rows, tokens), sizes[choice][2], false);
        check_close(trial_run(build, &at, rows), expected, rows, 2e-6);
        forget();
    }
}

void check_get_rows(void) {
    /* rows, width, margin, picks */
    static const int64_t sizes[][4] = {{3, 4, 0, 0},   {0, 4, 0, 5},    {5, 1, 0, 9},
                                       {7, 37, 3, 20}, {9, 64, 8, 70},  {4, 12, 4, 6},
                                       {6, 16, 1, 7},  {3, 1030, 0, 5}, {40, 256, 0, 300}};
    for (size_t choice = 0; choice < COUNT_OF(sizes); choice++) {
        const int64_t rows = sizes[choice][0];
        const int64_t width = sizes[choice][1];
        const float *x = random_floats(rows * width);
        picking at = {RT_OP_GET_ROWS, view_of(x, RT_SHAPE(rows, width), sizes[choice][2], false),
                      .count = sizes[choice][3]};
        at.picks = random_picks(at.count, rows);
        double *expected = kept(at.count * width, sizeof *expected);
        for (int64_t i = 0; i < at.count * width; i++) {
            const int64_t pick = at.picks[i / width];
            expected[i] = pick >= 0 && pick < rows ? x[pick * width + i % width] : 0;
        }
        check_close(trial_run(build, &at, at.count * width), expected, at.count * width, 0);
        forget();
    }
}
