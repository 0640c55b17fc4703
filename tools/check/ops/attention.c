/* Packed attention against f64. */
#include "check/ops/packed.h"

#include <math.h>

static rt_value build(trial *test, const void *context) {
    const packed *at = context;
    rt_attention_inputs in;
    in.query = given_floats(test, at->query, RT_SHAPE(at->queries, at->heads, at->size));
    in.key = given_floats(test, at->key, RT_SHAPE(at->keys, at->groups, at->size));
    /* The values start a row into their memory. */
    in.value = given_floats(test, at->value - at->groups * at->value_size,
                            RT_SHAPE(1 + at->keys, at->groups, at->value_size));
    in.value = rt_slice(test->graph, in.value, 0, 1, at->keys);
    packed_give(test, at, &in);
    return rt_attention(test->graph, in, at->scale, at->causal, at->precision);
}

static void expect_query(const packed *at, int32_t sequence, int64_t query, int64_t head,
                         double *weights, double *expected) {
    const int64_t first = at->key_offsets[sequence];
    const int64_t group = head / (at->heads / at->groups);
    const int64_t count = packed_weights(at, sequence, query, head, weights);
    for (int64_t j = 0; j < count; j++) {
        for (int64_t i = 0; i < at->value_size; i++) {
            expected[i] +=
                weights[j] * at->value[((first + j) * at->groups + group) * at->value_size + i];
        }
    }
}

/* Bytes move these results by a root mean square of 0.003. Where two keys compete, one may move ten
 * times as far. */
static void check_quantised(const float *found, const double *expected, int64_t count) {
    double squares = 0;
    for (int64_t i = 0; i < count; i++) {
        squares += (found[i] - expected[i]) * (found[i] - expected[i]);
    }
    check_close(&(float){(float)sqrt(squares / (double)count)}, &(double){0}, 1, 0x1p-8);
    check_close(found, expected, count, 0x1p-4);
}

static void check_packed(packed at, const int32_t (*lengths)[2], size_t sequences) {
    packed_fill(&at, lengths, sequences);
    const int64_t count = at.queries * at.heads * at.value_size;
    const float *found = trial_run(build, &at, count);
    packed_round(&at);
    double *weights = kept(at.keys, sizeof *weights);
    double *expected = kept(count, sizeof *expected);
    for (int32_t sequence = 0; sequence < at.sequences; sequence++) {
        for (int64_t i = at.query_offsets[sequence] * at.heads;
             i < at.query_offsets[sequence + 1] * at.heads; i++) {
            expect_query(&at, sequence, i / at.heads, i % at.heads, weights,
                         expected + i * at.value_size);
        }
    }
    if (at.precision == RT_PRECISION_INT8) {
        check_quantised(found, expected, count);
    } else {
        /* Rounding moves each weight by at most 2⁻⁸ of itself, and no value is over 1. */
        check_close(found, expected, count, at.precision == RT_PRECISION_BF16 ? 0x1p-8 : 2e-6);
    }
    forget();
}

static void every_mask_and_bias_matches_f64(void) {
    /* Equal lengths, no queries, no keys, more keys, more queries */
    static const int32_t lengths[][2] = {{3, 3}, {0, 2}, {1, 0}, {3, 7}, {4, 2}};
    for (uint32_t choice = 0; choice < 32; choice++) {
        const bool is_odd = (choice & 8U) != 0;
        check_packed((packed){.heads = 4,
                              .groups = 2,
                              .size = is_odd ? 6 : 16,
                              .value_size = is_odd ? 5 : 16,
                              .precision = choice < 16 ? RT_PRECISION_F32 : RT_PRECISION_BF16,
                              .reach = (choice & 1U) != 0 ? 2 : 0,
                              .longest = (choice & 2U) != 0 ? 7 : 0,
                              .causal = (choice & 4U) != 0},
                     lengths, COUNT_OF(lengths));
    }
}

static void every_head_size_matches_f64_across_tiles(void) {
    static const int64_t sizes[] = {16, 24, 32, 64, 96, 128};
    for (uint32_t choice = 0; choice < 4 * COUNT_OF(sizes); choice++) {
        const int32_t length = 129 + (int32_t)random_below(20);
        const int32_t lengths[][2] = {
            {length, length}, {1 + (int32_t)random_below(16), 64 + (int32_t)(choice % 3)}, {17, 1}};
        check_packed((packed){.heads = choice % 3 == 0 ? 2 : 1,
                              .groups = choice % 6 == 0 ? 2 : 1,
                              .size = sizes[choice / 4],
                              .value_size = sizes[choice / 4],
                              .precision = RT_PRECISION_BF16,
                              .reach = (choice & 1U) == 0 ? 0
                                       : choice % 8 == 1  ? 9
                                                          : 70,
                              .causal = (choice & 2U) != 0},
                     lengths, COUNT_OF(lengths));
    }
}

static void large_heads_match_f64_with_a_dense_bias(void) {
    static const int64_t sizes[] = {40, 64, 128};
    static const int32_t lengths[][2] = {{70, 70}, {3, 66}};
    for (uint32_t choice = 0; choice < 2 * COUNT_OF(sizes); choice++) {
        check_packed((packed){.heads = 1,
                              .groups = 1,
                              .size = sizes[choice / 2],
                              .value_size = sizes[choice / 2],
                              .precision = choice % 2 == 0 ? RT_PRECISION_F32 : RT_PRECISION_BF16,
                              .longest = 70,
                              .causal = choice % 3 == 0},
                     lengths, COUNT_OF(lengths));
    }
}

static void ragged_tiles_match_f64(void) {
    static const int32_t lengths[][2] = {{20, 131}, {59, 70}, {84, 66}};
    for (uint32_t choice = 0; choice < 4; choice++) {
        check_packed((packed){.heads = 1,
                              .groups = 1,
                              .size = 37,
                              .value_size = 21,
                              .precision = choice < 2 ? RT_PRECISION_F32 : RT_PRECISION_BF16,
                              .longest = choice % 2 == 0 ? 0 : 131,
                              .causal = choice % 3 == 0},
                     lengths, COUNT_OF(lengths));
    }
}

static void many_sequences_and_wide_values_match_f64(void) {
    int32_t lengths[MOST_SEQUENCES][2];
    for (size_t i = 0; i < MOST_SEQUENCES; i++) {
        lengths[i][0] = (int32_t)random_below(4);
        lengths[i][1] = i == 9 ? 70 : (int32_t)random_below(4);
    }
    const int32_t(*given)[2] = (const int32_t(*)[2])lengths;
    check_packed(
        (packed){
            .heads = 1, .groups = 1, .size = 8, .value_size = 8, .precision = RT_PRECISION_BF16},
        given, MOST_SEQUENCES);
    check_packed((packed){.heads = 1, .groups = 1, .size = 33, .value_size = 131}, given,
                 MOST_SEQUENCES);
}

static void lone_queries_match_f64(void) {
    static const int32_t lengths[][2] = {{1, 1}, {1, 0}, {1, 28}, {2, 5}, {1, 64}, {1, 131}};
    check_packed((packed){.heads = 4, .groups = 2, .size = 64, .value_size = 19}, lengths,
                 COUNT_OF(lengths));
}

static void quantised_heads_match_f64(void) {
    static const int64_t sizes[] = {6, 24, 37, 64};
    static const int32_t lengths[][2] = {{131, 131}, {1, 0}, {5, 66}, {17, 1}};
    for (uint32_t choice = 0; choice < 2 * COUNT_OF(sizes); choice++) {
        check_packed((packed){.heads = 2,
                              .groups = 1 + choice % 2,
                              .size = sizes[choice / 2],
                              .value_size = sizes[choice / 2],
                              .precision = RT_PRECISION_INT8,
                              .reach = choice % 3 == 0 ? 9 : 0,
                              .causal = choice % 2 == 1},
                     lengths, COUNT_OF(lengths));
    }
}

void check_attention(void) {
    check_packed((packed){.heads = 2, .groups = 1, .size = 8, .value_size = 8}, NULL, 0);
    every_mask_and_bias_matches_f64();
    every_head_size_matches_f64_across_tiles();
    large_heads_match_f64_with_a_dense_bias();
    ragged_tiles_match_f64();
    many_sequences_and_wide_values_match_f64();
    lone_queries_match_f64();
    quantised_heads_match_f64();
}
