/* Kernels include this too. */
#ifndef RT_PLUGINS_WALK_H
#define RT_PLUGINS_WALK_H

#include "rt/tensor.h"

enum { WALK_OPERANDS = 6 };

/* Numbers `count` places, and gives each operand's offset at each. The last axis is the fastest. */
typedef struct walk {
    int64_t count;
    int32_t rank;
    int64_t extent[RT_MAX_RANK];
    int64_t stride[WALK_OPERANDS][RT_MAX_RANK];
} walk;

/* Walks `shape` for `count` operands, leaving out axis `skipped` (−1 for none). An operand's
 * strides may be NULL for zeros. */
walk walk_over(const rt_shape *shape, int32_t skipped, const int64_t *const *strides,
               int32_t count);

#endif
