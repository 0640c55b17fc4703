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

/* use(the block's step, its number among that step's blocks) */
template <typename Use> DEVICE void find_state_step(const state_arguments &a, Use use) {
    uint32_t first = 0;
    int at = 0;
    for (; blockIdx.x >= a.steps[at].end_block; at++) {
        first = a.steps[at].end_block;
    }
    use(a.steps[at], (int64_t)(blockIdx.x - first));
}

/* A block a row. The sum is not read unless it is added to. */
template <int N> DEVICE void accumulate_row(const state_step &a, int64_t row) {
    const void *const before = load((const int32_t *)a.settings) != 0 ? a.states[0] : nullptr;
    float square = 0;
    for (int64_t column = N * threadIdx.x; column < a.width; column += N * blockDim.x) {
        float values[N];
        load_wide<N>(a.x, row, column, values);
        add_row(before, row * a.width + column, values);
        store_values<N>(a.states[0], false, row * a.width + column, values);
        UNROLLED for (int i = 0; i < N; i++) { square += values[i] * values[i]; }
    }
    square = fold_block<adding>(square);
    if (threadIdx.x == 0) {
        store(a.squares + row, square);
    }
}

KERNEL(accumulate, state_arguments, BLOCK, 4) {
    find_state_step(a, [](const state_step &own, int64_t row) {
        own.is_packed ? accumulate_row<4>(own, row) : accumulate_row<1>(own, row);
    });
}

template <int N> DEVICE void update(const state_step &a, int64_t block) {
    const int64_t at = (block * blockDim.x + threadIdx.x) * N;
    const int64_t row = at / a.width;
    if (row >= a.rows) {
        return;
    }
    float setting[RT_ADAMW_SETTINGS];
    UNROLLED for (int i = 0; i < RT_ADAMW_SETTINGS; i++) {
        setting[i] = load((const float *)a.settings + i);
    }
    float states[3][N], gradients[N];
    UNROLLED for (int k = 0; k < 3; k++) { load_values<N>(a.states[k], false, at, states[k]); }
    load_wide<N>(a.x, row, at - row * a.width, gradients);
    UNROLLED for (int i = 0; i < N; i++) {
        float &weight = states[0][i], &mean = states[1][i], &square = states[2][i];
        const float g = setting[RT_ADAMW_SCALE] * gradients[i] + setting[RT_ADAMW_PENALTY] * weight;
        mean += (g - mean) * setting[RT_ADAMW_MEAN_SHARE];
        square += (g * g - square) * setting[RT_ADAMW_SQUARE_SHARE];
        const float move = mean / (sqrtf(square) + setting[RT_ADAMW_EPSILON]);
        weight = setting[RT_ADAMW_KEEP] * weight - setting[RT_ADAMW_RATE] * move;
    }
    UNROLLED for (int k = 0; k < 3; k++) { store_values<N>(a.states[k], false, at, states[k]); }
}

KERNEL(adamw, state_arguments, BLOCK, 4) {
    find_state_step(a, [](const state_step &own, int64_t block) {
        own.is_packed ? update<4>(own, block) : update<1>(own, block);
    });
}

#endif
