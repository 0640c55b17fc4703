/* Numbers of eight bits. A byte holds its number plus 128, except in the operands of a product. */
#ifndef RT_CUDA_BYTES_CUH
#define RT_CUDA_BYTES_CUH

#include "common.cuh"

/* As the last digits of 2²³, since converting an integer is four times as slow as adding. */
DEVICE float byte_of(uint32_t word, int index) {
    return as_float(pick_bytes(word, 0x4B000000U, 0x7440U + index)) - (8388608.0F + 128);
}

/* The fold for a peak, the largest magnitude among the numbers that share a step. */
struct taking_peak {
    DEVICE float apply(float peak, float value) { return larger_or_nan(peak, fabsf(value)); }
};

/* 127 / peak, which one step of Newton's makes exact where it can be. Tiny numbers become zeros. */
DEVICE float steps_a_unit(float peak) {
    const float inverse = peak > 0x1p-120F ? fast_inverse(peak) : 0;
    return fmaf(fmaf(-127 * inverse, peak, 127), inverse, 127 * inverse);
}

/* The lowest byte is the nearest whole number, plus OFFSET. */
template <int OFFSET> DEVICE uint32_t rounded_bits(float value, float factor) {
    return as_bits(fmaf(value, factor, 12582912.0F + OFFSET));
}

template <int OFFSET> DEVICE uint32_t four_bytes(const float *values, float factor) {
    const auto pair = [&](int i) {
        return pick_bytes(rounded_bits<OFFSET>(values[i], factor),
                          rounded_bits<OFFSET>(values[i + 1], factor), 0x40);
    };
    return pick_bytes(pair(0), pair(2), 0x5410);
}

/* A thread makes bf16 of half a piece of an int8 weight, as ops/weights.c lays it out. */
KERNEL(widen, widen_arguments, BLOCK, 1) {
    const int64_t half = thread_place();
    if (half >= 2 * a.pieces) {
        return;
    }
    const auto words = load((const pack<uint32_t, 2> *)a.weight + half);
    const uint32_t exponent = load((const uint8_t *)a.weight + a.pieces * BYTE_WIDTH + half / 2);
    float values[8];
    UNROLLED for (int i = 0; i < 8; i++) {
        values[i] = byte_of(words.at[i / 4], i % 4) * as_float(exponent << 23);
    }
    store_values<8>(a.out, true, 8 * half, values);
}

#endif
