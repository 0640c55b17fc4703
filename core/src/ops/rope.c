#include "ops/ops.h"

enum { X, POSITIONS, TABLE };

static bool check(op_call *call) {
    return op_expect(call, X, RT_F32, RT_SHAPE(ANY, ANY, ANY)) &&
           op_require(call, op_extent(call, X, 2) % 2 == 0, "the head size must be even") &&
           op_expect(call, POSITIONS, RT_I32, RT_SHAPE(op_extent(call, X, 0))) &&
           op_expect(call, TABLE, RT_F32, RT_SHAPE(ANY, op_extent(call, X, 2))) &&
           op_yield(call, RT_F32, call->in[X].shape);
}

static void decompose(rt_graph *graph, graph_node *node) {
    const rt_shape shape = rt_graph_shape(graph, node->inputs[X]);
    const int64_t rows = shape.extent[0];
    const int64_t half = shape.extent[2] / 2;
    const rt_value x = rt_reshape(graph, node->inputs[X], RT_SHAPE(rows, shape.extent[1], 2, half));
    const rt_value angles = rt_get_rows(graph, node->inputs[TABLE], node->inputs[POSITIONS]);
    const rt_value turn = rt_reshape(graph, angles, RT_SHAPE(rows, 1, 2, half));

    /* Each channel's partner, with the sign that its sine takes */
    const rt_value minus_high = rt_unary(graph, RT_UNARY_NEGATE, rt_slice(graph, x, 2, 1, 1));
    const rt_value is_high = rt_column(graph, rt_range(graph, 2));
    const rt_value partner = rt_select(graph, is_high, rt_slice(graph, x, 2, 0, 1), minus_high);

    const rt_value along = rt_multiply(graph, x, rt_slice(graph, turn, 2, 0, 1));
    const rt_value across = rt_multiply(graph, partner, rt_slice(graph, turn, 2, 1, 1));
    node->outputs[0] = rt_reshape(graph, rt_add(graph, along, across), shape);
}

/* It turns back: the same op, with the sines negated. */
static OP_GRADIENT(differentiate) {
    const rt_value table = node->inputs[TABLE];
    const int64_t size = rt_extent(graph, table, 1);
    const rt_value is_cosine = rt_less(graph, rt_range(graph, size), rt_integer(graph, size / 2));
    const rt_value back =
        rt_select(graph, is_cosine, table, rt_unary(graph, RT_UNARY_NEGATE, table));
    of_inputs[X] = rt_rope(graph, gradient, node->inputs[POSITIONS], back);
}

static bool rule_lacks(const rt_graph *graph, const graph_node *node, uint32_t wanted) {
    (void)graph;
    (void)node;
    return wanted != 1U << X;
}

const op_definition op_rope = {.name = "rope",
                               .inputs = {"x", "positions", "table"},
                               .check = check,
                               .decompose = decompose,
                               .differentiate = differentiate,
                               .rule_lacks = rule_lacks};
