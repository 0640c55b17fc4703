/* Stands in for the compiler's header, so that the AVX-512 and AMX kernels' own source runs on any
 * machine. It shows that their layouts, tails and sums are right. It says nothing of their speed.
 */
#ifndef RT_TESTS_IMMINTRIN_H
#define RT_TESTS_IMMINTRIN_H

#include <math.h>
#include <stdint.h>
#include <string.h>

/* NOLINTBEGIN(bugprone-reserved-identifier) */
typedef float __m128 __attribute__((vector_size(16)));
typedef float __m256 __attribute__((vector_size(32)));
typedef float __m512 __attribute__((vector_size(64)));
typedef long long __m128i __attribute__((vector_size(16)));
typedef long long __m512i __attribute__((vector_size(64)));
typedef uint16_t __m256bh __attribute__((vector_size(32)));
typedef uint16_t __m512bh __attribute__((vector_size(64)));

static inline __m128 _mm256_extractf128_ps(__m256 x, int half) {
    __m128 halves[2];
    memcpy(halves, &x, sizeof x);
    return halves[half];
}

static inline __m128 _mm256_castps256_ps128(__m256 x) { return _mm256_extractf128_ps(x, 0); }

static inline __m512i _mm512_mul_epu32(__m512i a, __m512i b) {
    for (int lane = 0; lane < 8; lane++) {
        const uint64_t product = (uint64_t)(uint32_t)a[lane] * (uint32_t)b[lane];
        a[lane] = (long long)product;
    }
    return a;
}

static inline __m128 _mm_max_ps(__m128 a, __m128 b) {
    for (int lane = 0; lane < 4; lane++) {
        b[lane] = a[lane] > b[lane] ? a[lane] : b[lane];
    }
    return b;
}

static __attribute__((noinline, unused)) __m512 _mm512_fmadd_ps(__m512 a, __m512 b, __m512 c) {
    for (int lane = 0; lane < 16; lane++) {
        c[lane] = fmaf(a[lane], b[lane], c[lane]);
    }
    return c;
}

static __attribute__((noinline, unused)) __m512 _mm512_max_ps(__m512 a, __m512 b) {
    for (int lane = 0; lane < 16; lane++) {
        b[lane] = a[lane] > b[lane] ? a[lane] : b[lane];
    }
    return b;
}

static __attribute__((noinline, unused)) __m512 _mm512_min_ps(__m512 a, __m512 b) {
    for (int lane = 0; lane < 16; lane++) {
        b[lane] = a[lane] < b[lane] ? a[lane] : b[lane];
    }
    return b;
}

static __attribute__((noinline, unused)) uint16_t _mm512_cmpnlt_ps_mask(__m512 a, __m512 b) {
    uint32_t mask = 0;
    for (int lane = 0; lane < 16; lane++) {
        mask |= a[lane] < b[lane] ? 0 : 1U << lane;
    }
    return (uint16_t)mask;
}

/* VSCALEFPS, for powers that a float can hold */
static __attribute__((noinline, unused)) __m512 _mm512_maskz_scalef_ps(uint16_t mask, __m512 x,
                                                                       __m512 powers) {
    for (int lane = 0; lane < 16; lane++) {
        x[lane] = mask >> lane & 1 ? x[lane] * exp2f(floorf(powers[lane])) : 0;
    }
    return x;
}

static inline float flushed(float x) { return fpclassify(x) == FP_SUBNORMAL ? copysignf(0, x) : x; }

static inline float widened(uint16_t half) {
    const uint32_t bits = (uint32_t)half << 16;
    float x;
    memcpy(&x, &bits, sizeof x);
    return flushed(x);
}

/* VDPBF16PS: the odd element's product and then the even one's, each fused with the sum, and
 * subnormal inputs and results taken as zero. */
static __attribute__((noinline, unused)) __m512 _mm512_dpbf16_ps(__m512 sum, __m512bh a,
                                                                 __m512bh b) {
    for (int element = 31; element >= 0; element--) {
        sum[element / 2] =
            flushed(fmaf(widened(a[element]), widened(b[element]), flushed(sum[element / 2])));
    }
    return sum;
}

/* VPDPBUSD: unsigned bytes of `a` by signed ones of `b`, four to a lane. The sum wraps. */
static __attribute__((noinline, unused)) __m512i _mm512_dpbusd_epi32(__m512i sum, __m512i a,
                                                                     __m512i b) {
    uint32_t lanes[16];
    uint8_t left[64];
    int8_t right[64];
    memcpy(lanes, &sum, sizeof sum);
    memcpy(left, &a, sizeof a);
    memcpy(right, &b, sizeof b);
    for (int element = 0; element < 64; element++) {
        lanes[element / 4] += (uint32_t)(left[element] * right[element]);
    }
    memcpy(&sum, lanes, sizeof sum);
    return sum;
}

static __attribute__((noinline, unused)) __m512i _mm512_cvtepi8_epi32(__m128i x) {
    typedef int8_t bytes __attribute__((vector_size(16)));
    typedef int32_t words __attribute__((vector_size(64)));
    return (__m512i) __builtin_convertvector((bytes)x, words);
}

static __attribute__((noinline, unused)) __m128i _mm512_cvtepi32_epi8(__m512i x) {
    typedef uint8_t bytes __attribute__((vector_size(16)));
    typedef uint32_t words __attribute__((vector_size(64)));
    return (__m128i) __builtin_convertvector((words)x, bytes);
}

static __attribute__((noinline, unused)) __m512 _mm512_mask_loadu_ps(__m512 others, uint16_t mask,
                                                                     const float *from) {
    for (int lane = 0; lane < 16; lane++) {
        others[lane] = mask >> lane & 1 ? from[lane] : others[lane];
    }
    return others;
}

static __attribute__((noinline, unused)) void _mm512_mask_storeu_ps(float *to, uint16_t mask,
                                                                    __m512 x) {
    for (int lane = 0; lane < 16; lane++) {
        if (mask >> lane & 1) {
            to[lane] = x[lane];
        }
    }
}

/* VCVTNEPS2BF16: ties go to even, a NaN is made quiet, and a subnormal input is taken as zero. */
static inline uint16_t narrowed(float x) {
    x = flushed(x);
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return (uint16_t)(isnan(x) ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

static __attribute__((noinline, unused)) __m256bh _mm512_cvtneps_pbh(__m512 x) {
    __m256bh halves;
    for (int lane = 0; lane < 16; lane++) {
        halves[lane] = narrowed(x[lane]);
    }
    return halves;
}

static __attribute__((noinline, unused)) __m512bh _mm512_cvtne2ps_pbh(__m512 last, __m512 first) {
    __m512bh halves;
    for (int lane = 0; lane < 16; lane++) {
        halves[lane] = narrowed(first[lane]);
        halves[16 + lane] = narrowed(last[lane]);
    }
    return halves;
}

static __attribute__((noinline, unused)) __m512i _mm512_permutexvar_epi16(__m512i picks,
                                                                          __m512i x) {
    __m512bh picked;
    for (int element = 0; element < 32; element++) {
        picked[element] = ((__m512bh)x)[((__m512bh)picks)[element] % 32];
    }
    return (__m512i)picked;
}
/* NOLINTEND(bugprone-reserved-identifier) */

#include "amx.h"

#endif
