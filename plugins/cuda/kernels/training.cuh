/* The training ops that work a row or a number at a time. The tuned forms move 16 bytes at once,
 * and the plain ones a number. All are bound by memory, and dropout by Philox's products too. */
#ifndef RT_CUDA_TRAINING_CUH
#define RT_CUDA_TRAINING_CUH

#include "activations.cuh"
#include "rt/philox.h"

template <int N> DEVICE void activate_gradient(const slope_arguments &a) {
    int64_t row, column;
    if (!locate_run<N>(a.rows, a.width, row, column)) {
        return;
    }
    float x[N], gradients[N], slopes[N];
    load_row<N>(a.x, row, column, x);
    load_row<N>(a.gradient, row, column, gradients);
    UNROLLED for (int i = 0; i < N; i++) { slopes[i] = slope_at(x[i], a.activation); }
    if (a.gated) {
        float partners[N];
        load_row<N>(a.x, row, a.width + column, partners);
        activate(x, a.activation, a.out.narrow);
        UNROLLED for (int i = 0; i < N; i++) {
            slopes[i] *= partners[i];
            x[i] *= gradients[i];
        }
        store_row<N>(a.out, row, a.width + column, x);
    }
    UNROLLED for (int i = 0; i < N; i++) { slopes[i] *= gradients[i]; }
    store_row<N>(a.out, row, column, slopes);
}

KERNEL(activate_gradient_plain, slope_arguments, BLOCK, 1) { activate_gradient<1>(a); }
KERNEL(activate_gradient_tuned, slope_arguments, BLOCK, 4) { activate_gradient<8>(a); }

template <int N> DEVICE void dropout(const dropout_arguments &a) {
    int64_t row, column;
    if (!locate_run<N>(a.rows, a.width, row, column)) {
        return;
    }
    float values[N];
    load_wide<N>(a.x, row, column, values);
    const int32_t id = element(a.ids, row);
    if (id >= 0) {
        const uint64_t key = (uint32_t)element(a.key, 0) | (uint64_t)element(a.key, 1) << 32;
        const uint32_t step = (uint32_t)element(a.step, 0);
        UNROLLED for (int i = 0; i < N; i++) {
            const float noise = rt_philox_uniform(
                key, {{(uint32_t)(column + i), (uint32_t)id, (uint32_t)a.site, step}});
            values[i] *= noise < a.rate ? 0 : a.growth;
        }
    }
    add_row(a.addend.data, row * a.addend.stride + column, values);
    store_row<N>(a.out, row, column, values);
}

KERNEL(dropout_plain, dropout_arguments, BLOCK, 1) { dropout<1>(a); }
KERNEL(dropout_tuned, dropout_arguments, BLOCK, 4) { dropout<8>(a); }

/* A block a row. The sum is not read unless it is added to. */
template <int N> DEVICE void accumulate(const accumulate_arguments &a) {
    const int64_t row = blockIdx.x;
    const void *const before = element(a.adds, 0) != 0 ? a.sum.data : nullptr;
    float square = 0;
    for (int64_t column = N * threadIdx.x; column < a.width; column += N * blockDim.x) {
        float values[N];
        load_wide<N>(a.x, row, column, values);
        add_row(before, row * a.sum.stride + column, values);
        store_values<N>(a.sum.data, false, row * a.sum.stride + column, values);
        UNROLLED for (int i = 0; i < N; i++) { square += values[i] * values[i]; }
    }
    square = fold_block<adding>(square);
    if (threadIdx.x == 0) {
        store(a.squares + row, square);
    }
}

KERNEL(accumulate_plain, accumulate_arguments, 1024, 1) { accumulate<1>(a); }
KERNEL(accumulate_tuned, accumulate_arguments, 1024, 1) { accumulate<4>(a); }

template <int N> DEVICE void adamw(const adamw_arguments &a) {
    int64_t row, column;
    if (!locate_run<N>(a.rows, a.width, row, column)) {
        return;
    }
    float setting[RT_ADAMW_SETTINGS];
    UNROLLED for (int i = 0; i < RT_ADAMW_SETTINGS; i++) { setting[i] = load(a.settings + i); }
    const int64_t at = row * a.width + column;
    float weights[N], means[N], squares[N], gradients[N];
    load_values<N>(a.weight, false, at, weights);
    load_values<N>(a.mean, false, at, means);
    load_values<N>(a.square, false, at, squares);
    load_wide<N>(a.gradient, row, column, gradients);
    UNROLLED for (int i = 0; i < N; i++) {
        const float g =
            setting[RT_ADAMW_SCALE] * gradients[i] + setting[RT_ADAMW_PENALTY] * weights[i];
        means[i] += (g - means[i]) * setting[RT_ADAMW_MEAN_SHARE];
        squares[i] += (g * g - squares[i]) * setting[RT_ADAMW_SQUARE_SHARE];
        const float move = means[i] / (sqrtf(squares[i]) + setting[RT_ADAMW_EPSILON]);
        weights[i] = setting[RT_ADAMW_KEEP] * weights[i] - setting[RT_ADAMW_RATE] * move;
    }
    store_values<N>(a.weight, false, at, weights);
    store_values<N>(a.mean, false, at, means);
    store_values<N>(a.square, false, at, squares);
}

KERNEL(adamw_plain, adamw_arguments, BLOCK, 1) { adamw<1>(a); }
KERNEL(adamw_tuned, adamw_arguments, BLOCK, 4) { adamw<4>(a); }

#endif
