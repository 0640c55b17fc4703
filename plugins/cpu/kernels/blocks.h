/* How the linear op's weights and inputs become integers. The depth is cut into blocks, each with a
 * scale of its own, so that an outlier coarsens only its own block. A block's products are summed
 * exactly.
 *
 * A group is 16 words, and part k of its word j is number j + 16k. A weight's block is its groups'
 * words and then one more, which is an f32 scale in all but q4.
 *
 * q8 has one group of bytes in a block. The scale is the least that keeps every number within ±127
 * and the Euclidean norm of each half of the block within 181. By Cauchy and Schwarz, the product
 * of two halves is then within 181² < 2¹⁵, so AVX2 can sum a whole block in 16 bits and need not
 * widen each product. For inputs, |x[j]| + |x[j + 16]| is kept within 128 too, so that vpmaddubsw
 * cannot saturate.
 *
 * q4 has q8's inputs. Its words 2j and 2j + 1 share one as its low and high nibbles, and the last
 * word is a bf16 scale and (high half) the bf16 value of nibble 0.
 *
 * r8 has up to LONG_BLOCK groups of bytes, so that scaling costs next to nothing. Each group is
 * first turned by a Hadamard matrix, which spreads its outliers. Sums are within 512 × 127² < 2²³.
 *
 * r16 has up to LONG_BLOCK groups of shorts, scaled to a Euclidean norm of SHORT_LIMIT. Rounding
 * 256 numbers adds at most 8 to that. So each fits in 16 bits, and any sum of products is within
 * 32,708² < 2³⁰. The error is about 1/7,000 of the norm, where bf16's is 1/600. */
#ifndef RT_CPU_BLOCKS_H
#define RT_CPU_BLOCKS_H

#include "kernels/integers.h"
#include "kernels/level.h"

enum { GROUP_WORDS = 16, GROUP_BYTES = 4 * GROUP_WORDS, LONG_BLOCK = 8 };

/* Only a block's first group has the scale and the number after it. */
typedef struct input_group {
    uint32_t words[GROUP_WORDS];
    float scale;
    union {
        uint32_t start; /* for q8 and r8: see offset_correction */
        float total;    /* for q4: the sum of the rounded inputs */
    };
} input_group;

INLINE int64_t group_inputs(rt_dtype dtype) { return GROUP_BYTES / (dtype == RT_R16 ? 2 : 1); }
INLINE int64_t group_depth(rt_dtype dtype) { return GROUP_WORDS / (dtype == RT_Q4 ? 2 : 1); }
INLINE int64_t block_groups(rt_dtype dtype) {
    return dtype == RT_R8 || dtype == RT_R16 ? LONG_BLOCK : 1;
}

/* Whether a block's sums start from the inputs' `start` */
INLINE bool is_offset(rt_dtype dtype) { return dtype == RT_Q8 || dtype == RT_R8; }

/* Adds a block's exact products to `sum`. `scales` is the last word of each column's block. */
INLINE vec add_block(const input_group *x, vec_bits products, vec scales, rt_dtype dtype, vec sum) {
    const vec whole = dtype == RT_R16 ? to_floats(products) : byte_sums(products);
    sum =
        multiply_add(whole * (dtype == RT_Q4 ? low_halves(scales) : scales), splat(x->scale), sum);
    return dtype == RT_Q4 ? multiply_add(high_halves(scales), splat(x->total), sum) : sum;
}

/* Turns a row of f32, which has zeros to the end of its last group, into its words, in place. */
void AT_LEVEL(quantise_weights)(float *row, int64_t inputs, rt_dtype dtype);

/* Writes [groups][rows] for weights of `dtype`. */
void AT_LEVEL(quantise_inputs)(const cpu_tensor *x, cpu_range rows, rt_dtype dtype,
                               input_group *staged);

/* The same two for r8 and r16 (long_blocks.c) */
void AT_LEVEL(quantise_long_weights)(float *row, int64_t inputs, rt_dtype dtype);
void AT_LEVEL(quantise_long_inputs)(const cpu_tensor *x, cpu_range rows, rt_dtype dtype,
                                    input_group *staged);

#endif
