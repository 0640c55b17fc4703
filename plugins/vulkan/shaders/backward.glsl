/* Attention's gradient, in one pass for each result. Every pass works out the scores again, so the
 * memory is linear in the tokens, and one thread sums each number, so the order is fixed.
 *
 * A pair's slope is the product of the query's gradient with the value. The first pass leaves each
 * query's statistics: its peak score, the inverse of its total weight, and its mean slope. A
 * score's gradient is then its weight times how far its slope is above that mean. */
#define HAS_GRADIENT
#include "packed.glsl"

layout(constant_id = 1) const uint MAKES = OF_SOFTMAX;

READS(STATISTICS, vec4, statistics);

/* The result has this operand's rows. It sums the rows of the next, unless it is the statistics or
 * the bias's. */
const uint MADE = MAKES == OF_KEY ? KEY : MAKES == OF_VALUE ? VALUE : QUERY;
const uint SUMMED = MAKES == OF_KEY ? QUERY : MAKES == OF_VALUE ? MIXED : KEY;
const bool BY_KEY = MADE != QUERY;
const bool IS_SUM = MAKES != OF_SOFTMAX && MAKES != OF_BIAS;

uint statistics_place(sequence own, int query, uint head) {
    return head * a.queries + own.first_query + min(query, own.queries - 1);
}

/* What a pair gives: its weight for the value's gradient, and otherwise its score's gradient. */
float factor_of(sequence own, int query, int key, uint head, float product, float slope) {
    const vec4 known = statistics[statistics_place(own, query, head)];
    const float weight = weight_of(score_of(own, query, key, head, product), known.x) * known.y;
    return masked(MAKES == OF_VALUE ? weight : weight * (slope - known.z),
                  is_seen(own, query, key));
}

float result_scale() { return MAKES == OF_VALUE ? 1 : a.scale; }

/* A share of keys serves several heads, and meets the queries that see its first key. */
uint head_count() { return BY_KEY ? a.heads / a.groups : 1; }

ivec2 other_rows(share at, int height) {
    return BY_KEY ? ivec2(a.causal != 0 ? max(at.top + at.own.queries - at.own.keys, 0) : 0,
                          at.own.queries)
                  : ivec2(0, keys_of(at.own, at.top + height - 1));
}

/* The slope is the first of the sums. */
void store_statistics(share at, int query, softmax whole) {
    const float inverse = inverse_or_zero(whole.total);
    store_result(4 * statistics_place(at.own, query, at.head),
                 vec4(whole.peak, inverse, whole.sums.x * inverse, 0),
                 query < at.own.queries ? 4 : 0);
}

void store_of_bias(share at, int query, int key, vec4 numbers) {
    store_result((at.head * a.queries + at.own.first_query + query) * a.longest + key, numbers,
                 query < at.own.queries ? a.longest - key : 0);
}
