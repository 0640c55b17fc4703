#include "ops/ops.h"

static bool check(op_call *call) {
    return op_require(call, activation_is_valid(call->node.attributes.glu), "unknown activation") &&
           op_expect(call, 0, RT_F32, RT_SHAPE(ANY, ANY)) &&
           op_require(call, op_extent(call, 0, 1) % 2 == 0, "the width must be even") &&
           op_yield(call, RT_F32, RT_SHAPE(op_extent(call, 0, 0), op_extent(call, 0, 1) / 2));
}

static void decompose(rt_graph *graph, graph_node *node) {
    const rt_value x = node->inputs[0];
    const int64_t width = rt_extent(graph, x, 1) / 2;
    const rt_value gate = activate(graph, rt_slice(graph, x, 1, 0, width), node->attributes.glu);
    node->outputs[0] = rt_multiply(graph, gate, rt_slice(graph, x, 1, width, width));
}

static OP_GRADIENT(differentiate) {
    of_inputs[0] = before_activation(graph, gradient, node->inputs[0], node->attributes.glu, true);
}

const op_definition op_glu = {.name = "glu",
                              .inputs = {"x"},
                              .check = check,
                              .decompose = decompose,
                              .differentiate = differentiate};
