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

enum { FEWEST_IN_A_BLOCK = 64, MOST_BLOCKS = 32 };

/* A deterministic scatter adds repeated picks serially, which leaves a GPU idle. A product with the
 * picks as a one-hot matrix is deterministic and parallel. It takes x's rows in blocks, so that the
 * matrix is about as large as the gradient at most. */
static OP_GRADIENT(differentiate) {
    const int64_t rows = rt_extent(graph, node->inputs[X], 0);
    const int64_t width = rt_extent(graph, gradient, 1);
    const int64_t block = width > FEWEST_IN_A_BLOCK ? width : FEWEST_IN_A_BLOCK;
    const rt_value numbers = rt_column(graph, rt_range(graph, rows));
    rt_value parts[MOST_BLOCKS];
    int32_t count = 0;
    for (int64_t first = 0; first < rows; first += block) {
        const rt_value block_rows =
            rt_slice(graph, numbers, 0, first, block < rows - first ? block : rows - first);
        const rt_value one_hot =
            rt_cast(graph, rt_equal(graph, block_rows, node->inputs[PICKS]), RT_F32);
        parts[count++] = RT_ADD_OP(graph, RT_OP_LINEAR, (.linear = {.scale = 1}), one_hot,
                                   rt_transpose(graph, gradient, 0, 1));
    }
    of_inputs[X] = rt_join(graph, parts, count, 0);
}

/* The products' work grows with x's rows, and the scatter's does not. */
static bool rule_lacks(const rt_graph *graph, const graph_node *node, uint32_t wanted) {
    (void)wanted;
    return rt_extent(graph, node->inputs[X], 0) > (int64_t)MOST_BLOCKS * FEWEST_IN_A_BLOCK;
}

const op_definition op_get_rows = {.name = "get_rows",
                                   .inputs = {"x", "picks"},
                                   .is_fusion = true,
                                   .check = check,
                                   .decompose = decompose,
                                   .differentiate = differentiate,
                                   .rule_lacks = rule_lacks};
