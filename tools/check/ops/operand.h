/* Calls of one primitive, and what they should give. */
#ifndef RT_CHECK_OPERAND_H
#define RT_CHECK_OPERAND_H

#include "check/cases.h"

typedef struct operand {
    const void *data;
    rt_dtype dtype;
    rt_shape shape;
    bool turned; /* `data` has the last two axes swapped */
} operand;

typedef struct call {
    rt_op op;
    rt_attributes attributes;
    operand in[5];
} call;

#define FLOATS(...)                                                                                \
    {                                                                                              \
        (const float[]){__VA_ARGS__}, RT_F32,                                                      \
            RT_SHAPE((int64_t)COUNT_OF(((float[]){__VA_ARGS__}))), false                           \
    }
#define INTEGERS(...)                                                                              \
    {                                                                                              \
        (const int32_t[]){__VA_ARGS__}, RT_I32,                                                    \
            RT_SHAPE((int64_t)COUNT_OF(((int32_t[]){__VA_ARGS__}))), false                         \
    }

/* More than a device may reach at once, with odd extents. */
#define LARGE_SHAPE RT_SHAPE(3, 131, 257)

operand as_matrix(operand flat, int64_t rows, bool turned);

/* Whole numbers from `least` to below `limit`, as f32 or i32; or numbers in [−1, 1). */
operand random_wholes(rt_dtype dtype, rt_shape shape, bool turned, int32_t least, int32_t limit);
operand random_operand(rt_shape shape, bool turned);

/* The elements in the order of the shape, whether or not the data is turned. */
double *elements_of(const operand *in);

/* The result comes back as f32 unless it is i32. */
void *run_call(call at, int64_t count);

/* The result must be exactly this. */
void expect(call at, operand expected);
void expect_elements(call at, rt_dtype dtype, const double *expected, int64_t count);

#endif
