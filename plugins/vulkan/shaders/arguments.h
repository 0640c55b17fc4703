/* What the host's C and the shaders agree on. Each shader takes one of these structs as a uniform
 * block, so they hold only four-byte numbers, after any uvec4. Strides count elements. */
#ifndef RT_VULKAN_ARGUMENTS_H
#define RT_VULKAN_ARGUMENTS_H

#ifndef VULKAN
#include <stdint.h>
#include <sys/types.h> /* uint */
typedef uint32_t uvec4[4];
#endif

#define THREADS 64u /* in a workgroup, unless a shader says otherwise */
#define OUTPUT 7u   /* the binding that is written; those before it are read */

#define TILE 64u       /* a product's rows and columns in a workgroup */
#define STRIP 8u       /* columns of a packed weight that lie together */
#define DEPTH_UNIT 32u /* a packed weight's depth is padded to a multiple */
#define QUERY_TILE 64u
#define KEY_TILE 32u /* and the channels that attention takes at a time */

#define PROBE_LOOP 0u
#define PROBE_ARITHMETIC 1u
#define PROBE_MEMORY 2u

/* As in rt/tensor.h and rt/op.h; emit.h checks that. */
#define TYPE_F32 0u
#define TYPE_BF16 1u
#define TYPE_I32 2u
#define TYPE_Q8 3u
#define FUNCTION_ADD 0u
#define FUNCTION_MIN 4u
#define FUNCTION_MAX 5u
#define FUNCTION_LESS 6u
#define ACTIVATION_RELU 1u
#define ACTIVATION_SILU 2u
#define ACTIVATION_GELU 3u

/* It numbers `count` places, with the last axis the fastest. An op that works along an axis leaves
 * that out, and its places are then lines. */
struct primitive_arguments {
    uvec4 near_axes[6]; /* the extent, and the strides of inputs 0 to 2 */
    uvec4 far_axes[6];  /* the strides of inputs 3 and 4 and of the output */
    uvec4 along;        /* the strides along the axis: inputs 0 to 2, and the output */
    uvec4 across;       /* matmul: a's by row, b's by column, and the output's by row */
    uint count, rank;
    uint extent;        /* of a line */
    uint base, limit;   /* the indices that are within reach: [base, base + limit) */
    uint continues;     /* an earlier dispatch has begun this result */
    uint rows, columns; /* matmul */
};

struct row_arguments {
    uint rows, width; /* of the output */
    uint stride;      /* of x */
    uint has_gain, has_bias, centred;
    float epsilon;
    uint activation;
    uint size, table_rows, table_stride, position_stride; /* rope */
    uint seed_stride, record_stride, word_stride;         /* sample */
};

struct linear_arguments {
    uint rows, depth, width; /* the width is the output's */
    uint first_strip, strips, strip_pieces;
    uint x_stride, residual_stride;
    uint has_bias, has_residual, gated, activation;
    float scale;
};

struct attention_arguments {
    int queries, keys, sequences, reach, longest; /* the last two are −1 without their tensor */
    uint heads, groups, size, value_size;
    uint query_stride, key_stride, value_stride, query_offset_stride, key_offset_stride;
    uint relative_stride, bias_stride;
    uint causal, rounds;
    float scale;
};

struct cached_arguments {
    uint rows, heads, groups, size, pieces, capacity;
    uint group_pieces;                  /* of one slot */
    uint tile;                          /* rows a workgroup */
    uint slot_count, first_slot, slots; /* in all, and within reach */
    uint query_stride, key_stride, value_stride, slot_stride, position_stride;
    uint has_table, table_stride;
    float scale;
};

struct probe_arguments {
    uint rounds, pieces;
};

#endif
