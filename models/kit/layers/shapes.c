#include "layers/shapes.h"

rt_value layer_matrix(rt_graph *graph, rt_value x) {
    const rt_shape shape = rt_graph_shape(graph, x);
    const int64_t width = rt_extent(graph, x, -1);
    return rt_reshape(graph, x, RT_SHAPE(rt_shape_count(&shape) / width, width));
}

rt_value layer_ramp(rt_graph *graph, rt_dtype dtype, int32_t rank, int32_t axis, int64_t count,
                    double start, double step) {
    rt_shape line = {rank, {1, 1, 1, 1, 1, 1}};
    line.extent[axis] = count;
    return RT_ADD_OP(graph, RT_OP_IOTA, (.iota = {dtype, line, axis, start, step}), RT_NONE);
}

rt_value layer_sum(rt_graph *graph, rt_value x, int32_t axis) {
    x = rt_reduce(graph, RT_BINARY_ADD, rt_transpose(graph, x, axis, -1));
    return rt_transpose(graph, x, axis, -1);
}

rt_value layer_length(rt_graph *graph, rt_value x, int32_t axis, float epsilon) {
    const rt_value square = layer_sum(graph, rt_multiply(graph, x, x), axis);
    return rt_unary(graph, RT_UNARY_SQRT, rt_add(graph, square, rt_float(graph, epsilon)));
}

/* Past 20 it is x to the last bit. The usual form, with |x|, has the wrong slope at 0. */
rt_value layer_softplus(rt_graph *graph, rt_value x) {
    const rt_value power = rt_unary(graph, RT_UNARY_EXP, rt_min(graph, rt_float(graph, 20), x));
    return rt_max(graph, x,
                  rt_unary(graph, RT_UNARY_LOG, rt_add(graph, power, rt_float(graph, 1))));
}
