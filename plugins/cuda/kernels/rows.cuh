/* Epilogues and GLU, norms, softmax and RoPE. The tuned forms move 16 bytes at a time, and the
 * plain ones a number. All are bound by memory. */
#ifndef RT_CUDA_ROWS_CUH
#define RT_CUDA_ROWS_CUH

#include "common.cuh"

/* x Φ(x) = max(x, 0) − |x| Φ(−|x|), within 3e-7: the polynomial is a minimax fit to log₂ Φ(−a). */
DEVICE float rough_gelu(float x) {
    const float size = fminf(fabsf(x), 16);
    float exponent = fmaf(2.7953632e-05F, size, -0.00071680053F);
    exponent = fmaf(exponent, size, 0.00788876563F);
    exponent = fmaf(exponent, size, -0.0530941402F);
    exponent = fmaf(exponent, size, -0.459013958F);
    exponent = fmaf(exponent, size, -1.15112526F);
    return fmaf(-size, fast_exp2(fmaf(exponent, size, -1)), x < 0 ? 0 : x);
}

/* A result that will be rounded to bf16 may be `rough`, which takes far fewer instructions. */
template <int N> DEVICE void activate(float (&x)[N], rt_activation activation, bool rough) {
    if (activation == RT_ACTIVATION_SILU && rough) {
        UNROLLED for (int i = 0; i < N; i++) {
            x[i] *= fast_inverse(1 + fast_exp2(-LOG2_E * x[i]));
        }
    } else if (activation == RT_ACTIVATION_SILU) {
        UNROLLED for (int i = 0; i < N; i++) { x[i] /= 1 + expf(-x[i]); }
    } else if (activation == RT_ACTIVATION_GELU && rough) {
        UNROLLED for (int i = 0; i < N; i++) { x[i] = rough_gelu(x[i]); }
    } else if (activation == RT_ACTIVATION_GELU) {
        UNROLLED for (int i = 0; i < N; i++) {
            x[i] *= 0.5F * (1 + erff(x[i] * 0.707106781186547524F));
        }
    } else if (activation == RT_ACTIVATION_RELU) {
        UNROLLED for (int i = 0; i < N; i++) { x[i] = x[i] < 0 ? 0 : x[i]; }
    }
}

/* Adds N numbers of a row, if the matrix is there. */
template <int N> DEVICE void add_row(const void *data, int64_t at, float (&values)[N]) {
    if (data != nullptr) {
        float terms[N];
        load_values<N>(data, false, at, terms);
        UNROLLED for (int i = 0; i < N; i++) { values[i] += terms[i]; }
    }
}

/* A thread makes N adjacent outputs. */
template <int N> DEVICE void finish(const finish_arguments &a) {
    const int64_t row = thread_place() / (a.width / N);
    const int64_t column = thread_place() * N - row * a.width;
    if (row >= a.rows) {
        return;
    }
    float values[N], partners[N];
    load_row<N>(a.x, row, column, values);
    if (a.gated) {
        load_row<N>(a.x, row, a.width + column, partners);
        add_row(a.bias, a.width + column, partners);
    }
    add_row(a.bias, column, values);
    activate(values, a.activation, a.out.narrow);
    UNROLLED for (int i = 0; i < N; i++) {
        values[i] = values[i] * (a.gated ? partners[i] : 1) * a.scale;
    }
    add_row(a.residual.data, row * a.residual.stride + column, values);
    store_row<N>(a.out, row, column, values);
}

KERNEL(finish_plain, finish_arguments, BLOCK, 1) { finish<1>(a); }
KERNEL(finish_tuned, finish_arguments, BLOCK, 4) { finish<8>(a); }

/* A block a row. A thread keeps its first NORM_PARTS runs of N numbers, which for most widths are
 * all that it has, and whose loads are in flight together. */
template <int N> DEVICE void norm(const row_arguments &a) {
    const int64_t row = blockIdx.x;
    const int first = (int)threadIdx.x * N;
    const int step = (int)blockDim.x * N;
    float held[NORM_PARTS][N] = {};
    const auto for_each_held = [&](auto visit) {
        UNROLLED for (int part = 0; part < NORM_PARTS; part++) {
            if (first + part * step < a.width) {
                visit(first + part * step, held[part]);
            }
        }
    };
    /* A load past the end repeats the last run, so that no branch comes between the loads. */
    const auto load_as = [&](bool narrow) {
        UNROLLED for (int part = 0; part < NORM_PARTS; part++) {
            load_row<N>({a.x.data, a.x.stride, narrow}, row,
                        smaller(first + part * step, a.width - N), held[part]);
        }
    };
    if (a.x.narrow) {
        load_as(true);
    } else {
        load_as(false);
    }
    const auto add = [&](int64_t column, float(&values)[N]) {
        add_row(a.addend.data, row * a.addend.stride + column, values);
    };
    for_each_held(add);
    const auto for_each_part = [&](auto visit) {
        for_each_held(visit);
        for (int64_t column = first + NORM_PARTS * step; column < a.width; column += step) {
            float values[N];
            load_row<N>(a.x, row, column, values);
            add(column, values);
            visit(column, values);
        }
    };

    float mean = 0;
    if (a.centred) {
        for_each_part([&](int64_t, float(&values)[N]) {
            UNROLLED for (int i = 0; i < N; i++) { mean += values[i]; }
        });
        mean = fold_block<adding>(mean) / (float)a.width;
    }
    float square = 0;
    for_each_part([&](int64_t, float(&values)[N]) {
        UNROLLED for (int i = 0; i < N; i++) { square += (values[i] - mean) * (values[i] - mean); }
    });
    const float factor = 1 / sqrtf(fold_block<adding>(square) / (float)a.width + a.epsilon);

    for_each_part([&](int64_t column, float(&values)[N]) {
        if (a.addend.data != nullptr) {
            store_row<N>(a.sum, row, column, values);
        }
        float gains[N];
        if (a.gain != nullptr) {
            load_values<N>(a.gain, false, column, gains);
        }
        UNROLLED for (int i = 0; i < N; i++) {
            values[i] = (values[i] - mean) * factor * (a.gain != nullptr ? gains[i] : 1);
        }
        add_row(a.bias, column, values);
        store_row<N>(a.out, row, column, values);
    });
}

KERNEL(norm_plain, row_arguments, 1024, 1) { norm<1>(a); }
KERNEL(norm_tuned, row_arguments, 1024, 1) { norm<4>(a); }

/* A block a row. */
KERNEL(softmax, row_arguments, 1024, 1) {
    const int64_t row = blockIdx.x;
    float peak = -INFINITY;
    for (int64_t i = threadIdx.x; i < a.width; i += blockDim.x) {
        peak = fmaxf(peak, element(a.x, row, i));
    }
    peak = fold_block<taking_larger>(peak);
    float total = 0;
    for (int64_t i = threadIdx.x; i < a.width; i += blockDim.x) {
        total += expf(element(a.x, row, i) - peak);
    }
    total = fold_block<adding>(total);
    for (int64_t i = threadIdx.x; i < a.width; i += blockDim.x) {
        const float weight = expf(element(a.x, row, i) - peak) / total;
        store_row<1>(a.out, row, i, &weight);
    }
}

/* A thread turns N adjacent channels of a head's low half, and their partners. */
template <int N> DEVICE void rope(const rope_arguments &a) {
    const int half = a.size / 2;
    const int pairs = a.heads * half;
    const int64_t row = thread_place() * N / pairs;
    const int pair = (int)(thread_place() * N - row * pairs);
    if (row >= a.rows) {
        return;
    }
    const int channel = pair % half;
    const int column = 2 * pair - channel;
    const int position = element(a.positions, row);
    float low[N], high[N], turned[2][N] = {};
    load_row<N>(a.x, row, column, low);
    load_row<N>(a.x, row, column + half, high);
    if (position >= 0 && position < a.table_rows) {
        float cosines[N], sines[N];
        load_wide<N>(a.table, position, channel, cosines);
        load_wide<N>(a.table, position, channel + half, sines);
        UNROLLED for (int i = 0; i < N; i++) {
            turned[0][i] = fmaf(low[i], cosines[i], -high[i] * sines[i]);
            turned[1][i] = fmaf(high[i], cosines[i], low[i] * sines[i]);
        }
    }
    store_row<N>(a.out, row, column, turned[0]);
    store_row<N>(a.out, row, column + half, turned[1]);
}

KERNEL(rope_1, rope_arguments, BLOCK, 1) { rope<1>(a); }
KERNEL(rope_4, rope_arguments, BLOCK, 4) { rope<4>(a); }
KERNEL(rope_8, rope_arguments, BLOCK, 4) { rope<8>(a); }

#endif
