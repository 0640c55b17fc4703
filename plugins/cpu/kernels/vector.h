/* The vector type of one instruction-set level. The files in this folder are compiled once for each
 * level, with one of the CPU_ macros below defined. The code is written in the compiler's generic
 * vectors, with an intrinsic only for what they cannot say.
 *
 * A level that only adds multipliers to another has its own copy of whatever is named AT_LEVEL, and
 * shares whatever is named ON_VECTORS. */
#ifndef RT_CPU_VECTOR_H
#define RT_CPU_VECTOR_H

#include "cpu.h"

#if defined(CPU_AMX) || defined(CPU_AVX512)
#define ON_VECTORS(name) name##_avx512
#define LANES 16
#elif defined(CPU_AVX512VNNI) || defined(CPU_AVX512BW)
#define ON_VECTORS(name) name##_avx512bw
#define LANES 16
#elif defined(CPU_AVXVNNI) || defined(CPU_AVX2)
#define ON_VECTORS(name) name##_avx2
#define LANES 8
#elif defined(CPU_NEON)
#define ON_VECTORS(name) name##_neon
#define LANES 4
#else
#define ON_VECTORS(name) name##_portable
#define LANES 4
#endif

#if defined(CPU_AMX)
#define AT_LEVEL(name) name##_amx
#elif defined(CPU_AVX512VNNI)
#define AT_LEVEL(name) name##_avx512vnni
#elif defined(CPU_AVXVNNI)
#define AT_LEVEL(name) name##_avxvnni
#else
#define AT_LEVEL(name) ON_VECTORS(name)
#endif

#if LANES == 16 || defined(CPU_NEON)
#define REGISTERS 32
#else
#define REGISTERS 16
#endif

/* Matrix registers (matrices.h) */
#if defined(CPU_AMX)
#define HAS_MATRICES 1
#else
#define HAS_MATRICES 0
#endif

/* An instruction that adds the products of a pair of bf16 to each lane */
#if defined(CPU_AMX) || defined(CPU_AVX512)
#define HAS_PAIR_PRODUCT 1
#else
#define HAS_PAIR_PRODUCT 0
#endif

/* One that adds the products of four bytes to each lane */
#if HAS_PAIR_PRODUCT || defined(CPU_AVX512VNNI) || defined(CPU_AVXVNNI) || defined(CPU_NEON)
#define HAS_BYTE_PRODUCT 1
#else
#define HAS_BYTE_PRODUCT 0
#endif

/* Without bf16 products, x86 multiplies pairs of 16-bit integers up to twice as fast as f32. */
#define USES_SHORTS (LANES > 4 && !HAS_PAIR_PRODUCT)

#if LANES > 4
#include <immintrin.h>
#elif defined(CPU_NEON)
#include <arm_neon.h>
#endif

#define INLINE static inline __attribute__((always_inline))
#define ROLLED _Pragma("GCC unroll 1")
/* Unrolling changes no result, and with emulated instructions it compiles slowly. */
#ifdef CPU_EMULATED
#define UNROLLED ROLLED
#else
#define UNROLLED _Pragma("GCC unroll 32")
#endif

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef uint32_t vec_bits __attribute__((vector_size(4 * LANES)));
typedef float vec_four __attribute__((vector_size(16)));
typedef uint16_t vec_halves __attribute__((vector_size(2 * LANES)));

/* x − 0 is x for every x, −0 included, so the compiler leaves only the broadcast. */
INLINE vec splat(float value) { return value - (vec){0}; }

/* a × b + c */
INLINE vec multiply_add(vec a, vec b, vec c) {
#if LANES == 16
    return _mm512_fmadd_ps(a, b, c);
#elif LANES == 8
    return _mm256_fmadd_ps(a, b, c);
#elif defined(CPU_NEON)
    return vfmaq_f32(c, a, b);
#else
    return a * b + c;
#endif
}

/* multiply_add that leaves the sum where it is. With only 16 registers, GCC otherwise moves the
 * sums about and spills them. */
INLINE vec add_product(vec a, vec b, vec sum) {
#if LANES == 8
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
#else
    return multiply_add(a, b, sum);
#endif
}

INLINE vec_four fold_to_four(vec x) {
#if LANES == 16
    typedef float vec_eight __attribute__((vector_size(32)));
    const vec_eight eight = (vec_eight){x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7]} +
                            (vec_eight){x[8], x[9], x[10], x[11], x[12], x[13], x[14], x[15]};
    return _mm256_castps256_ps128(eight) + _mm256_extractf128_ps(eight, 1);
#elif LANES == 8
    return _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
#else
    return x;
#endif
}

INLINE float sum_lanes(vec x) {
    const vec_four four = fold_to_four(x);
    return (four[0] + four[2]) + (four[1] + four[3]);
}

/* sum_lanes of each of four vectors, with the shuffles shared. */
INLINE vec_four sum_lanes_of_four(const vec x[4]) {
    vec_four pairs[2];
    UNROLLED for (int64_t i = 0; i < 2; i++) {
        const vec_four a = fold_to_four(x[2 * i]);
        const vec_four b = fold_to_four(x[2 * i + 1]);
        pairs[i] = (vec_four){a[0], b[0], a[1], b[1]} + (vec_four){a[2], b[2], a[3], b[3]};
    }
    return (vec_four){pairs[0][0], pairs[0][1], pairs[1][0], pairs[1][1]} +
           (vec_four){pairs[0][2], pairs[0][3], pairs[1][2], pairs[1][3]};
}

INLINE vec load(const void *from) {
    vec x;
    memcpy(&x, from, sizeof x);
    return x;
}

INLINE void store(void *to, vec x) { memcpy(to, &x, sizeof x); }

/* A mask for a `count` under LANES, which may be negative */
INLINE uint16_t first_lanes(int64_t count) { return (uint16_t)((1U << larger(count, 0)) - 1); }

/* `left` is how many numbers remain in the row. Lanes past the end load as `fill`. */
INLINE vec load_up_to(const float *from, int64_t left, float fill) {
    if (__builtin_expect(left >= LANES, 1)) {
        return load(from);
    }
#if LANES == 16
    return _mm512_mask_loadu_ps(splat(fill), first_lanes(left), from);
#else
    float lanes[LANES];
    /* Written so that it cannot become a call, which would cost the callers their registers. */
    ROLLED for (int64_t i = 0; i < LANES; i++) { lanes[i] = i < left ? from[i] : fill; }
    return load(lanes);
#endif
}

INLINE void store_up_to(float *to, int64_t left, vec x) {
    if (__builtin_expect(left >= LANES, 1)) {
        store(to, x);
        return;
    }
#if LANES == 16
    _mm512_mask_storeu_ps(to, first_lanes(left), x);
#else
    float lanes[LANES];
    store(lanes, x);
    ROLLED for (int64_t i = 0; i < LANES; i++) {
        if (i < left) {
            to[i] = lanes[i];
        }
    }
#endif
}

/* `mask` is a comparison's result: all ones or all zeros in each lane. */
#define CHOOSE(mask, a, b)                                                                         \
    ((vec)(((vec_bits)(a) & (vec_bits)(mask)) | ((vec_bits)(b) & ~(vec_bits)(mask))))

/* `b` if either is a NaN */
INLINE vec larger_of(vec a, vec b) {
#if LANES == 16
    return _mm512_max_ps(a, b);
#elif LANES == 8
    return _mm256_max_ps(a, b);
#else
    return CHOOSE(a > b, a, b);
#endif
}

INLINE vec smaller_of(vec a, vec b) {
#if LANES == 16
    return _mm512_min_ps(a, b);
#elif LANES == 8
    return _mm256_min_ps(a, b);
#else
    return CHOOSE(a < b, a, b);
#endif
}

INLINE vec_four larger_of_four(vec_four a, vec_four b) {
#if LANES > 4
    return _mm_max_ps(a, b);
#else
    return larger_of(a, b);
#endif
}

INLINE vec square_root(vec x) {
#if LANES == 16 && !defined(CPU_EMULATED)
    return _mm512_sqrt_ps(x);
#elif LANES == 8
    return _mm256_sqrt_ps(x);
#else
    float lanes[LANES];
    store(lanes, x);
    ROLLED for (int i = 0; i < LANES; i++) { lanes[i] = __builtin_sqrtf(lanes[i]); }
    return load(lanes);
#endif
}

INLINE vec magnitude(vec x) { return (vec)((vec_bits)x & 0x7FFFFFFFU); }

/* A NaN may be passed over. */
INLINE float largest_lane(vec x) {
    vec_four parts[LANES / 4];
    memcpy(parts, &x, sizeof x);
    vec_four four = parts[0];
    UNROLLED for (int i = 1; i < LANES / 4; i++) { four = larger_of_four(four, parts[i]); }
    four = larger_of_four(four, (vec_four){four[2], four[3], four[0], four[1]});
    return four[0] > four[1] ? four[0] : four[1];
}

/* The two bf16 numbers in each lane, as f32 */
INLINE vec low_halves(vec pairs) { return (vec)((vec_bits)pairs << 16); }
INLINE vec high_halves(vec pairs) { return (vec)((vec_bits)pairs & 0xFFFF0000U); }

/* Adds the products of both halves to each lane of `sum`; one instruction with HAS_PAIR_PRODUCT. */
INLINE vec add_pair_products(vec a, vec b, vec sum) {
#if HAS_PAIR_PRODUCT
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
#else
    sum = multiply_add(low_halves(a), low_halves(b), sum);
    return multiply_add(high_halves(a), high_halves(b), sum);
#endif
}

/* As rt_bf16_round, with the result left in the high half of each lane. The first loses NaNs. */
INLINE vec_bits round_number_to_bf16(vec x) {
    const vec_bits bits = (vec_bits)x;
    return (bits + 0x7FFFU + ((bits >> 16) & 1U)) & 0xFFFF0000U;
}

INLINE vec_bits round_to_bf16(vec x) {
    /* NOLINTNEXTLINE(misc-redundant-expression): the test for NaN */
    return (vec_bits)CHOOSE(x == x, round_number_to_bf16(x),
                            ((vec_bits)x | 0x400000U) & 0xFFFF0000U);
}

/* In these two, the bf16 instructions take a subnormal number for zero. */
INLINE vec join_halves(vec low, vec high) {
#if HAS_PAIR_PRODUCT
    const vec_bits lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (vec)_mm512_permutexvar_epi16((__m512i)(lanes | (lanes + LANES) << 16),
                                         (__m512i)_mm512_cvtne2ps_pbh(high, low));
#else
    return (vec)(round_to_bf16(low) >> 16 | round_to_bf16(high));
#endif
}

INLINE void store_as_bf16(void *to, vec x) {
#if HAS_PAIR_PRODUCT
    const __m256bh halves = _mm512_cvtneps_pbh(x);
#else
    const vec_halves halves = __builtin_convertvector(round_to_bf16(x) >> 16, vec_halves);
#endif
    memcpy(to, &halves, sizeof halves);
}

/* Asks for the line `ahead` bytes on. It may lie past any object, which a prefetch allows and
 * pointer arithmetic does not. */
/* NOLINTBEGIN(performance-no-int-to-ptr) */
INLINE const void *beyond(const void *address, int64_t ahead) {
    return (const void *)((uintptr_t)address + (uintptr_t)ahead);
}
/* NOLINTEND(performance-no-int-to-ptr) */
#define PREFETCH(address, ahead, locality) __builtin_prefetch(beyond(address, ahead), 0, locality)
#define PREFETCH_TO_WRITE(address, ahead) __builtin_prefetch(beyond(address, ahead), 1, TO_L1)
enum { TO_L2 = 2, TO_L1 = 3 };

/* How far ahead as many rows again lie, or 0 if these are the last */
INLINE int64_t bytes_to_next_rows(const cpu_tensor *x, cpu_range rows) {
    return rows.end < x->extent[0] ? 4 * (rows.end - rows.begin) * x->stride[0] : 0;
}

#endif
