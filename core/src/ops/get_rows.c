#include "ops/ops.h"

enum { X, PICKS };

static bool check(op_call *call) {
    return op_expect(call, X, RT_F32, RT_SHAPE(ANY, ANY)) &&
           op_expect(call, PICKS, RT_I32, RT_SHAPE(ANY)) &&
           op_yield(call, RT_F32, RT_SHAPE(op_extent(call, PICKS, 0), op_extent(call, X, 1)));
}

static void decompose(rt_graph *graph, graph_node *node) {
    node->outputs[0] = rt_get_rows(graph, node->inputs[X], node->inputs[PICKS]);
}

static void count(op_tally *tally) {
    const double results = (double)rt_shape_count(&tally->use->step.outputs[0].shape);
    tally->read[X] = op_bytes_of_some(&tally->in[X], results);
}

const op_definition op_get_rows = {.name = "get_rows",
                                   .inputs = {"x", "picks"},
                                   .is_fusion = true,
                                   .check = check,
                                   .decompose = decompose,
                                   .category = OP_COPY,
                                   .count = count};
