#include "ops/ops.h"

static bool check(op_call *call) {
    return op_expect(call, 0, RT_F32, RT_SHAPE(ANY, ANY)) &&
           op_yield(call, RT_F32, call->in[0].shape);
}

static void decompose(rt_graph *graph, graph_node *node) {
    const rt_value x = node->inputs[0];
    const rt_value shifted = rt_subtract(graph, x, rt_reduce(graph, RT_BINARY_MAX, x));
    const rt_value weights = rt_unary(graph, RT_UNARY_EXP, shifted);
    node->outputs[0] = rt_divide(graph, weights, rt_reduce(graph, RT_BINARY_ADD, weights));
}

static OP_GRADIENT(differentiate) {
    const rt_value weighted = rt_multiply(graph, gradient, node->outputs[0]);
    const rt_value total = rt_reduce(graph, RT_BINARY_ADD, weighted);
    of_inputs[0] = rt_subtract(graph, weighted, rt_multiply(graph, node->outputs[0], total));
}

const op_definition op_softmax = {.name = "softmax",
                                  .inputs = {"x"},
                                  .check = check,
                                  .decompose = decompose,
                                  .differentiate = differentiate};
