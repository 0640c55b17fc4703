/* Sampling against the same draw in f64. */
#include "check/cases.h"
#include "rt/philox.h"

#include <math.h>

enum { TOKENS = 12 };
static const float scores[TOKENS] = {0.3F, 2, -1, 1.1F, 0, 1.7F, -3, 0.9F, -0.4F, 1.4F, -2, 0.6F};

typedef struct sampling {
    int64_t rows, tokens;
    float *logits;
    float settings[2];
    uint64_t seed;
    uint64_t *records;
    int32_t *positions;
} sampling;

static rt_value build(trial *test, const void *context) {
    const sampling *at = context;
    rt_sample_inputs in;
    in.logits = given_floats(test, at->logits, RT_SHAPE(at->rows, at->tokens));
    in.settings = given_floats(test, at->settings, RT_SHAPE(2));
    in.seed = given(test, &at->seed, RT_I32, RT_SHAPE(2));
    in.records = given(test, at->records, RT_I32, RT_SHAPE(at->rows, 2));
    in.positions = given_integers(test, at->positions, RT_SHAPE(at->rows));
    return rt_sample(test->graph, in);
}

static sampling make_sampling(int64_t rows, float temperature, float top_p) {
    sampling result = {rows,
                       TOKENS,
                       kept(rows, sizeof scores),
                       {temperature, top_p},
                       UINT64_C(0x123456789),
                       kept(rows, sizeof(uint64_t)),
                       kept(rows, sizeof(int32_t))};
    for (int64_t row = 0; row < rows; row++) {
        memcpy(result.logits + row * TOKENS, scores, sizeof scores);
        result.records[row] = (uint64_t)(row % 10) << 32 | (uint64_t)(row / 10 % 20);
        result.positions[row] = (int32_t)(row / 200);
    }
    return result;
}

/* A token stays if those likelier than it hold at most top-p. */
static double *probabilities_of(const float *logits, int64_t tokens, double temperature,
                                double top_p) {
    double *probabilities = kept(2 * tokens, sizeof *probabilities);
    double *softmax = probabilities + tokens;
    double total = 0;
    for (int32_t i = 0; i < tokens; i++) {
        softmax[i] = logits[i] / temperature;
    }
    softmax_of(softmax, tokens);
    for (int32_t i = 0; i < tokens; i++) {
        double before = 0;
        for (int32_t j = 0; j < tokens; j++) {
            before += softmax[j] > softmax[i] ? softmax[j] : 0;
        }
        total += probabilities[i] = before <= top_p ? softmax[i] : 0;
    }
    for (int32_t i = 0; i < tokens; i++) {
        probabilities[i] /= total;
    }
    return probabilities;
}

static void check_draws(const sampling *at) {
    int32_t *expected = kept(at->rows, sizeof *expected);
    double *noisy = kept(at->tokens, sizeof *noisy);
    for (int64_t row = 0; row < at->rows; row++) {
        const double *probabilities = probabilities_of(at->logits + row * at->tokens, at->tokens,
                                                       at->settings[0], at->settings[1]);
        uint32_t best = 0;
        for (uint32_t token = 0; token < at->tokens; token++) {
            const rt_philox_words counter = {{token, (uint32_t)at->positions[row],
                                              (uint32_t)at->records[row],
                                              (uint32_t)(at->records[row] >> 32)}};
            noisy[token] =
                log(probabilities[token]) - log(-log((double)rt_philox_uniform(at->seed, counter)));
            best = noisy[token] > noisy[best] ? token : best;
        }
        expected[row] = (int32_t)best;
    }
    check_integers(trial_run(build, at, at->rows), expected, at->rows);
}

static void the_noise_is_keyed_by_seed_record_position_and_token(void) {
    static const float settings[][2] = {{0.95F, 0.96F}, {1, 1}, {0.5F, 0.9F}, {2, 0.6F}};
    for (size_t i = 0; i <= COUNT_OF(settings); i++) {
        const sampling at =
            make_sampling(i < COUNT_OF(settings) ? 600 : 0, settings[i % 4][0], settings[i % 4][1]);
        check_draws(&at);
    }
}

static void a_large_vocabulary_is_cut_at_top_p_too(void) {
    sampling at = make_sampling(20, 0.7F, 0.3F);
    at.tokens = 701;
    at.logits = random_floats(at.rows * at.tokens);
    check_draws(&at);
}

static void the_coldest_settings_give_the_likeliest_token(void) {
    static const float settings[][2] = {{0, 0.96F}, {1e-38F, 1}, {5, 0}};
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        const sampling at = make_sampling(4, settings[i][0], settings[i][1]);
        /* A tie goes to the lower id. */
        at.logits[TOKENS - 1] = settings[i][0] == 0 ? scores[1] : 0;
        check_integers(trial_run(build, &at, 4), (int32_t[]){1, 1, 1, 1}, 4);
    }
}

static void minus_infinity_masks_and_other_faults_give_minus_one(void) {
    for (int32_t warm = 0; warm < 2; warm++) {
        const sampling at = make_sampling(4, (float)warm, 0);
        at.logits[3] = NAN;
        at.logits[TOKENS + 5] = INFINITY;
        for (int32_t i = 0; i < TOKENS; i++) {
            at.logits[2 * TOKENS + i] = -INFINITY;
        }
        at.logits[3 * TOKENS + 1] = -INFINITY;
        check_integers(trial_run(build, &at, 4), (int32_t[]){-1, -1, -1, 5}, 4);
    }
}

void check_sample(void) {
    the_noise_is_keyed_by_seed_record_position_and_token();
    a_large_vocabulary_is_cut_at_top_p_too();
    the_coldest_settings_give_the_likeliest_token();
    minus_infinity_masks_and_other_faults_give_minus_one();
}
