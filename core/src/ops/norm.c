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

static rt_value centred(rt_graph *graph, const graph_node *node, rt_value x) {
    return node->attributes.norm.centred ? rt_subtract(graph, x, mean(graph, x)) : x;
}

static rt_value root_mean_square(rt_graph *graph, const graph_node *node, rt_value x) {
    const rt_value square = mean(graph, rt_multiply(graph, x, x));
    const rt_value padded = rt_add(graph, square, rt_float(graph, node->attributes.norm.epsilon));
    return rt_unary(graph, RT_UNARY_SQRT, padded);
}

static rt_value gained(rt_graph *graph, const graph_node *node, rt_value x) {
    return node->inputs[GAIN] != RT_NONE ? rt_multiply(graph, x, node->inputs[GAIN]) : x;
}

static void decompose(rt_graph *graph, graph_node *node) {
    rt_value x = centred(graph, node, node->inputs[X]);
    x = gained(graph, node, rt_divide(graph, x, root_mean_square(graph, node, x)));
    node->outputs[0] = node->inputs[BIAS] != RT_NONE ? rt_add(graph, x, node->inputs[BIAS]) : x;
}

static OP_GRADIENT(differentiate) {
    const rt_shape row = RT_SHAPE(rt_extent(graph, gradient, 1));
    graph_node back = {.op = RT_OP_NORM_GRADIENT,
                       .attributes = node->attributes,
                       .inputs = {node->inputs[X], node->inputs[GAIN], gradient}};
    graph_add(graph, &back);
    of_inputs[X] = back.outputs[0];
    of_inputs[GAIN] = sum_to(graph, back.outputs[1], row);
    of_inputs[BIAS] = sum_to(graph, gradient, row);
}

const op_definition op_norm = {.name = "norm",
                               .inputs = {"x", "gain?", "bias?"},
                               .check = check,
                               .decompose = decompose,
                               .differentiate = differentiate};

enum { GRADIENT = BIAS };

static bool check_gradient(op_call *call) {
    const bool fits = op_expect(call, X, RT_F32, RT_SHAPE(ANY, ANY)) &&
                      op_expect(call, GAIN, RT_F32, RT_SHAPE(op_extent(call, X, 1))) &&
                      op_expect(call, GRADIENT, RT_F32, call->in[X].shape) &&
                      op_yield(call, RT_F32, call->in[X].shape);
    call->results[1] = call->results[0];
    return fits;
}

static void decompose_gradient(rt_graph *graph, graph_node *node) {
    const rt_value x = centred(graph, node, node->inputs[X]);
    const rt_value size = root_mean_square(graph, node, x);
    const rt_value normal = rt_divide(graph, x, size);
    const rt_value h = gained(graph, node, node->inputs[GRADIENT]);
    const rt_value along = rt_multiply(graph, normal, mean(graph, rt_multiply(graph, h, normal)));
    node->outputs[0] = rt_divide(graph, rt_subtract(graph, centred(graph, node, h), along), size);
    node->outputs[1] = rt_multiply(graph, node->inputs[GRADIENT], normal);
}

const op_definition op_norm_gradient = {.name = "norm_gradient",
                                        .inputs = {"x", "gain?", "gradient"},
                                        .check = check_gradient,
                                        .decompose = decompose_gradient};
