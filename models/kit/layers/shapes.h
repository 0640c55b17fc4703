/* Arranging values: as a matrix, side by side, and with a step along an axis. */
#ifndef RT_KIT_SHAPES_H
#define RT_KIT_SHAPES_H

#include "rt/ops.h"

/* All axes but the last become the rows. */
rt_value layer_matrix(rt_graph *graph, rt_value x);

/* start + step × (the index along `axis`), with `count` along that axis and 1 along the rest */
rt_value layer_ramp(rt_graph *graph, rt_dtype dtype, int32_t rank, int32_t axis, int64_t count,
                    double start, double step);

/* Leaves the axis with extent 1. */
rt_value layer_sum(rt_graph *graph, rt_value x, int32_t axis);

/* √(the sum of squares along the axis + epsilon) */
rt_value layer_length(rt_graph *graph, rt_value x, int32_t axis, float epsilon);

static inline rt_value layer_scale(rt_graph *graph, rt_value x, double factor) {
    return rt_multiply(graph, x, rt_float(graph, (float)factor));
}

/* log(1 + eˣ) */
rt_value layer_softplus(rt_graph *graph, rt_value x);

#endif
