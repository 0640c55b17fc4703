/* Gumbel-max sampling with top-p, a block a row, with no sort.
 *
 * It finds the best token by noisy score, and only then asks whether top-p keeps it. If not, that
 * token and all ranked after it are out, and it looks again. One look is enough with probability
 * top-p. */
#ifndef RT_CUDA_SAMPLE_CUH
#define RT_CUDA_SAMPLE_CUH

#include "common.cuh"
#include "rt/philox.h"

/* Larger for a higher score, then for a lower id. A NaN beats all. */
DEVICE uint64_t rank_of(float score, int64_t token) {
    return (uint64_t)(score != score ? UINT32_MAX : order_of(score)) << 32 | ~(uint32_t)token;
}

DEVICE int32_t token_of(uint64_t rank) { return (int32_t) ~(uint32_t)rank; }

/* Folds term(token, its logit) over the row. */
template <typename Fold, typename T, typename Term>
DEVICE T fold_tokens(const sample_arguments &a, T value, Term term) {
    for (int64_t token = threadIdx.x; token < a.tokens; token += blockDim.x) {
        value = Fold::apply(value, term(token, element(a.logits, blockIdx.x, token)));
    }
    return fold_block<Fold>(value);
}

DEVICE int32_t draw_token(const sample_arguments &a) {
    const int64_t row = blockIdx.x;
    const float temperature = load(a.settings);
    const float top_p = load(a.settings + 1);
    const uint64_t seed = (uint32_t)element(a.seed, 0) | (uint64_t)(uint32_t)element(a.seed, 1)
                                                             << 32;
    const uint32_t position = (uint32_t)element(a.positions, row);
    const uint32_t record_low = (uint32_t)element(a.records, row);
    const uint32_t record_high =
        (uint32_t)load(a.records.data + row * a.records.stride + a.high_word);

    const int32_t top = token_of(fold_tokens<taking_larger>(
        a, uint64_t{0}, [](int64_t token, float logit) { return rank_of(logit, token); }));
    const float peak = element(a.logits, row, top);
    if (!(fabsf(peak) < INFINITY)) {
        return -1;
    }
    if (!(temperature > 0)) {
        return top;
    }
    const auto mass_above = [&](uint64_t floor) {
        return fold_tokens<adding>(a, 0.0F, [&](int64_t token, float logit) {
            return rank_of(logit, token) > floor ? expf((logit - peak) / temperature) : 0;
        });
    };
    const float total = top_p < 1 ? mass_above(0) : 0;
    for (uint64_t floor = 0;;) {
        const int32_t best = token_of(
            fold_tokens<taking_larger>(a, uint64_t{0}, [&](int64_t token, float logit) -> uint64_t {
                if (rank_of(logit, token) <= floor) {
                    return 0;
                }
                const rt_philox_words counter = {
                    {(uint32_t)token, position, record_low, record_high}};
                return rank_of((logit - peak) / temperature -
                                   logf(-logf(rt_philox_uniform(seed, counter))),
                               token);
            }));
        floor = rank_of(element(a.logits, row, best), best);
        if (best == top || top_p >= 1 || mass_above(floor) / total <= top_p) {
            return best;
        }
    }
}

KERNEL(sample, sample_arguments, 1024, 1) {
    const int32_t token = draw_token(a);
    if (threadIdx.x == 0) {
        store(a.out + blockIdx.x, token);
    }
}

#endif
