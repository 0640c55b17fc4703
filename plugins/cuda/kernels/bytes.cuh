/* Numbers of eight bits. A byte holds its number plus 128. */
#ifndef RT_CUDA_BYTES_CUH
#define RT_CUDA_BYTES_CUH

#include "common.cuh"

/* As the last digits of 2²³, since converting an integer is four times as slow as adding. */
DEVICE float byte_of(uint32_t word, int index) {
    return as_float(pick_bytes(word, 0x4B000000U, 0x7440U + index)) - (8388608.0F + 128);
}

/* `peak` is the largest magnitude among the numbers that share a step, which is 1/127 of it. */
DEVICE uint32_t as_byte(float value, float peak) {
    return as_bits(fmaf(value, peak > 0 ? 127 / peak : 0, 12582912.0F + 128)) & 0xFFU;
}

/* Larger for a larger magnitude, and largest for NaN. */
DEVICE uint32_t magnitude_bits(float value) { return as_bits(value) & 0x7FFFFFFFU; }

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
