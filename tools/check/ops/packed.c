#include "check/ops/packed.h"

#include <math.h>

void packed_fill(packed *at, const int32_t (*lengths)[2], size_t sequences) {
    enum { SPARE = 2 };
    if (!has_precision(at->precision)) {
        at->precision = RT_PRECISION_F32;
    }
    at->sequences = (int32_t)sequences;
    at->query_offsets[0] = 1;
    for (size_t i = 0; i < sequences; i++) {
        at->query_offsets[i + 1] = at->query_offsets[i] + lengths[i][0];
        at->key_offsets[i + 1] = at->key_offsets[i] + lengths[i][1];
    }
    at->queries = at->query_offsets[sequences] + SPARE;
    at->keys = at->key_offsets[sequences] + SPARE;
    /* A few keys get most of the weight, so a key in the wrong place shows. */
    at->scale = 6 / sqrtf((float)at->size);
    at->query = random_floats(at->queries * at->heads * at->size);
    at->key = random_floats(at->keys * at->groups * at->size);
    /* There is a row before the first. */
    at->value =
        random_floats((1 + at->keys) * at->groups * at->value_size) + at->groups * at->value_size;
    at->relative = at->reach > 0 ? random_floats(at->heads * (2 * at->reach + 1)) : NULL;
    at->bias = at->longest > 0 ? random_floats(at->heads * at->queries * at->longest) : NULL;
}

void packed_round(const packed *at) {
    if (at->precision == RT_PRECISION_BF16) {
        round_to_bf16(at->query, at->queries * at->heads * at->size);
        round_to_bf16(at->key, at->keys * at->groups * at->size);
        round_to_bf16(at->value, at->keys * at->groups * at->value_size);
    }
}

int64_t packed_weights(const packed *at, int32_t sequence, int64_t query, int64_t head,
                       double *weights) {
    const int64_t first = at->key_offsets[sequence];
    const int64_t keys = at->key_offsets[sequence + 1] - first;
    const int64_t position = keys - (at->query_offsets[sequence + 1] - query);
    const int64_t count = at->causal ? position + 1 : keys;
    const int64_t group = head / (at->heads / at->groups);
    for (int64_t j = 0; j < count; j++) {
        double score = 0;
        for (int64_t i = 0; i < at->size; i++) {
            score += (double)at->scale * at->query[(query * at->heads + head) * at->size + i] *
                     at->key[((first + j) * at->groups + group) * at->size + i];
        }
        const int64_t distance = j - position < -at->reach  ? -at->reach
                                 : j - position > at->reach ? at->reach
                                                            : j - position;
        score +=
            at->reach > 0 ? at->relative[head * (2 * at->reach + 1) + at->reach + distance] : 0;
        weights[j] =
            score +
            (at->longest > 0 ? at->bias[(head * at->queries + query) * at->longest + j] : 0);
    }
    softmax_of(weights, count);
    return count;
}

void packed_give(trial *test, const packed *at, rt_attention_inputs *in) {
    in->query_offsets = given_offsets(test, at->query_offsets, RT_SHAPE(at->sequences + 1));
    in->key_offsets = given_offsets(test, at->key_offsets, RT_SHAPE(at->sequences + 1));
    in->relative = given_floats(test, at->relative, RT_SHAPE(at->heads, 2 * at->reach + 1));
    in->bias = given_floats(test, at->bias, RT_SHAPE(at->heads, at->queries, at->longest));
}
