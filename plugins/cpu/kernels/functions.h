/* Functions of a vector. A lane's result never depends on its place or its neighbours. */
#ifndef RT_CPU_FUNCTIONS_H
#define RT_CPU_FUNCTIONS_H

#include "kernels/vector.h"

#include <math.h>

/* eˣ = 2ⁿ eʳ with |r| ≤ ln 2 / 2, where Taylor's series to r⁷ is within 6e-9. It gives 0 below
 * −87, and e⁸⁸ above 88. */
INLINE vec exponential(vec x) {
    const vec bounded = CHOOSE(x > 88.0F, splat(88), x);
    /* Adding 1.5 × 2²³ rounds to a whole number, which is then in the low bits. */
    const vec shifted = multiply_add(bounded, splat((float)M_LOG2E), splat(0x1.8p23F));
    const vec n = shifted - 0x1.8p23F;
    /* ln 2 in two parts, the first so short that n times it is exact */
    vec r = multiply_add(n, splat(-0x1.62ep-1F), bounded);
    r = multiply_add(n, splat((float)(0x1.62ep-1 - M_LN2)), r);
    static const float terms[] = {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1, 1};
    vec series = splat(1.0F / 5040);
    UNROLLED for (int i = 0; i < 7; i++) { series = multiply_add(series, r, splat(terms[i])); }
    const vec power = (vec)(((vec_bits)shifted + 127U) << 23);
    return CHOOSE(x < -87.0F, splat(0), series * power);
}

INLINE vec activate(vec x, rt_activation activation) {
    if (activation == RT_ACTIVATION_SILU) {
        return x / (exponential(-x) + 1.0F);
    }
    if (activation == RT_ACTIVATION_RELU) {
        return CHOOSE(x < 0.0F, splat(0), x);
    }
    if (activation == RT_ACTIVATION_GELU) {
        float lanes[LANES];
        store(lanes, x * (float)M_SQRT1_2);
        for (int i = 0; i < LANES; i++) {
            lanes[i] = erff(lanes[i]);
        }
        return x * (load(lanes) + 1.0F) * 0.5F;
    }
    return x;
}

/* Writes e^(x − max x) for each of `count` numbers, and returns the sum. `out` may be `x`. */
INLINE float softmax_weights(const float *x, int64_t count, float *out) {
    vec peaks = splat(-INFINITY);
    for (int64_t i = 0; i < count; i += LANES) {
        const vec next = load_up_to(x + i, count - i, -INFINITY);
        peaks = CHOOSE(next > peaks, next, peaks);
    }
    float peak = peaks[0];
    UNROLLED for (int i = 1; i < LANES; i++) { peak = peaks[i] > peak ? peaks[i] : peak; }
    vec sums = {0};
    for (int64_t i = 0; i < count; i += LANES) {
        const vec weights = exponential(load_up_to(x + i, count - i, -INFINITY) - peak);
        store_up_to(out + i, count - i, weights);
        sums += weights;
    }
    return sum_lanes(sums);
}

/* Turns each pair (low, high) by the angles of a rope table's row, from channel `at` on. */
INLINE void turn_pairs(vec *low, vec *high, const float *angles, int64_t half, int64_t at) {
    const vec cosine = load_up_to(angles + at, half - at, 0);
    const vec sine = load_up_to(angles + half + at, half - at, 0);
    const vec turned = *low * cosine - *high * sine;
    *high = *high * cosine + *low * sine;
    *low = turned;
}

#endif
