/* The two ops that write a trainer's state: one sums gradients, and one takes a step. */
#include "ops/ops.h"

/* Declares that `result` overwrites the state in `input`. No other input may be a view of it. */
static bool yield_written(op_call *call, int32_t result, int32_t input, rt_shape shape) {
    const rt_stored *stored = op_stored(call, input);
    bool is_own = stored != NULL && stored->is_state && rt_tensor_is_dense(&call->in[input]);
    for (int32_t i = 0; i < RT_MAX_INPUTS && call->node.inputs[i] != RT_NONE; i++) {
        is_own = is_own && (i == input || op_stored(call, i) != stored);
    }
    call->results[result].tensor = call->in[input];
    call->results[result].shares = input;
    return op_expect(call, input, RT_F32, shape) &&
           (is_own || op_fail_input(call, input, "must be a dense state that no other input uses"));
}

static rt_value overwrite(rt_graph *graph, rt_value state, rt_value x) {
    return rt_scatter(graph, state, 0, index_along(graph, state, 0, 0, 1), x, false);
}

enum { SUM, ADDEND, ADDS };

static bool check_accumulate(op_call *call) {
    return op_expect(call, ADDEND, RT_F32, RT_SHAPE(ANY, ANY)) &&
           op_expect(call, ADDS, RT_I32, RT_SHAPE(1)) &&
           op_yield(call, RT_F32, RT_SHAPE(op_extent(call, ADDEND, 0))) &&
           yield_written(call, 1, SUM, call->in[ADDEND].shape);
}

static void decompose_accumulate(rt_graph *graph, graph_node *node) {
    const rt_value *in = node->inputs;
    const rt_value sum = rt_select(graph, in[ADDS], rt_add(graph, in[SUM], in[ADDEND]), in[ADDEND]);
    const rt_value squares = rt_reduce(graph, RT_BINARY_ADD, rt_multiply(graph, sum, sum));
    node->outputs[0] = rt_reshape(graph, squares, RT_SHAPE(rt_extent(graph, sum, 0)));
    node->outputs[1] = overwrite(graph, in[SUM], sum);
}

const op_definition op_accumulate = {.name = "accumulate",
                                     .inputs = {"sum", "x", "adds"},
                                     .check = check_accumulate,
                                     .decompose = decompose_accumulate};

enum { WEIGHT, MEAN, SQUARE, GRADIENT, SETTINGS };

static bool check_adamw(op_call *call) {
    bool fits = op_expect(call, GRADIENT, RT_F32, RT_SHAPE(ANY, ANY)) &&
                op_expect(call, SETTINGS, RT_F32, RT_SHAPE(RT_ADAMW_SETTINGS));
    for (int32_t i = WEIGHT; i <= SQUARE; i++) {
        fits = fits && yield_written(call, i, i, call->in[GRADIENT].shape);
    }
    return fits;
}

static rt_value towards(rt_graph *graph, rt_value from, rt_value to, rt_value share) {
    return rt_add(graph, from, rt_multiply(graph, rt_subtract(graph, to, from), share));
}

static void decompose_adamw(rt_graph *graph, graph_node *node) {
    const rt_value *in = node->inputs;
    rt_value setting[RT_ADAMW_SETTINGS];
    for (int32_t i = 0; i < RT_ADAMW_SETTINGS; i++) {
        setting[i] = rt_slice(graph, in[SETTINGS], 0, i, 1);
    }
    const rt_value scaled = rt_multiply(graph, in[GRADIENT], setting[RT_ADAMW_SCALE]);
    const rt_value g =
        rt_add(graph, scaled, rt_multiply(graph, in[WEIGHT], setting[RT_ADAMW_PENALTY]));
    rt_value next[3];
    next[MEAN] = towards(graph, in[MEAN], g, setting[RT_ADAMW_MEAN_SHARE]);
    next[SQUARE] =
        towards(graph, in[SQUARE], rt_multiply(graph, g, g), setting[RT_ADAMW_SQUARE_SHARE]);
    const rt_value root =
        rt_add(graph, rt_unary(graph, RT_UNARY_SQRT, next[SQUARE]), setting[RT_ADAMW_EPSILON]);
    const rt_value move =
        rt_multiply(graph, rt_divide(graph, next[MEAN], root), setting[RT_ADAMW_RATE]);
    next[WEIGHT] = rt_subtract(graph, rt_multiply(graph, in[WEIGHT], setting[RT_ADAMW_KEEP]), move);
    for (int32_t i = WEIGHT; i <= SQUARE; i++) {
        node->outputs[i] = overwrite(graph, in[i], next[i]);
    }
}

const op_definition op_adamw = {.name = "adamw",
                                .inputs = {"weight", "mean", "square", "gradient", "settings"},
                                .check = check_adamw,
                                .decompose = decompose_adamw};
