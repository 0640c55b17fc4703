/* Attention's gradient in its plain form, for any head size and in f32 arithmetic. A block of one
 * warp owns a query and head in the first kernel, and a key and group in the second, so no sum
 * depends on the order of threads. A lane scores a pair, and then sums four channels. Bound by its
 * many small loads. */
#ifndef RT_CUDA_ATTEND_GRADIENT_CUH
#define RT_CUDA_ATTEND_GRADIENT_CUH

#include "attend.cuh"

/* A query and a key, counted from their sequence's start. */
struct pair_numbers {
    float score;
    float slope; /* the gradient of its weight */
};

DEVICE float dot(const head_place &a, const head_place &b, int size) {
    float sum = 0;
    for (int channel = 0; channel < size; channel++) {
        sum += element(a, 0, channel) * element(b, 0, channel);
    }
    return sum;
}

DEVICE pair_numbers numbers_of(const attention_gradient_arguments &g, const sequence &in, int head,
                               int query, int key) {
    const attention_arguments &a = g.forward;
    const int64_t group = head / (a.heads / a.groups);
    const int64_t rows[] = {in.first_query + query, in.first_key + key};
    const float product =
        dot({a.query, rows[0], (int64_t)head * a.size}, {a.key, rows[1], group * a.size}, a.size);
    return {a.scale * product + bias_of(a, in, head, query, key),
            dot({g.gradient, rows[0], (int64_t)head * a.value_size},
                {a.value, rows[1], group * a.value_size}, a.value_size)};
}

/* out[channel] = the sum over i < count of weight(i) × number(i, channel) */
template <typename Weight, typename Number>
DEVICE void weigh_rows(int count, int size, Weight weight, Number number, float *out) {
    constexpr int SUMS = 4;
    const int lane = lane_index();
    for (int first_channel = lane; first_channel - lane < size; first_channel += SUMS * WARP) {
        float sums[SUMS] = {};
        for (int first = 0; first < count; first += WARP) {
            const float own = lane < count - first ? weight(first + lane) : 0;
            for (int i = 0; i < smaller<int>(WARP, count - first); i++) {
                const float given = shuffle(own, i);
                UNROLLED for (int k = 0; k < SUMS; k++) {
                    const int channel = first_channel + k * WARP;
                    sums[k] += channel < size ? given * number(first + i, channel) : 0;
                }
            }
        }
        UNROLLED for (int k = 0; k < SUMS; k++) {
            if (first_channel + k * WARP < size) {
                store(out + first_channel + k * WARP, sums[k]);
            }
        }
    }
}

KERNEL(attend_gradient_queries, attention_gradient_arguments, WARP, 16) {
    const attention_arguments &forward = a.forward;
    const int row = (int)(blockIdx.x / (unsigned)forward.heads);
    const int head = (int)(blockIdx.x % (unsigned)forward.heads);
    const sequence in = find_sequence(forward, [&](int, int first) { return first <= row; });
    const int query = row - in.first_query;
    const int count = keys_seen(forward, in, query);

    float peak = -INFINITY;
    float total = 0;
    float slope = 0;
    for (int key = lane_index(); key < count; key += WARP) {
        const pair_numbers pair = numbers_of(a, in, head, query, key);
        const float old_peak = peak;
        peak = fmaxf(peak, pair.score);
        const float fading = expf(old_peak - shift_for(peak));
        const float weight = expf(pair.score - shift_for(peak));
        total = total * fading + weight;
        slope = slope * fading + weight * pair.slope;
    }
    softmax_row found = {shift_for(fold_lanes<taking_larger>(peak)), 0, 0, 0};
    const float fading = expf(peak - found.shift);
    found.inverse = inverse_of(fold_lanes<adding>(total * fading));
    found.mean_slope = fold_lanes<adding>(slope * fading) * found.inverse;
    if (lane_index() == 0) {
        store(softmax_row_of(a, in, head, query), found);
    }

    const head_place keys = {forward.key, in.first_key,
                             (int64_t)(head / (forward.heads / forward.groups)) * forward.size};
    const auto of_score = [&](int key) {
        const pair_numbers pair = numbers_of(a, in, head, query, key);
        const float gradient =
            expf(pair.score - found.shift) * found.inverse * (pair.slope - found.mean_slope);
        store_bias_gradient(a, in, head, query, key, gradient);
        return gradient * forward.scale;
    };
    weigh_rows(
        count, forward.size, of_score,
        [&](int key, int channel) { return element(keys, key, channel); },
        (float *)a.of_query.data + (int64_t)blockIdx.x * forward.size);
}

/* It follows the kernel above. Its terms are each head of the group with each query that sees the
 * key. */
KERNEL(attend_gradient_keys, attention_gradient_arguments, WARP, 16) {
    const attention_arguments &forward = a.forward;
    const int row = (int)(blockIdx.x / (unsigned)forward.groups);
    const int shared = forward.heads / forward.groups;
    const int first_head = (int)(blockIdx.x % (unsigned)forward.groups) * shared;
    const sequence in = find_by_keys(forward, [&](int, int first) { return first <= row; });
    const int key = row - in.first_key;
    const int first = first_seeing(forward, in, key);

    const auto sum_terms = [&](bool is_of_key, const matrix &rows, int size, const matrix &out) {
        const auto weight = [&](int i) {
            const int head = first_head + i % shared;
            const pair_numbers pair = numbers_of(a, in, head, first + i / shared, key);
            const softmax_row own = load(softmax_row_of(a, in, head, first + i / shared));
            return expf(pair.score - own.shift) * own.inverse *
                   (is_of_key ? (pair.slope - own.mean_slope) * forward.scale : 1);
        };
        const auto number = [&](int i, int channel) {
            return element(rows, in.first_query + first + i / shared,
                           (int64_t)(first_head + i % shared) * size + channel);
        };
        weigh_rows((in.queries - first) * shared, size, weight, number,
                   (float *)out.data + (int64_t)blockIdx.x * size);
    };
    sum_terms(true, forward.query, forward.size, a.of_key);
    sum_terms(false, a.gradient, forward.value_size, a.of_value);
}

#endif
