/* What the kernels share: places, typed loads and stores, and folds. */
#ifndef RT_CUDA_COMMON_CUH
#define RT_CUDA_COMMON_CUH

#include "arguments.h"
#include "instructions.cuh"

constexpr float LOG2_E = 1.44269504088896341F;

template <typename T> DEVICE T smaller(T a, T b) { return a < b ? a : b; }
template <typename T> DEVICE T larger(T a, T b) { return a > b ? a : b; }
template <typename T> DEVICE T clamped(T x, T least, T most) {
    return smaller(larger(x, least), most);
}

/* Places */

DEVICE int lane_index() { return (int)(threadIdx.x % WARP); }
DEVICE int64_t thread_place() { return (int64_t)blockIdx.x * blockDim.x + threadIdx.x; }
DEVICE int64_t warp_place() { return thread_place() / WARP; }

/* For a thread that takes N adjacent numbers of a matrix. False past the end. */
template <int N>
DEVICE bool locate_run(int64_t rows, int64_t width, int64_t &row, int64_t &column) {
    row = thread_place() / (width / N);
    column = thread_place() * N - row * width;
    return row < rows;
}

template <int N> DEVICE void locate(const walk &places, int64_t place, int64_t (&offsets)[N]) {
    UNROLLED for (int i = 0; i < N; i++) { offsets[i] = 0; }
    for (int axis = places.rank - 1; axis >= 0; axis--) {
        const int64_t rest = axis > 0 ? place / places.extent[axis] : 0;
        const int64_t index = place - rest * places.extent[axis];
        UNROLLED for (int i = 0; i < N; i++) { offsets[i] += index * places.stride[i][axis]; }
        place = rest;
    }
}

/* Values */

DEVICE float low_half(uint32_t pair) { return as_float(pair << 16); }
DEVICE float high_half(uint32_t pair) { return as_float(pair & 0xFFFF0000U); }

/* N adjacent numbers, aligned to their size or to 16 bytes. */
template <int N> DEVICE void load_values(const void *data, bool narrow, int64_t at, float *values) {
    if (!narrow) {
        constexpr int STEP = N < 4 ? N : 4;
        UNROLLED for (int i = 0; i < N; i += STEP) {
            const auto some = load((const pack<float, STEP> *)((const float *)data + at + i));
            UNROLLED for (int j = 0; j < STEP; j++) { values[i + j] = some.at[j]; }
        }
    } else if constexpr (N == 1) {
        values[0] = low_half(load((const uint16_t *)data + at));
    } else {
        const auto pairs = load((const pack<uint32_t, N / 2> *)((const uint16_t *)data + at));
        UNROLLED for (int i = 0; i < N; i++) {
            values[i] = i % 2 == 0 ? low_half(pairs.at[i / 2]) : high_half(pairs.at[i / 2]);
        }
    }
}

template <int N>
DEVICE void store_values(void *data, bool narrow, int64_t at, const float *values) {
    if (!narrow) {
        constexpr int STEP = N < 4 ? N : 4;
        UNROLLED for (int i = 0; i < N; i += STEP) {
            pack<float, STEP> some;
            UNROLLED for (int j = 0; j < STEP; j++) { some.at[j] = values[i + j]; }
            store((pack<float, STEP> *)((float *)data + at + i), some);
        }
    } else if constexpr (N == 1) {
        store((uint16_t *)data + at, (uint16_t)round_pair(values[0], 0));
    } else {
        pack<uint32_t, N / 2> pairs;
        UNROLLED for (int i = 0; i < N / 2; i++) {
            pairs.at[i] = round_pair(values[2 * i], values[2 * i + 1]);
        }
        store((pack<uint32_t, N / 2> *)((uint16_t *)data + at), pairs);
    }
}

template <int N>
DEVICE void load_row(const matrix &from, int64_t row, int64_t column, float *values) {
    load_values<N>(from.data, from.narrow, row * from.stride + column, values);
}

/* For a matrix that is never narrow. */
template <int N>
DEVICE void load_wide(const matrix &from, int64_t row, int64_t column, float *values) {
    load_values<N>(from.data, false, row * from.stride + column, values);
}

template <int N>
DEVICE void store_row(const matrix &to, int64_t row, int64_t column, const float *values) {
    store_values<N>(to.data, to.narrow, row * to.stride + column, values);
}

/* Adds N numbers of a row, if the matrix is there. */
template <int N> DEVICE void add_row(const void *data, int64_t at, float (&values)[N]) {
    if (data != nullptr) {
        float terms[N];
        load_values<N>(data, false, at, terms);
        UNROLLED for (int i = 0; i < N; i++) { values[i] += terms[i]; }
    }
}

DEVICE float element(const matrix &from, int64_t row, int64_t column) {
    float value;
    load_row<1>(from, row, column, &value);
    return value;
}

DEVICE int32_t element(const integers &from, int64_t at) {
    return load(from.data + at * from.stride);
}

/* RoPE on a channel and its partner. A position that is not in the table gives zeros. */
DEVICE void turn_pair(float &low, float &high, float cosine, float sine, bool is_real) {
    const float turned[] = {fmaf(low, cosine, -high * sine), fmaf(high, cosine, low * sine)};
    low = is_real ? turned[0] : 0;
    high = is_real ? turned[1] : 0;
}

/* N channels of one head, turned by a row of the table if there is one. N divides size / 2. */
template <int N>
DEVICE void load_turned(const matrix &x, int64_t row, int head, int size, int channel,
                        const matrix &table, int position, float *values) {
    const int64_t first = (int64_t)head * size;
    load_row<N>(x, row, first + channel, values);
    if (table.data == nullptr) {
        return;
    }
    const int half = size / 2;
    const bool is_low = channel < half;
    const int low = is_low ? channel : channel - half;
    float partners[N], cosines[N], sines[N];
    load_row<N>(x, row, first + (is_low ? low + half : low), partners);
    load_wide<N>(table, position, low, cosines);
    load_wide<N>(table, position, low + half, sines);
    UNROLLED for (int i = 0; i < N; i++) {
        values[i] = values[i] * cosines[i] + (is_low ? -partners[i] : partners[i]) * sines[i];
    }
}

/* Larger for a larger number, and the same for both zeros. Not for NaN. */
DEVICE uint32_t order_of(float value) {
    const uint32_t bits = as_bits(value == 0 ? 0 : value);
    return bits >> 31 != 0 ? ~bits : bits | 0x80000000U;
}

/* Folds. Every thread that takes part gets the same result. */

struct adding {
    template <typename T> DEVICE T apply(T a, T b) { return a + b; }
};

/* It passes over a NaN, which in a softmax then reaches the result through its own weight. */
struct taking_larger {
    DEVICE float apply(float a, float b) { return fmaxf(a, b); }
    template <typename T> DEVICE T apply(T a, T b) { return larger(a, b); }
};

/* Over the lanes that differ in the bits from FIRST up to, but without, LIMIT. */
template <typename Fold, int FIRST = 1, int LIMIT = WARP, typename T> DEVICE T fold_lanes(T value) {
    UNROLLED for (int mask = FIRST; mask < LIMIT; mask *= 2) {
        value = Fold::apply(value, shuffle_xor(value, mask));
    }
    return value;
}

/* It uses the first FOLD_BYTES of shared memory. */
template <typename Fold, typename T> DEVICE T fold_block(T value) {
    value = fold_lanes<Fold>(value);
    if (blockDim.x == WARP) {
        return value;
    }
    T *by_warp = (T *)shared_memory();
    if (lane_index() == 0) {
        store(by_warp + threadIdx.x / WARP, value);
    }
    sync_block();
    value = load(by_warp);
    for (unsigned warp = 1; warp < blockDim.x / WARP; warp++) {
        value = Fold::apply(value, load(by_warp + warp));
    }
    sync_block();
    return value;
}

/* Online softmax */

/* What to take off the scores before the exponential; with no score yet, −∞ − −∞ would be NaN. */
DEVICE float shift_for(float peak) { return peak == -INFINITY ? 0 : peak; }

/* A query that saw no key gives zeros. */
DEVICE float inverse_of(float total) { return total == 0 ? 0 : 1 / total; }

#endif
