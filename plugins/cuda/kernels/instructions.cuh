/* Every instruction that C++ cannot express, and every access to memory. Kernels use nothing else
 * of CUDA's but threadIdx and its kin, so the test harness can run them by giving these host twins.
 *
 * Only an AMPERE_KERNEL may use the tensor cores, fp16 or the asynchronous copies. */
#ifndef RT_CUDA_INSTRUCTIONS_CUH
#define RT_CUDA_INSTRUCTIONS_CUH

#include <math.h>
#include <stdint.h>

/* N elements that one instruction moves. */
template <typename T, int N> struct alignas(sizeof(T) * N) pack { T at[N]; };

typedef pack<uint32_t, 4> piece;

#ifndef __CUDACC__
#include "harness/twins.hpp"
#else

#define DEVICE static __device__ __forceinline__
#define UNROLLED _Pragma("unroll")
#define NOT_UNROLLED _Pragma("unroll 1")

/* KERNEL(name, its argument's type, the most threads, the fewest blocks a multiprocessor must hold)
 * { ... }. The argument is called `a`. */
#define KERNEL(name, type, threads, blocks)                                                        \
    extern "C" __global__ void __launch_bounds__(threads, blocks)                                  \
        name(const __grid_constant__ type a)

/* The code for older cards has no such kernel, so a candidate that launches one does not suit them.
 * If a plain KERNEL needs Ampere, ptxas names the instruction and the build fails. */
#if __CUDA_ARCH__ >= 800
#define AMPERE_KERNEL KERNEL
#else
#include <cuda_bf16.h>
#define AMPERE_KERNEL(name, type, threads, blocks) [[maybe_unused]] DEVICE void name(const type &a)
#endif

/* Global or shared memory */

template <typename T> DEVICE T load(const T *from) { return *from; }
template <typename T> DEVICE void store(T *to, T value) { *to = value; }

/* From global memory, and first in line to leave the caches. */
template <int WORDS>
DEVICE pack<uint32_t, WORDS> load_streaming(const pack<uint32_t, WORDS> *from) {
    pack<uint32_t, WORDS> value;
    const size_t address = __cvta_generic_to_global(from);
    if constexpr (WORDS == 4) {
        asm volatile("ld.global.cs.v4.b32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(value.at[0]), "=r"(value.at[1]), "=r"(value.at[2]), "=r"(value.at[3])
                     : "l"(address));
    } else if constexpr (WORDS == 2) {
        asm volatile("ld.global.cs.v2.b32 {%0, %1}, [%2];"
                     : "=r"(value.at[0]), "=r"(value.at[1])
                     : "l"(address));
    } else {
        asm volatile("ld.global.cs.b32 %0, [%1];" : "=r"(value.at[0]) : "l"(address));
    }
    return value;
}

/* Leaves the larger number in global memory, whatever other threads do so at once. */
DEVICE void store_if_larger(int32_t *to, int32_t value) { atomicMax(to, value); }

/* Starts bringing a line of global memory into L2. */
DEVICE void prefetch(const void *place) {
    asm volatile("prefetch.global.L2 [%0];" : : "l"(__cvta_generic_to_global(place)));
}

DEVICE char *shared_memory() {
    extern __shared__ __align__(128) char memory[];
    return memory;
}

/* Numbers */

DEVICE float as_float(uint32_t bits) { return __uint_as_float(bits); }
DEVICE uint32_t as_bits(float value) { return __float_as_uint(value); }
DEVICE int count_ones(uint32_t bits) { return __popc(bits); }

/* Each of the four lowest hexadecimal digits of `choice` picks a byte: 0 to 3 from `low`, and 4 to
 * 7 from `high`. */
DEVICE uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t choice) {
    return __byte_perm(low, high, choice);
}

/* Two bf16, rounded to nearest even. */
DEVICE uint32_t round_pair(float low, float high) {
#if __CUDA_ARCH__ >= 800
    uint32_t pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
#else
    return __bfloat16_as_ushort(__float2bfloat16_rn(low)) |
           (uint32_t)__bfloat16_as_ushort(__float2bfloat16_rn(high)) << 16;
#endif
}

/* Two fp16, rounded likewise. */
DEVICE uint32_t round_fp16_pair(float low, float high) {
    uint32_t pair;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

DEVICE uint32_t subtract_fp16_pairs(uint32_t from, uint32_t taken) {
    uint32_t pair;
    asm("sub.f16x2 %0, %1, %2;" : "=r"(pair) : "r"(from), "r"(taken));
    return pair;
}

/* A NaN if either is. */
DEVICE float larger_or_nan(float a, float b) {
#if __CUDA_ARCH__ >= 800
    float result;
    asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
    return result;
#else
    return a != a || b != b ? as_float(0x7FFFFFFF) : fmaxf(a, b);
#endif
}

/* Within 2 ulp; results under 2⁻¹²⁶ become 0. */
DEVICE float fast_exp2(float x) {
    float y;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
    return y;
}

/* Within 1 ulp; results under 2⁻¹²⁶ become 0. */
DEVICE float fast_inverse(float x) {
    float y;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
    return y;
}

/* Collectives. Every thread of the warp, or of the block, must make the same call. */

DEVICE void sync_block() { __syncthreads(); }
DEVICE void sync_warp() { __syncwarp(); }
DEVICE uint32_t votes_of(bool vote) { return __ballot_sync(~0U, vote); }
template <typename T> DEVICE T shuffle(T value, int lane) { return __shfl_sync(~0U, value, lane); }
template <typename T> DEVICE T shuffle_xor(T value, int mask) {
    return __shfl_xor_sync(~0U, value, mask);
}

DEVICE uint32_t shared_address(const void *place) {
    return (uint32_t)__cvta_generic_to_shared(place);
}

/* Four 8×8 matrices of bf16. Lane 8m + r names row r of matrix m, and lane 4r + c gets that row's
 * columns 2c and 2c + 1 in out[m]; or, if TRANSPOSED, column r of rows 2c and 2c + 1. */
template <bool TRANSPOSED> DEVICE void load_matrices(uint32_t (&out)[4], const void *row) {
    if (TRANSPOSED) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                     : "r"(shared_address(row))
                     : "memory");
    } else {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                     : "r"(shared_address(row))
                     : "memory");
    }
}

/* sums [16, 8] += left [16, 16] × right [16, 8]. Lane 4r + c holds pairs that start at:
 *
 * - left: (r, 2c), (r + 8, 2c), (r, 2c + 8) and (r + 8, 2c + 8), along the row;
 * - right: (2c, r) and (2c + 8, r), down the column;
 * - sums: (r, 2c) and (r + 8, 2c), along the row.
 *
 * The operands are bf16, or fp16 if FP16. */
template <bool FP16 = false>
DEVICE void multiply_add(float (&sums)[4], const uint32_t (&left)[4], uint32_t right_top,
                         uint32_t right_bottom) {
#define MULTIPLY_ADD(type)                                                                         \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "                    \
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                 \
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                      \
                 : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right_top),         \
                   "r"(right_bottom))
    if constexpr (FP16) {
        MULTIPLY_ADD("f16");
    } else {
        MULTIPLY_ADD("bf16");
    }
#undef MULTIPLY_ADD
}

/* Asynchronous copies */

/* 16 bytes from global to shared memory, or zeros if not `present`. */
DEVICE void copy_async(void *to, const void *from, bool present) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :
                 : "r"(shared_address(to)), "l"(__cvta_generic_to_global(from)),
                   "r"(present ? 16 : 0)
                 : "memory");
}

DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/* Waits for all of this thread's groups but the newest PENDING. */
template <int PENDING> DEVICE void wait_copies() {
    asm volatile("cp.async.wait_group %0;" : : "n"(PENDING) : "memory");
}

#endif
#endif
