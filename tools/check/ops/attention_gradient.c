/* Both gradients of attention against f64. */
#include "check/ops/packed.h"

#include <inttypes.h>
#include <math.h>

enum { QUERY, KEY, VALUE, BIAS, RESULTS, GRADIENT = BIAS };

/* How query, key, value and gradient come: see view_of. `fed` has a bit for each. */
typedef struct handover {
    int64_t margin;
    uint32_t fed;
} handover;

/* Sums, each with the sum of its terms' sizes, by which its rounding errors go */
typedef struct sums {
    int64_t count;
    double *values, *sizes;
} sums;

typedef struct backward {
    packed of;
    const float *gradient;
    view operands[GRADIENT + 1];
    sums expected[RESULTS];
    double *weights, *slopes; /* of one query: the softmax, and its gradient */
} backward;

static rt_value build(trial *test, const void *context) {
    const backward *at = context;
    rt_value given[GRADIENT + 1];
    for (int32_t i = QUERY; i <= GRADIENT; i++) {
        given[i] = given_view(test, &at->operands[i]);
    }
    rt_attention_inputs in;
    packed_give(test, &at->of, &in);
    const bool is_biased = in.relative != RT_NONE || in.bias != RT_NONE;
    return RT_ADD_OP(
        test->graph, is_biased ? RT_OP_BIASED_ATTENTION_GRADIENT : RT_OP_ATTENTION_GRADIENT,
        (.attention = {at->of.scale, at->of.causal, at->of.precision, 0}), given[QUERY], given[KEY],
        given[VALUE], in.query_offsets, in.key_offsets, given[GRADIENT], in.relative, in.bias);
}

/* Adds factor × a row of `count` numbers, from element `first` on. */
static void add_row(sums to, int64_t first, double factor, double size, const float *row,
                    int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        to.values[first + i] += factor * row[i];
        to.sizes[first + i] += size * fabs((double)row[i]);
    }
}

static void expect_query(const backward *at, int32_t sequence, int64_t query, int64_t head) {
    const packed *of = &at->of;
    const int64_t query_head = query * of->heads + head;
    const int64_t first = of->key_offsets[sequence] * of->groups + head / (of->heads / of->groups);
    const float *gradient = at->gradient + query_head * of->value_size;
    const int64_t count = packed_weights(of, sequence, query, head, at->weights);
    double mean = 0;
    double mean_size = 0;
    for (int64_t j = 0; j < count; j++) {
        const float *value = of->value + (first + j * of->groups) * of->value_size;
        at->slopes[j] = 0;
        for (int64_t i = 0; i < of->value_size; i++) {
            at->slopes[j] += (double)gradient[i] * value[i];
        }
        mean += at->weights[j] * at->slopes[j];
        mean_size += at->weights[j] * fabs(at->slopes[j]);
    }
    for (int64_t j = 0; j < count; j++) {
        /* The score's gradient may be rounded, and so may its weight and those in the mean. */
        const double weight = at->weights[j];
        const double score = weight * (at->slopes[j] - mean);
        const double size = 2 * fabs(score) + weight * mean_size;
        const int64_t key = first + j * of->groups;
        add_row(at->expected[QUERY], query_head * of->size, of->scale * score, of->scale * size,
                of->key + key * of->size, of->size);
        add_row(at->expected[KEY], key * of->size, of->scale * score, of->scale * size,
                of->query + query_head * of->size, of->size);
        add_row(at->expected[VALUE], key * of->value_size, weight, weight, gradient,
                of->value_size);
        if (of->longest > 0) {
            add_row(at->expected[BIAS], (head * of->queries + query) * of->longest + j, score, size,
                    &(float){1}, 1);
        }
    }
}

/* A sum of no terms must be exactly 0. */
static void compare(const backward *at, int32_t result, const float *found) {
    static const char *const names[] = {"query", "key", "value", "bias"};
    const double rounding = at->of.precision == RT_PRECISION_BF16 ? 0x1p-8 + 1e-5 : 1e-5;
    const sums *expected = &at->expected[result];
    for (int64_t i = 0; i < expected->count; i++) {
        const double bound = expected->sizes[i] > 0 ? rounding * expected->sizes[i] + 4e-6 : 0;
        if (!(fabs(found[i] - expected->values[i]) <= bound)) {
            check_fail("element %" PRId64 " of the %s's gradient is %.9g and should be within %.2g "
                       "of %.9g, in %s%s",
                       i, names[result], found[i], bound, expected->values[i],
                       at->of.precision == RT_PRECISION_BF16 ? "bf16" : "f32",
                       at->of.causal ? ", causal" : "");
        }
    }
}

/* In bf16 the operands are rounded beforehand, so it is the same whether a backend rounds them. */
static void check_backward(packed of, handover how, const int32_t (*lengths)[2], size_t sequences) {
    packed_fill(&of, lengths, sequences);
    packed_round(&of);
    const rt_shape shapes[] = {
        RT_SHAPE(of.queries, of.heads, of.size), RT_SHAPE(of.keys, of.groups, of.size),
        RT_SHAPE(of.keys, of.groups, of.value_size), RT_SHAPE(of.queries, of.heads, of.value_size)};
    const bool is_narrow = of.precision == RT_PRECISION_BF16;
    float *gradient = random_floats(rt_shape_count(&shapes[GRADIENT]));
    round_to_bf16(gradient, is_narrow ? rt_shape_count(&shapes[GRADIENT]) : 0);
    const float *data[] = {of.query, of.key, of.value, gradient};
    backward at = {of, gradient, .weights = kept(2 * of.keys, sizeof(double))};
    at.slopes = at.weights + of.keys;
    rt_target found[RESULTS];
    for (int32_t i = 0; i < RESULTS; i++) {
        at.operands[i] =
            view_of(data[i], shapes[i], how.margin, is_narrow && (how.fed >> i & 1U) != 0);
        const int64_t count =
            i == BIAS ? of.heads * of.queries * of.longest : rt_shape_count(&shapes[i]);
        at.expected[i] = (sums){count, kept(count, sizeof(double)), kept(count, sizeof(double))};
        found[i] = (rt_target){.bytes = (size_t)count * sizeof(float)};
    }
    for (int32_t sequence = 0; sequence < of.sequences; sequence++) {
        for (int64_t i = of.query_offsets[sequence] * of.heads;
             i < of.query_offsets[sequence + 1] * of.heads; i++) {
            expect_query(&at, sequence, i / of.heads, i % of.heads);
        }
    }
    const int32_t results = of.longest > 0 ? RESULTS : BIAS;
    trial_run_each(build, &at, found, (size_t)results);
    for (int32_t i = 0; i < results; i++) {
        compare(&at, i, found[i].data);
    }
    forget();
}

static void every_mask_and_bias_matches_f64(void) {
    /* Equal lengths, no queries, no keys, more keys, more queries */
    static const int32_t lengths[][2] = {{5, 5}, {0, 2}, {1, 0}, {6, 18}, {4, 2}};
    static const handover ways[] = {{0, 0}, {8, 15}, {3, 0}, {0, 7}, {8, 0}, {1, 15}, {4, 9}};
    for (uint32_t choice = 0; choice < 24; choice++) {
        const bool is_odd = choice / 8 == 1 ? choice % 3 == 0 : choice % 3 == 2;
        check_backward((packed){.heads = 4,
                                .groups = 2,
                                .size = is_odd ? 7 : 16,
                                .value_size = is_odd ? 5 : 16,
                                .precision = choice < 8 ? RT_PRECISION_F32 : RT_PRECISION_BF16,
                                .reach = (choice & 1U) != 0 ? 2 : 0,
                                .longest = (choice & 2U) != 0 ? 19 : 0,
                                .causal = (choice & 4U) != 0,
                                .key_offsets = {2}},
                       ways[choice % COUNT_OF(ways)], lengths, COUNT_OF(lengths));
    }
}

static void every_head_size_matches_f64_across_tiles(void) {
    /* size, value size, heads, bf16, causal, reach, has a bias, the long sequence's length */
    static const int32_t cases[][8] = {
        {8, 8, 1, 1, 0, 0, 1, 66},    {16, 16, 1, 1, 0, 9, 1, 131},  {24, 24, 2, 1, 1, 0, 0, 64},
        {32, 32, 1, 1, 0, 70, 0, 65}, {64, 64, 1, 1, 1, 0, 0, 139},  {64, 64, 2, 1, 0, 0, 0, 65},
        {96, 96, 1, 1, 1, 0, 1, 67},  {128, 128, 1, 1, 0, 0, 0, 70}, {37, 21, 1, 1, 1, 0, 0, 33},
        {64, 64, 1, 0, 1, 0, 0, 70},  {128, 128, 1, 0, 0, 0, 0, 33}, {28, 44, 1, 0, 0, 3, 1, 130}};
    for (size_t choice = 0; choice < COUNT_OF(cases); choice++) {
        const int32_t *row = cases[choice];
        const int32_t lengths[][2] = {{3, choice % 2 == 0 ? 3 : 66}, {row[7], row[7]}, {17, 1}};
        check_backward((packed){.heads = row[2],
                                .groups = choice == 5 ? 2 : 1,
                                .size = row[0],
                                .value_size = row[1],
                                .precision = row[3] != 0 ? RT_PRECISION_BF16 : RT_PRECISION_F32,
                                .causal = row[4] != 0,
                                .reach = row[5],
                                .longest = row[6] != 0 ? row[7] + 1 : 0},
                       (handover){choice % 3 == 1 ? 8 : 0, choice % 4 < 2 ? 15 : 0}, lengths,
                       COUNT_OF(lengths));
    }
}

static void many_sequences_and_unequal_lengths_match_f64(void) {
    static const int32_t unequal[][2] = {{20, 70}, {70, 20}};
    int32_t lengths[MOST_SEQUENCES][2];
    for (size_t i = 0; i < MOST_SEQUENCES; i++) {
        lengths[i][0] = (int32_t)random_below(3);
        lengths[i][1] = (int32_t)random_below(4);
    }
    for (rt_precision each = RT_PRECISION_F32; each <= RT_PRECISION_BF16; each++) {
        const packed of = {1, 1, 8, 8, each, .causal = true};
        check_backward(of, (handover){0}, (const int32_t(*)[2])lengths, MOST_SEQUENCES);
        check_backward(of, (handover){0}, unequal, COUNT_OF(unequal));
        check_backward(of, (handover){0}, NULL, 0);
    }
}

void check_attention_gradient(void) {
    every_mask_and_bias_matches_f64();
    every_head_size_matches_f64_across_tiles();
    many_sequences_and_unequal_lengths_match_f64();
}
