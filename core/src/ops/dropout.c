#include "ops/ops.h"

enum { X, KEY, ROWS, STEP };

static bool check(op_call *call) {
    const float rate = call->node.attributes.dropout.rate;
    return op_require(call, rate >= 0 && rate < 1, "the rate must be from 0 to under 1") &&
           op_expect(call, X, RT_F32, RT_SHAPE(ANY, ANY)) &&
           op_expect(call, KEY, RT_I32, RT_SHAPE(2)) &&
           op_expect(call, ROWS, RT_I32, RT_SHAPE(op_extent(call, X, 0))) &&
           op_expect(call, STEP, RT_I32, RT_SHAPE(1)) && op_yield(call, RT_F32, call->in[X].shape);
}

static void decompose(rt_graph *graph, graph_node *node) {
    const rt_value *in = node->inputs;
    const float rate = node->attributes.dropout.rate;
    const rt_value rows = rt_column(graph, in[ROWS]);
    const rt_value counter[] = {rt_range(graph, rt_extent(graph, in[X], 1)), rows,
                                rt_integer(graph, node->attributes.dropout.site), in[STEP]};
    const rt_value is_dropped =
        rt_less(graph, rt_random(graph, in[KEY], counter), rt_float(graph, rate));
    rt_value factor =
        rt_select(graph, is_dropped, rt_float(graph, 0), rt_float(graph, 1 / (1 - rate)));
    factor =
        rt_select(graph, rt_less(graph, rows, rt_integer(graph, 0)), rt_float(graph, 1), factor);
    node->outputs[0] = rt_multiply(graph, in[X], factor);
}

static OP_GRADIENT(differentiate) {
    const rt_value inputs[] = {gradient, node->inputs[KEY], node->inputs[ROWS], node->inputs[STEP]};
    of_inputs[X] = rt_graph_add(graph, RT_OP_DROPOUT, inputs, 4, &node->attributes);
}

const op_definition op_dropout = {.name = "dropout",
                                  .inputs = {"x", "key", "rows", "step"},
                                  .check = check,
                                  .decompose = decompose,
                                  .differentiate = differentiate};
