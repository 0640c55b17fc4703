/* Passes over a buffer, for timing the device. */
#ifndef RT_CUDA_SWEEP_CUH
#define RT_CUDA_SWEEP_CUH

#include "common.cuh"

/* Numbers in [−1, 1) that bf16 holds exactly, 16 bytes a thread. */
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
    UNROLLED for (int i = 0; i < 8; i++) { values[i] = (float)(bits >> 8 * i & 255) / 128 - 1; }
    if (a.narrow) {
        store_values<8>(a.data, true, 8 * thread_place(), values);
    } else {
        store_values<4>(a.data, false, 4 * thread_place(), values);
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
