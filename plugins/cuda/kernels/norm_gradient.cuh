/* The gradient through a norm. With n the normalised row and h = gain × gradient, it is
 * (h − mean h, if centred, − n × mean(h n)) / the root mean square. Bound by memory. */
#ifndef RT_CUDA_NORM_GRADIENT_CUH
#define RT_CUDA_NORM_GRADIENT_CUH

#include "norm.cuh"

/* A warp holds a row of x and of the gradient. */
template <int PARTS> DEVICE void norm_gradient(const norm_gradient_arguments &a) {
    const row_arguments &norm = a.norm;
    const int64_t row = warp_place();
    if (row >= norm.rows) {
        return;
    }
    held_row<4, PARTS, true> normal, gradient;
    hold_row(norm.x, row, norm.width, normal);
    hold_row(a.gradient, row, norm.width, gradient);
    const float factor = centre(norm, normal);
    float sum = 0;
    float along = 0;
    for_each_part(gradient, norm.width, [&](int column, int part) {
        float(&h)[4] = gradient.parts[part];
        float gains[] = {1, 1, 1, 1};
        float terms[4];
        if (norm.gain != nullptr) {
            load_values<4>(norm.gain, false, column, gains);
        }
        UNROLLED for (int i = 0; i < 4; i++) {
            const float n = normal.parts[part][i] *= factor;
            terms[i] = h[i] * n;
            h[i] *= gains[i];
            sum += h[i];
            along += h[i] * n;
        }
        store_values<4>(a.gain_terms.data, false, row * a.gain_terms.stride + column, terms);
    });
    const float mean = norm.centred ? fold_lanes<adding>(sum) / (float)norm.width : 0;
    along = fold_lanes<adding>(along) / (float)norm.width;
    for_each_part(gradient, norm.width, [&](int column, int part) {
        float(&h)[4] = gradient.parts[part];
        UNROLLED for (int i = 0; i < 4; i++) {
            h[i] = (h[i] - mean - normal.parts[part][i] * along) * factor;
        }
        store_values<4>(norm.out.data, false, row * norm.out.stride + column, h);
    });
}

KERNEL(norm_gradient_short, norm_gradient_arguments, BLOCK, 2) {
    norm_gradient<SHORT_ROW / (4 * WARP)>(a);
}
KERNEL(norm_gradient_long, norm_gradient_arguments, BLOCK, 1) {
    norm_gradient<2 * SHORT_ROW / (4 * WARP)>(a);
}

/* A block a row, which it reads again for each sum. */
KERNEL(norm_gradient_plain, norm_gradient_arguments, 1024, 1) {
    const row_arguments &norm = a.norm;
    const int64_t row = blockIdx.x;
    const row_moments own = moments_of(norm);
    const auto normal = [&](int64_t i) {
        return (element(norm.x, row, i) - own.mean) * own.factor;
    };
    const auto h = [&](int64_t i) {
        return element(a.gradient, row, i) * (norm.gain != nullptr ? load(norm.gain + i) : 1);
    };
    const float mean = norm.centred ? mean_over_block(norm.width, h) : 0;
    const float along = mean_over_block(norm.width, [&](int64_t i) { return h(i) * normal(i); });
    for (int64_t i = threadIdx.x; i < norm.width; i += blockDim.x) {
        const float term = element(a.gradient, row, i) * normal(i);
        const float result = (h(i) - mean - normal(i) * along) * own.factor;
        store_row<1>(a.gain_terms, row, i, &term);
        store_row<1>(norm.out, row, i, &result);
    }
}

#endif
