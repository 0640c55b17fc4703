/* Vectors of integers, four bytes or two shorts to a lane, and their products.
 *
 * A lane's sum is 32 bits. But without HAS_BYTE_PRODUCT, that of bytes is two sums of 16 bits, for
 * the lane's first two bytes and its last two. Sums wrap, so only their final values must fit, and
 * blocks.h makes sure that they do. */
#ifndef RT_CPU_INTEGERS_H
#define RT_CPU_INTEGERS_H

#include "kernels/vector.h"

typedef int32_t vec_ints __attribute__((vector_size(4 * LANES)));
typedef uint16_t vec_shorts __attribute__((vector_size(4 * LANES)));
typedef int16_t vec_signed_shorts __attribute__((vector_size(4 * LANES)));

/* x86 multiplies unsigned bytes by signed ones, so a signed weight is held with this added. */
#if defined(CPU_NEON)
#define WEIGHT_OFFSET 0U
#else
#define WEIGHT_OFFSET 128U
#endif

#define BYTE_OFFSETS (WEIGHT_OFFSET * 0x01010101U)

enum { BYTE_LIMIT = 127, SHORT_LIMIT = 32700 };

/* A scale is made for no smaller a magnitude, so that neither it nor its inverse is subnormal. */
#define LEAST_PEAK 0x1p-100F

INLINE vec_bits splat_word(const void *from) {
#if LANES == 8
    /* GCC would else load several words at once and shuffle them, on the pipes that multiply. */
    return (vec_bits)_mm256_broadcast_ss(from);
#else
    uint32_t word;
    memcpy(&word, from, sizeof word);
    return (vec_bits){0} + word;
#endif
}

/* A word of inputs for add_byte_products, which on Arm takes it from one lane. */
INLINE vec_bits load_inputs(const uint32_t *word) {
#if defined(CPU_NEON)
    vec_bits first_lane;
    __asm__("ldr %s0, %1" : "=w"(first_lane) : "m"(*word));
    return first_lane;
#else
    return splat_word(word);
#endif
}

/* As in add_product, assembly keeps the sums in their registers. */
#if defined(CPU_EMULATED) || LANES == 4
#elif HAS_BYTE_PRODUCT && LANES == 16
#define ADD_PRODUCTS(fused, multiply, add, a, b, sum)                                              \
    __asm__ volatile(fused " %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
#elif HAS_BYTE_PRODUCT
#define ADD_PRODUCTS(fused, multiply, add, a, b, sum)                                              \
    __asm__ volatile("%{vex%} " fused " %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b))
#else
#define ADD_PRODUCTS(fused, multiply, add, a, b, sum)                                              \
    vec_bits products;                                                                             \
    __asm__ volatile(multiply " %3, %2, %1\n\t" add " %1, %0, %0"                                  \
                     : "+v"(sum), "=&v"(products)                                                  \
                     : "v"(a), "v"(b))
#endif

INLINE vec_ints low_shorts(vec_bits pairs) { return (vec_ints)(pairs << 16) >> 16; }
INLINE vec_ints high_shorts(vec_bits pairs) { return (vec_ints)pairs >> 16; }

INLINE vec_bits add_short_products(vec_bits a, vec_bits b, vec_bits sum) {
#ifdef ADD_PRODUCTS
    ADD_PRODUCTS("vpdpwssd", "vpmaddwd", "vpaddd", a, b, sum);
    return sum;
#else
    return sum + (vec_bits)(low_shorts(a) * low_shorts(b)) +
           (vec_bits)(high_shorts(a) * high_shorts(b));
#endif
}

/* The same, for a tile that has no register left for `b`. */
INLINE vec_bits add_short_products_from(vec_bits a, const vec *b, vec_bits sum) {
#if LANES == 8 && !HAS_BYTE_PRODUCT
    vec_bits products;
    __asm__ volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
                     : "+x"(sum), "=&x"(products)
                     : "x"(a), "m"(*b));
    return sum;
#else
    return add_short_products(a, (vec_bits)*b, sum);
#endif
}

/* The magnitudes of two inputs that share a 16-bit sum must add up to at most 128. */
INLINE vec_bits add_byte_products(vec_bits weights, vec_bits inputs, vec_bits sum) {
#ifdef ADD_PRODUCTS
    ADD_PRODUCTS("vpdpbusd", "vpmaddubsw", "vpaddw", weights, inputs, sum);
    return sum;
#elif defined(CPU_NEON)
    return (vec_bits)vdotq_laneq_s32((int32x4_t)sum, (int8x16_t)weights, (int8x16_t)inputs, 0);
#elif HAS_BYTE_PRODUCT
    return (vec_bits)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)weights, (__m512i)inputs);
#else
    const vec_shorts even = (vec_shorts)((vec_signed_shorts)((vec_shorts)inputs << 8) >> 8);
    const vec_shorts odd = (vec_shorts)((vec_signed_shorts)inputs >> 8);
    vec_shorts total = (vec_shorts)sum + ((vec_shorts)weights & 0xFF) * even;
    total += ((vec_shorts)weights >> 8) * odd;
    return (vec_bits)total;
#endif
}

/* A step of a Hadamard transform */
INLINE void butterfly(vec *x, int span) {
    const vec sum = x[0] + x[span];
    x[span] = x[0] - x[span];
    x[0] = sum;
}

INLINE vec to_floats(vec_bits integers) { return __builtin_convertvector((vec_ints)integers, vec); }

/* What add_byte_products has summed in each lane */
INLINE vec byte_sums(vec_bits sum) {
#if HAS_BYTE_PRODUCT
    return to_floats(sum);
#elif defined(ADD_PRODUCTS) && LANES == 16
    return to_floats((vec_bits)_mm512_madd_epi16((__m512i)sum, _mm512_set1_epi16(1)));
#elif defined(ADD_PRODUCTS)
    return to_floats((vec_bits)_mm256_madd_epi16((__m256i)sum, _mm256_set1_epi16(1)));
#else
    return to_floats((vec_bits)(low_shorts(sum) + high_shorts(sum)));
#endif
}

/* A lane to start from that takes WEIGHT_OFFSET out again, given the totals of the inputs that its
 * first two bytes and its last two will meet. */
INLINE uint32_t offset_correction(uint32_t first, uint32_t second) {
    const uint32_t terms = HAS_BYTE_PRODUCT ? first + second : first;
    const uint32_t low = (0U - terms) * WEIGHT_OFFSET;
    return HAS_BYTE_PRODUCT ? low : (low & 0xFFFFU) | (0U - second) * WEIGHT_OFFSET << 16;
}

/* The nearest integer, ties to even, in the low 16 bits of each lane. */
INLINE vec_bits round_to_integers(vec x) { return (vec_bits)(x + 0x1.8p23F); }

INLINE vec_bits round_product(vec x, vec factor) {
    return (vec_bits)multiply_add(x, factor, splat(0x1.8p23F));
}

/* Each lane's low 16 bits of both */
INLINE vec_bits join_shorts(vec_bits low, vec_bits high) { return (low & 0xFFFFU) | high << 16; }

/* Each lane's low byte of four vectors that lie `step` apart */
INLINE vec_bits join_bytes(const vec_bits *q, int64_t step) {
    const vec_bits even = join_shorts(q[0], q[2 * step]);
    const vec_bits odd = join_shorts(q[step], q[3 * step]);
    return (even & 0x00FF00FFU) | (vec_bits)((vec_shorts)odd << 8);
}

/* LANES signed bytes, as f32 */
INLINE vec load_bytes(const char *from) {
#if LANES == 16
    __m128i bytes;
    memcpy(&bytes, from, sizeof bytes);
    return __builtin_convertvector((vec_ints)_mm512_cvtepi8_epi32(bytes), vec);
#elif LANES == 8
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadu_si64(from)));
#else
    const vec_bits shifts = {1U << 24, 1U << 16, 1U << 8, 1U};
    return __builtin_convertvector((vec_ints)(splat_word(from) * shifts) >> 24, vec);
#endif
}

/* x must be within ±32,767. */
INLINE void store_as_shorts(char *to, vec x) {
#if LANES == 8
    const __m256i words = _mm256_cvtps_epi32(x);
    const __m128i shorts =
        _mm_packs_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
#else
    const vec_halves shorts = __builtin_convertvector(round_to_integers(x), vec_halves);
#endif
    memcpy(to, &shorts, sizeof shorts);
}

/* x must be within ±127. */
INLINE void store_as_bytes(char *to, vec x) {
#if LANES == 16
    const __m128i bytes = _mm512_cvtepi32_epi8((__m512i)round_to_integers(x));
    memcpy(to, &bytes, sizeof bytes);
#elif LANES == 8
    __m128i shorts;
    store_as_shorts((char *)&shorts, x);
    _mm_storeu_si64(to, _mm_packs_epi16(shorts, shorts));
#else
    typedef int8_t vec_lane_bytes __attribute__((vector_size(LANES)));
    const vec_lane_bytes bytes =
        __builtin_convertvector((vec_ints)round_to_integers(x), vec_lane_bytes);
    memcpy(to, &bytes, sizeof bytes);
#endif
}

#endif
