/* The vector type of one instruction-set level. Every file in this folder is compiled once for each
 * level, with CPU_AVX512, CPU_AVX2 or CPU_PORTABLE defined. The code is written in the compiler's
 * generic vectors; only what they cannot say is an intrinsic, and all of those are here. */
#ifndef RT_CPU_VECTOR_H
#define RT_CPU_VECTOR_H

#include "cpu.h"

#if defined(CPU_AVX512)
#define AT_LEVEL(name) name##_avx512
#define LEVEL_NAME "avx512"
#define LANES 16
#define HAS_PAIR_PRODUCT 1
#elif defined(CPU_AVX2)
#define AT_LEVEL(name) name##_avx2
#define LEVEL_NAME "avx2"
#define LANES 8
#define HAS_PAIR_PRODUCT 0
#else
#define AT_LEVEL(name) name##_portable
#define LEVEL_NAME "portable"
#define LANES 4
#define HAS_PAIR_PRODUCT 0
#endif

#if LANES > 4
#include <immintrin.h>
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 32")

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef uint32_t vec_bits __attribute__((vector_size(4 * LANES)));
typedef uint16_t vec_halves __attribute__((vector_size(2 * LANES)));

/* x − 0 is x for every x, −0 included, so the compiler leaves only the broadcast. */
INLINE vec splat(float value) { return value - (vec){0}; }

/* a × b + c */
INLINE vec multiply_add(vec a, vec b, vec c) {
#if defined(CPU_AVX512)
    return _mm512_fmadd_ps(a, b, c);
#elif defined(CPU_AVX2)
    return _mm256_fmadd_ps(a, b, c);
#else
    return a * b + c;
#endif
}

#if HAS_PAIR_PRODUCT
/* Each lane of a and b holds two bf16 numbers. Adds both products to that lane of `sum`. */
INLINE vec add_pair_products(vec_bits a, vec_bits b, vec sum) {
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
}
#endif

INLINE float sum_lanes(vec x) {
#if defined(CPU_AVX512)
    return _mm512_reduce_add_ps(x);
#else
    typedef float four __attribute__((vector_size(16)));
#if defined(CPU_AVX2)
    four sums = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
#else
    four sums = x;
#endif
    sums += (four){sums[2], sums[3], sums[2], sums[3]};
    return sums[0] + sums[1];
#endif
}

INLINE vec load(const void *from) {
    vec x;
    memcpy(&x, from, sizeof x);
    return x;
}

INLINE void store(void *to, vec x) { memcpy(to, &x, sizeof x); }

/* `left` is how many numbers remain in the row. Lanes past the end load as `fill`. */
INLINE vec load_up_to(const float *from, int64_t left, float fill) {
    if (__builtin_expect(left >= LANES, 1)) {
        return load(from);
    }
    float lanes[LANES];
    for (int64_t i = 0; i < LANES; i++) {
        lanes[i] = i < left ? from[i] : fill;
    }
    return load(lanes);
}

INLINE void store_up_to(float *to, int64_t left, vec x) {
    if (__builtin_expect(left >= LANES, 1)) {
        store(to, x);
        return;
    }
    float lanes[LANES];
    store(lanes, x);
    for (int64_t i = 0; i < left; i++) {
        to[i] = lanes[i];
    }
}

/* `mask` is a comparison's result: all ones or all zeros in each lane. */
#define CHOOSE(mask, a, b)                                                                         \
    ((vec)(((vec_bits)(a) & (vec_bits)(mask)) | ((vec_bits)(b) & ~(vec_bits)(mask))))

/* The two bf16 numbers in each lane, as f32 */
INLINE vec low_halves(vec pairs) { return (vec)((vec_bits)pairs << 16); }
INLINE vec high_halves(vec pairs) { return (vec)((vec_bits)pairs & 0xFFFF0000U); }

/* As rt_bf16_round, with the result left in the high half of each lane. */
INLINE vec_bits round_to_bf16(vec x) {
    const vec_bits bits = (vec_bits)x;
    const vec_bits nearest = bits + 0x7FFFU + ((bits >> 16) & 1U);
    /* NOLINTNEXTLINE(misc-redundant-expression): the test for NaN */
    return (vec_bits)CHOOSE(x == x, nearest, bits | 0x400000U) & 0xFFFF0000U;
}

INLINE vec join_halves(vec low, vec high) {
    return (vec)(round_to_bf16(low) >> 16 | round_to_bf16(high));
}

/* Asks for the line `ahead` bytes on. It may lie past any object, which a prefetch allows and
 * pointer arithmetic does not. */
#define PREFETCH(address, ahead, locality)                                                         \
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */                                                \
    __builtin_prefetch((const void *)((uintptr_t)(address) + (uintptr_t)(ahead)), 0, locality)
enum { TO_L2 = 2, TO_L1 = 3 };

#endif
