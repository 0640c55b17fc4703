#include "ops/ops.h"

enum { X, GAIN, BIAS };

static bool check(op_call *call) {
    const rt_shape row = RT_SHAPE(op_extent(call, X, 1));
    return op_expect(call, X, RT_F32, RT_SHAPE(ANY, ANY)) && op_expect(call, GAIN, RT_F32, row) &&
           op_expect(call, BIAS, RT_F32, row) && op_yield(call, RT_F32, call->in[X].shape);
}

static rt_value mean(rt_graph *graph, rt_value x) {
    const rt_value sum = rt_reduce(graph, RT_BINARY_ADD, x);
    return rt_divide(graph, sum, rt_float(graph, (float)rt_extent(graph, x, 1)));
}

static void decompose(rt_graph *graph, graph_node *node) {
    rt_value x = node->inputs[X];
    if (node->attributes.norm.centred) {
        x = rt_subtract(graph, x, mean(graph, x));
    }
    const rt_value square = mean(graph, rt_multiply(graph, x, x));
    const rt_value padded = rt_add(graph, square, rt_float(graph, node->attributes.norm.epsilon));
    x = rt_divide(graph, x, rt_unary(graph, RT_UNARY_SQRT, padded));
    if (node->inputs[GAIN] != RT_NONE) {
        x = rt_multiply(graph, x, node->inputs[GAIN]);
    }
    if (node->inputs[BIAS] != RT_NONE) {
        x = rt_add(graph, x, node->inputs[BIAS]);
    }
    node->outputs[0] = x;
}

const op_definition op_norm = {
    .name = "norm", .inputs = {"x", "gain?", "bias?"}, .check = check, .decompose = decompose};
