#include "ops/ops.h"

enum { LOGITS, PICKS };

static bool check(op_call *call) {
    const rt_shape rows = RT_SHAPE(op_extent(call, LOGITS, 0));
    return op_expect(call, LOGITS, RT_F32, RT_SHAPE(ANY, ANY)) &&
           op_expect(call, PICKS, RT_I32, rows) && op_yield(call, RT_F32, rows);
}

/* x [rows, any], with zeros in the rows that are padding */
static rt_value without_padding(rt_graph *graph, const graph_node *node, rt_value x) {
    const rt_value is_real = is_within(graph, rt_column(graph, node->inputs[PICKS]),
                                       rt_extent(graph, node->inputs[LOGITS], 1));
    return rt_select(graph, is_real, x, rt_float(graph, 0));
}

static void decompose(rt_graph *graph, graph_node *node) {
    const rt_value logits = node->inputs[LOGITS];
    const rt_value shifted = rt_subtract(graph, logits, rt_reduce(graph, RT_BINARY_MAX, logits));
    const rt_value total = rt_reduce(graph, RT_BINARY_ADD, rt_unary(graph, RT_UNARY_EXP, shifted));
    rt_value picked = rt_gather(graph, shifted, 1, rt_column(graph, node->inputs[PICKS]));
    picked = rt_subtract(graph, picked, rt_unary(graph, RT_UNARY_LOG, total));
    node->outputs[0] = rt_reshape(graph, without_padding(graph, node, picked),
                                  rt_graph_shape(graph, node->inputs[PICKS]));
}

/* 1 at the pick, less the softmax */
static OP_GRADIENT(differentiate) {
    const rt_value logits = node->inputs[LOGITS];
    const rt_value is_pick = rt_equal(graph, rt_column(graph, node->inputs[PICKS]),
                                      rt_range(graph, rt_extent(graph, logits, 1)));
    const rt_value slope =
        rt_subtract(graph, rt_cast(graph, is_pick, RT_F32), rt_softmax(graph, logits));
    of_inputs[LOGITS] =
        without_padding(graph, node, rt_multiply(graph, slope, rt_column(graph, gradient)));
}

const op_definition op_log_probability = {.name = "log_probability",
                                          .inputs = {"logits", "picks"},
                                          .is_fusion = true,
                                          .check = check,
                                          .decompose = decompose,
                                          .differentiate = differentiate};
