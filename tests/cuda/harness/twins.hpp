/* Host twins of plugins/cuda/kernels/instructions.cuh. The layouts of ldmatrix and mma follow the
 * formulas of the PTX ISA, "Matrix Fragments for mma.m16n8k16 with floating point type". */
#ifndef RT_HARNESS_TWINS_HPP
#define RT_HARNESS_TWINS_HPP

#include "machine.hpp"

#include <cmath>
#include <cstring>

#define DEVICE static inline
#define UNROLLED
#define NOT_UNROLLED

#define KERNEL_FROM(architecture, name, type, threads)                                             \
    static void name(const type &a);                                                               \
    static const bool name##_is_registered = harness::register_kernel(                             \
        {#name, [](const void *arguments) { name(*(const type *)arguments); }, sizeof(type),       \
         threads, architecture});                                                                  \
    static void name(const type &a)
#define KERNEL(name, type, threads, blocks) KERNEL_FROM(0, name, type, threads)
#define AMPERE_KERNEL(name, type, threads, blocks) KERNEL_FROM(80, name, type, threads)

#define threadIdx (harness::now.thread)
#define blockIdx (harness::now.block)
#define blockDim (harness::now.block_size)
#define gridDim (harness::now.grid_size)

/* The caller's line tells one instruction from another. */
#define AT_LINE int line = __builtin_LINE()

template <typename T> DEVICE T load(const T *from, AT_LINE) {
    T value;
    harness::read(from, &value, sizeof value, line);
    return value;
}

template <typename T> DEVICE void store(T *to, T value, AT_LINE) {
    harness::write(to, &value, sizeof value, line);
}

template <typename T> DEVICE T load_streaming(const T *from, AT_LINE) { return load(from, line); }

/* As a copy would, so that it races with no other such. */
DEVICE void store_if_larger(int32_t *to, int32_t value) {
    int32_t held;
    harness::read_block((uintptr_t)to, &held, sizeof held);
    harness::write_block((uintptr_t)to, value > held ? &value : &held, sizeof held);
}

DEVICE void prefetch(const void *place) { harness::check_range((uintptr_t)place, 1); }
DEVICE char *shared_memory() { return harness::shared_base(); }

DEVICE float as_float(uint32_t bits) { return __builtin_bit_cast(float, bits); }
DEVICE uint32_t as_bits(float value) { return __builtin_bit_cast(uint32_t, value); }
DEVICE int count_ones(uint32_t bits) { return __builtin_popcount(bits); }

DEVICE uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t choice) {
    const uint64_t both = low | (uint64_t)high << 32;
    uint32_t picked = 0;
    for (int i = 0; i < 4; i++) {
        picked |= (uint32_t)(both >> 8 * (choice >> 4 * i & 7) & 0xFF) << 8 * i;
    }
    return picked;
}

DEVICE uint32_t round_pair(float low, float high) {
    const auto rounded = [](float value) {
        return value != value ? 0x7FFFU
                              : (as_bits(value) + 0x7FFFU + (as_bits(value) >> 16 & 1)) >> 16;
    };
    return rounded(low) | rounded(high) << 16;
}

DEVICE float fp16_value(uint32_t bits) {
    const float size = (bits & 0x7C00) == 0x7C00 ? as_float(0x7F800000U | (bits & 0x3FF))
                                                 : as_float((bits & 0x7FFF) << 13) * 0x1p112F;
    return (bits & 0x8000) != 0 ? -size : size;
}

DEVICE uint32_t round_fp16_pair(float low, float high) {
    harness::require_ampere("fp16");
    const auto rounded = [](float value) -> uint32_t {
        const float size = fabsf(value);
        if (!(size < 65520)) {
            return value != value ? 0x7FFF : value > 0 ? 0x7C00 : 0xFC00;
        }
        const int exponent = size < 0x1p-14F ? -14 : ilogbf(size);
        return (as_bits(value) >> 31 << 15) + ((uint32_t)(exponent + 14) << 10) +
               (uint32_t)lrintf(ldexpf(size, 10 - exponent));
    };
    return rounded(low) | rounded(high) << 16;
}

DEVICE uint32_t subtract_fp16_pairs(uint32_t from, uint32_t taken) {
    return round_fp16_pair(fp16_value(from) - fp16_value(taken),
                           fp16_value(from >> 16) - fp16_value(taken >> 16));
}

DEVICE float larger_or_nan(float a, float b) {
    return a != a || b != b ? as_float(0x7FFFFFFF) : fmaxf(a, b);
}

DEVICE float fast_exp2(float x) { return x < -126 ? 0 : exp2f(x); }

DEVICE float fast_inverse(float x) { return fabsf(x) > 0x1p126F ? 0 : 1 / x; }

DEVICE void sync_block(AT_LINE) { harness::meet_block(line); }
DEVICE void sync_warp(AT_LINE) { harness::order_warp(line); }

DEVICE uint32_t votes_of(bool vote, AT_LINE) {
    const harness::offer *all = harness::meet_warp(line, {{vote}});
    uint32_t votes = 0;
    for (int lane = 0; lane < harness::LANES; lane++) {
        votes |= all[lane].words[0] << lane;
    }
    return votes;
}

template <typename T> DEVICE T shuffle(T value, int lane, AT_LINE) {
    harness::offer own = {};
    memcpy(own.words, &value, sizeof value);
    memcpy(&value, harness::meet_warp(line, own)[lane & 31].words, sizeof value);
    return value;
}

template <typename T> DEVICE T shuffle_xor(T value, int mask, AT_LINE) {
    return shuffle(value, (int)threadIdx.x ^ mask, line);
}

template <bool TRANSPOSED> DEVICE void load_matrices(uint32_t (&out)[4], const void *row, AT_LINE) {
    harness::require_ampere("load_matrices");
    harness::offer own = {};
    harness::shared_read((uintptr_t)row - (uintptr_t)shared_memory(), own.words, 16, line);
    const harness::offer *rows = harness::meet_warp(line, own);
    const unsigned group = threadIdx.x % 32 / 4;
    const unsigned member = threadIdx.x % 4;
    for (unsigned m = 0; m < 4; m++) {
        out[m] = 0;
        for (unsigned i = 0; i < 2; i++) {
            const unsigned r = TRANSPOSED ? 2 * member + i : group;
            const unsigned c = TRANSPOSED ? group : 2 * member + i;
            out[m] |= (rows[8 * m + r].words[c / 2] >> c % 2 * 16 & 0xFFFF) << 16 * i;
        }
    }
}

template <bool FP16 = false>
DEVICE void multiply_add(float (&sums)[4], const uint32_t (&left)[4], uint32_t right_top,
                         uint32_t right_bottom, AT_LINE) {
    harness::require_ampere("multiply_add");
    const harness::offer *all =
        harness::meet_warp(line, {{left[0], left[1], left[2], left[3], right_top, right_bottom}});
    /* Elements a0 to a7 and then b0 to b3, low half first. */
    const auto fragment = [&](unsigned group, unsigned member, unsigned i) {
        const uint32_t bits = all[4 * group + member].words[i / 2] >> i % 2 * 16;
        return FP16 ? fp16_value(bits) : as_float(bits << 16);
    };
    for (unsigned i = 0; i < 4; i++) {
        const unsigned row = threadIdx.x % 32 / 4 + (i < 2 ? 0 : 8);
        const unsigned column = threadIdx.x % 4 * 2 + (i & 1);
        for (unsigned k = 0; k < 16; k++) {
            const float a =
                fragment(row % 8, k % 8 / 2, (k & 1) + (row < 8 ? 0 : 2) + (k < 8 ? 0 : 4));
            const float b = fragment(column, k % 8 / 2, 8 + (k & 1) + (k < 8 ? 0 : 2));
            sums[i] += a * b;
        }
    }
}

DEVICE void copy_async(void *to, const void *from, bool present, AT_LINE) {
    harness::require_ampere("copy_async");
    harness::copy_async(to, from, present, line);
}
DEVICE void commit_copies() { harness::commit_copies(); }
template <int PENDING> DEVICE void wait_copies() { harness::wait_copies(PENDING); }

#endif
