#include "ops/ops.h"

static bool check(op_call *call) {
    const int64_t rows = op_extent(call, 0, 0);
    int64_t width = 0;
    for (int32_t i = 0; i < RT_JOIN_PARTS; i++) {
        if (call->node.inputs[i] == RT_NONE) {
            continue;
        }
        if (!op_require(call, i == 0 || call->node.inputs[i - 1] != RT_NONE, "a part is missing") ||
            !op_expect(call, i, RT_F32, RT_SHAPE(rows, ANY))) {
            return false;
        }
        width += op_extent(call, i, 1);
    }
    return op_yield(call, RT_F32, RT_SHAPE(rows, width));
}

static void decompose(rt_graph *graph, graph_node *node) {
    rt_shape shape = RT_SHAPE(rt_extent(graph, node->inputs[0], 0), 0);
    for (int32_t i = 0; node->inputs[i] != RT_NONE; i++) {
        shape.extent[1] += rt_extent(graph, node->inputs[i], 1);
    }
    int64_t start = 0;
    for (int32_t i = 0; node->inputs[i] != RT_NONE; i++) {
        const rt_value padded = padded_to(graph, node->inputs[i], 1, start, shape);
        node->outputs[0] = i == 0 ? padded : rt_add(graph, node->outputs[0], padded);
        start += rt_extent(graph, node->inputs[i], 1);
    }
}

static OP_GRADIENT(differentiate) {
    int64_t start = 0;
    for (int32_t i = 0; node->inputs[i] != RT_NONE; i++) {
        const int64_t width = rt_extent(graph, node->inputs[i], 1);
        of_inputs[i] = rt_slice(graph, gradient, 1, start, width);
        start += width;
    }
}

const op_definition op_join = {.name = "join",
                               .inputs = {"part 0", "part 1", "part 2?", "part 3?"},
                               .is_fusion = true,
                               .check = check,
                               .decompose = decompose,
                               .differentiate = differentiate};
