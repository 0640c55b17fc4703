/* Element types, shapes and tensors. The structs here are passed by value and never change. */
#ifndef RT_TENSOR_H
#define RT_TENSOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define RT_MAX_RANK 6

typedef enum rt_dtype {
    RT_F32 = 0,
    RT_BF16 = 1,
    RT_I32 = 2,
    /* Integers of 8 and 4 bits with scales. These exist only in RT_LAYOUT_BACKEND. */
    RT_Q8 = 3,
    RT_Q4 = 4,
    /* Integers of 8 and 16 bits, in a basis that the backend may rotate. See RT_OP_LINEAR. */
    RT_R8 = 5,
    RT_R16 = 6,
} rt_dtype;

/* How weights, matrix inputs and caches are held. Sums are f32 in every precision. */
typedef enum rt_precision {
    RT_PRECISION_F32 = 0,
    RT_PRECISION_BF16 = 1,
    RT_PRECISION_INT8 = 2,
    RT_PRECISION_INT4 = 3,
} rt_precision;

static inline bool rt_precision_is_quantised(rt_precision precision) {
    return precision >= RT_PRECISION_INT8;
}

/* For what quantising harms most, such as a head: int8 for int4, bf16 for int8, and else the same.
 */
static inline rt_precision rt_precision_wider(rt_precision precision) {
    return rt_precision_is_quantised(precision) ? (rt_precision)(precision - 1) : precision;
}

static inline rt_dtype rt_precision_dtype(rt_precision precision) {
    static const rt_dtype types[] = {RT_F32, RT_BF16, RT_Q8, RT_Q4};
    return types[precision];
}

/* For each number, without scales. */
static inline double rt_precision_bytes(rt_precision precision) { return 4.0 / (1U << precision); }

typedef struct rt_shape {
    int32_t rank;
    int64_t extent[RT_MAX_RANK];
} rt_shape;

/* RT_SHAPE(rows, width) */
#define RT_SHAPE(...)                                                                              \
    ((rt_shape){(int32_t)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})

/* A block of device memory. Only the backend that allocated it knows what the handle means. */
typedef struct rt_buffer rt_buffer;

typedef enum rt_layout {
    RT_LAYOUT_ABSENT = 0,  /* an optional input that was left out */
    RT_LAYOUT_STRIDED = 1, /* element i is at offset + size × Σ i[axis] × stride[axis] */
    RT_LAYOUT_BACKEND = 2, /* a packed weight or a cache, laid out as the backend chose */
} rt_layout;

typedef struct rt_tensor {
    rt_layout layout;
    rt_dtype dtype;
    rt_shape shape;
    int64_t stride[RT_MAX_RANK]; /* in elements, never negative; 0 along a broadcast axis */
    rt_buffer *buffer;
    uint64_t offset; /* in bytes */
    uint64_t bytes;  /* from the offset to the end of the last element */
} rt_tensor;

static inline bool rt_dtype_is_quantised(rt_dtype dtype) { return dtype >= RT_Q8; }

/* Of a type that is not quantised. */
static inline size_t rt_dtype_size(rt_dtype dtype) { return dtype == RT_BF16 ? 2 : 4; }

static inline int64_t rt_shape_count(const rt_shape *shape) {
    int64_t count = 1;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        count *= shape->extent[axis];
    }
    return count;
}

static inline bool rt_shape_equal(const rt_shape *a, const rt_shape *b) {
    return a->rank == b->rank &&
           memcmp(a->extent, b->extent, (size_t)a->rank * sizeof a->extent[0]) == 0;
}

/* True if the elements lie in row-major order with no gaps. */
static inline bool rt_tensor_is_dense(const rt_tensor *tensor) {
    int64_t expected = 1;
    for (int32_t axis = tensor->shape.rank - 1; axis >= 0; axis--) {
        if (tensor->shape.extent[axis] != 1 && tensor->stride[axis] != expected) {
            return false;
        }
        expected *= tensor->shape.extent[axis];
    }
    return true;
}

static inline float rt_bf16_widen(uint16_t half) {
    const uint32_t bits = (uint32_t)half << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Rounds to nearest, ties to even. A NaN stays a NaN. */
static inline uint16_t rt_bf16_round(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    const uint32_t rounded = bits + 0x7FFFU + ((bits >> 16) & 1U);
    return (uint16_t)(((bits & 0x7FFFFFFFU) > 0x7F800000U ? bits | 0x400000U : rounded) >> 16);
}

#endif
