/* Passes over a buffer, for timing the device and for trying kernels. */
#ifndef RT_CUDA_SWEEP_CUH
#define RT_CUDA_SWEEP_CUH

#include "bytes.cuh"

/* 256 numbers in equal steps from the least up to the most, 16 bytes a thread. */
KERNEL(fill_noise, sweep_arguments, BLOCK, 1) {
    if (thread_place() >= a.count) {
        return;
    }
    uint64_t bits = a.seed + (uint64_t)thread_place() + 1;
    for (int round = 0; round < 3; round++) {
        bits *= UINT64_C(0x9E3779B97F4A7C15);
        bits ^= bits >> 32;
    }
    float values[8];
    UNROLLED for (int i = 0; i < 8; i++) {
        values[i] = a.least + (float)(bits >> 8 * i & 255) * ((a.most - a.least) / 256);
    }
    if (a.dtype == RT_BF16) {
        store_values<8>(a.data, true, 8 * thread_place(), values);
    } else if (a.dtype == RT_F32) {
        store_values<4>(a.data, false, 4 * thread_place(), values);
    } else {
        store((pack<uint64_t, 2> *)a.data + thread_place(),
              {{bits, bits * UINT64_C(0x9E3779B97F4A7C15)}});
    }
}

/* Each block gives the deviation of its share. */
KERNEL(compare, compare_arguments, BLOCK, 1) {
    const auto number = [&](const void *data, int64_t at) {
        return a.dtype == RT_Q8 ? byte_of(load((const uint8_t *)data + at), 0)
                                : element({(void *)data, 0, a.dtype == RT_BF16}, 0, at);
    };
    deviation own = {};
    for (int64_t at = thread_place(); at < a.count; at += (int64_t)gridDim.x * blockDim.x) {
        if (a.skipped_columns > 0 && at % a.width < a.skipped_columns) {
            continue;
        }
        const float expected = number(a.expected, at);
        const float error = fabsf(number(a.found, at) - expected);
        own.largest_error = fmaxf(own.largest_error, error < INFINITY ? error : INFINITY);
        own.largest = fmaxf(own.largest, fabsf(expected));
        own.squared_error += error * error;
        own.squared += expected * expected;
    }
    const pack<float, 4> all = {
        {fold_block<taking_larger>(own.largest_error), fold_block<taking_larger>(own.largest),
         fold_block<adding>(own.squared_error), fold_block<adding>(own.squared)}};
    if (threadIdx.x == 0) {
        store((pack<float, 4> *)a.by_block + blockIdx.x, all);
    }
}

/* Reads everything, with eight loads in flight a thread. The count is a multiple of 8 × BLOCK.
 * Noise never triggers the store, which is there so that the compiler keeps the loads. */
KERNEL(read_all, sweep_arguments, BLOCK, 4) {
    piece *first = (piece *)a.data + (int64_t)blockIdx.x * 8 * BLOCK + threadIdx.x;
    piece pieces[8];
    UNROLLED for (int i = 0; i < 8; i++) { pieces[i] = load_streaming(first + i * BLOCK); }
    uint32_t common = UINT32_MAX;
    UNROLLED for (int i = 0; i < 32; i++) { common &= pieces[i / 4].at[i % 4]; }
    if (common == UINT32_MAX) {
        store(first, pieces[1]);
    }
}

#endif
