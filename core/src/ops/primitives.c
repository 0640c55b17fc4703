/* The primitives' checks and gradients. Their definitions are the words in rt/op.h. */
#include "ops/ops.h"

#include <math.h>

static bool is_arithmetic(op_call *call, rt_dtype dtype) {
    return op_require(call, dtype == RT_F32 || dtype == RT_I32, "the type must be f32 or i32");
}

static bool has_last_axis(op_call *call) {
    const rt_shape *shape = &call->in[0].shape;
    return op_require(call, shape->rank > 0 && shape->extent[shape->rank - 1] <= INT32_MAX,
                      "it needs a last axis of under 2^31 elements");
}

static bool check_copy(op_call *call) {
    return op_yield(call, call->node.attributes.copy.dtype, call->in[0].shape);
}

static bool check_iota(op_call *call) {
    const rt_attributes *given = &call->node.attributes;
    return is_arithmetic(call, given->iota.dtype) &&
           op_require(call, given->iota.axis >= 0 && given->iota.axis < given->iota.shape.rank,
                      "no such axis") &&
           op_yield(call, given->iota.dtype, given->iota.shape);
}

static bool check_unary(op_call *call) {
    return op_require(call, (uint32_t)call->node.attributes.unary <= RT_UNARY_FLOOR,
                      "unknown function") &&
           op_expect(call, 0, RT_F32, call->in[0].shape) &&
           op_yield(call, RT_F32, call->in[0].shape);
}

static bool check_binary(op_call *call) {
    const rt_binary_function function = call->node.attributes.binary;
    const rt_dtype dtype = call->in[0].dtype;
    return op_require(call, (uint32_t)function <= RT_BINARY_EQUAL, "unknown function") &&
           is_arithmetic(call, dtype) && op_broadcast_inputs(call, 0, 2) &&
           op_expect(call, 1, dtype, call->in[0].shape) &&
           op_yield(call, function >= RT_BINARY_LESS ? RT_I32 : dtype, call->in[0].shape);
}

static bool check_select(op_call *call) {
    const rt_dtype dtype = call->in[1].dtype;
    return is_arithmetic(call, dtype) && op_broadcast_inputs(call, 0, 3) &&
           op_expect(call, 0, RT_I32, call->in[0].shape) &&
           op_expect(call, 2, dtype, call->in[0].shape) && op_yield(call, dtype, call->in[0].shape);
}

static bool check_reduce(op_call *call) {
    const rt_binary_function function = call->node.attributes.binary;
    if (function != RT_BINARY_ADD && function != RT_BINARY_MIN && function != RT_BINARY_MAX) {
        return op_fail(call, "the function must be add, min or max");
    }
    if (!is_arithmetic(call, call->in[0].dtype) || !has_last_axis(call)) {
        return false;
    }
    rt_shape shape = call->in[0].shape;
    shape.extent[shape.rank - 1] = 1;
    return op_yield(call, call->in[0].dtype, shape);
}

static bool check_prefix_sum(op_call *call) {
    return is_arithmetic(call, call->in[0].dtype) && has_last_axis(call) &&
           op_yield(call, call->in[0].dtype, call->in[0].shape);
}

static bool check_argsort(op_call *call) {
    return op_expect(call, 0, RT_F32, call->in[0].shape) && has_last_axis(call) &&
           op_yield(call, RT_I32, call->in[0].shape);
}

static bool check_matmul(op_call *call) {
    rt_shape shape = call->in[0].shape;
    if (shape.rank < 2) {
        return op_fail(call, "it needs two axes or more");
    }
    rt_shape right = shape;
    right.extent[shape.rank - 2] = shape.extent[shape.rank - 1];
    right.extent[shape.rank - 1] = ANY;
    if (!op_expect(call, 0, RT_F32, shape) || !op_expect(call, 1, RT_F32, right)) {
        return false;
    }
    shape.extent[shape.rank - 1] = op_extent(call, 1, shape.rank - 1);
    return op_yield(call, RT_F32, shape);
}

static bool check_index(op_call *call) {
    const int32_t axis = call->node.attributes.index.axis;
    rt_shape shape = call->in[0].shape;
    if (axis < 0 || axis >= shape.rank) {
        return op_fail(call, "no such axis");
    }
    shape.extent[axis] = ANY;
    return op_expect(call, 1, RT_I32, shape);
}

static bool check_gather(op_call *call) {
    return check_index(call) && op_yield(call, call->in[0].dtype, call->in[1].shape);
}

static bool check_scatter(op_call *call) {
    const rt_tensor *x = &call->in[0];
    if (!check_index(call) || !op_expect(call, 2, x->dtype, call->in[1].shape) ||
        !op_require(call, !call->node.attributes.index.accumulate || x->dtype == RT_F32,
                    "only f32 accumulates")) {
        return false;
    }
    const rt_stored *stored = op_stored(call, 0);
    if (stored == NULL || !stored->is_state) {
        return op_yield(call, x->dtype, x->shape);
    }
    call->results[0].tensor = *x;
    call->results[0].shares = 0;
    return op_require(call, rt_tensor_is_dense(x), "a state is written through a dense view") &&
           op_require(call, op_stored(call, 1) != stored && op_stored(call, 2) != stored,
                      "the index and updates must not look into the state that is written");
}

static bool check_random(op_call *call) {
    bool fits = op_expect(call, 0, RT_I32, RT_SHAPE(2)) && op_broadcast_inputs(call, 1, 4);
    for (int32_t i = 1; fits && i <= 4; i++) {
        fits = op_expect(call, i, RT_I32, call->in[1].shape);
    }
    return fits && op_yield(call, RT_F32, call->in[1].shape);
}

/* Gradients. Rounding counts as the identity. */

static rt_value negated(rt_graph *graph, rt_value x) { return rt_unary(graph, RT_UNARY_NEGATE, x); }

static rt_value where(rt_graph *graph, rt_value condition, rt_value x) {
    return rt_select(graph, condition, x, rt_float(graph, 0));
}

static rt_value unless(rt_graph *graph, rt_value condition, rt_value x) {
    return rt_select(graph, condition, rt_float(graph, 0), x);
}

static OP_GRADIENT(differentiate_copy) {
    (void)graph;
    (void)node;
    of_inputs[0] = gradient;
}

static rt_value slope_of(rt_graph *graph, rt_unary_function function, rt_value x, rt_value y) {
    switch (function) {
    case RT_UNARY_NEGATE:
        return rt_float(graph, -1);
    case RT_UNARY_ABS: {
        const rt_value zero = rt_float(graph, 0);
        return rt_cast(graph, rt_subtract(graph, rt_less(graph, zero, x), rt_less(graph, x, zero)),
                       RT_F32);
    }
    case RT_UNARY_EXP:
        return y;
    case RT_UNARY_LOG:
        return rt_divide(graph, rt_float(graph, 1), x);
    case RT_UNARY_SQRT:
        return rt_divide(graph, rt_float(graph, 0.5F), y);
    case RT_UNARY_SIN:
        return rt_unary(graph, RT_UNARY_COS, x);
    case RT_UNARY_COS:
        return negated(graph, rt_unary(graph, RT_UNARY_SIN, x));
    case RT_UNARY_TANH:
        return rt_subtract(graph, rt_float(graph, 1), rt_multiply(graph, y, y));
    case RT_UNARY_ERF: {
        const rt_value bell =
            rt_unary(graph, RT_UNARY_EXP, negated(graph, rt_multiply(graph, x, x)));
        return rt_multiply(graph, bell, rt_float(graph, (float)M_2_SQRTPI));
    }
    default:
        return RT_NONE;
    }
}

static OP_GRADIENT(differentiate_unary) {
    const rt_value slope =
        slope_of(graph, node->attributes.unary, node->inputs[0], node->outputs[0]);
    of_inputs[0] = slope != RT_NONE ? rt_multiply(graph, gradient, slope) : RT_NONE;
}

/* In a tie, MIN and MAX give the gradient to b. So a ReLU has none at 0. */
static OP_GRADIENT(differentiate_binary) {
    const rt_value a = node->inputs[0];
    const rt_value b = node->inputs[1];
    switch (node->attributes.binary) {
    case RT_BINARY_ADD:
        of_inputs[0] = of_inputs[1] = gradient;
        break;
    case RT_BINARY_SUBTRACT:
        of_inputs[0] = gradient;
        of_inputs[1] = negated(graph, gradient);
        break;
    case RT_BINARY_MULTIPLY:
        of_inputs[0] = rt_multiply(graph, gradient, b);
        of_inputs[1] = rt_multiply(graph, gradient, a);
        break;
    case RT_BINARY_DIVIDE:
        of_inputs[0] = rt_divide(graph, gradient, b);
        of_inputs[1] = negated(graph, rt_multiply(graph, of_inputs[0], node->outputs[0]));
        break;
    default: {
        const bool is_least = node->attributes.binary == RT_BINARY_MIN;
        const rt_value a_wins = is_least ? rt_less(graph, a, b) : rt_less(graph, b, a);
        of_inputs[0] = where(graph, a_wins, gradient);
        of_inputs[1] = unless(graph, a_wins, gradient);
    }
    }
}

static OP_GRADIENT(differentiate_select) {
    of_inputs[1] = where(graph, node->inputs[0], gradient);
    of_inputs[2] = unless(graph, node->inputs[0], gradient);
}

/* Tied extremes share the gradient equally. */
static OP_GRADIENT(differentiate_reduce) {
    if (node->attributes.binary == RT_BINARY_ADD) {
        of_inputs[0] = rt_broadcast(graph, gradient, rt_graph_shape(graph, node->inputs[0]));
        return;
    }
    const rt_value wins = rt_equal(graph, node->inputs[0], node->outputs[0]);
    const rt_value winners = rt_cast(graph, rt_reduce(graph, RT_BINARY_ADD, wins), RT_F32);
    of_inputs[0] = where(graph, wins, rt_divide(graph, gradient, winners));
}

static OP_GRADIENT(differentiate_prefix_sum) {
    (void)node;
    const int32_t axis = rt_axis(graph, gradient, -1);
    const rt_value back =
        index_along(graph, gradient, axis, rt_extent(graph, gradient, -1) - 1, -1);
    const rt_value sums = rt_prefix_sum(graph, rt_gather(graph, gradient, axis, back));
    of_inputs[0] = rt_gather(graph, sums, axis, back);
}

static OP_GRADIENT(differentiate_matmul) {
    of_inputs[0] = rt_matmul(graph, gradient, rt_transpose(graph, node->inputs[1], -2, -1));
    of_inputs[1] = rt_matmul(graph, rt_transpose(graph, node->inputs[0], -2, -1), gradient);
}

static OP_GRADIENT(differentiate_gather) {
    of_inputs[0] = rt_scatter(graph, filled_like(graph, node->inputs[0], 0),
                              node->attributes.index.axis, node->inputs[1], gradient, true);
}

static OP_GRADIENT(differentiate_scatter) {
    const int32_t axis = node->attributes.index.axis;
    const rt_value index = node->inputs[1];
    of_inputs[0] = gradient;
    of_inputs[2] = rt_gather(graph, gradient, axis, index);
    if (!node->attributes.index.accumulate) {
        of_inputs[0] =
            rt_scatter(graph, gradient, axis, index, filled_like(graph, index, 0), false);
        /* Scattering the updates' own numbers shows which of them were overwritten. */
        const rt_value positions = index_along(graph, index, axis, 0, 1);
        const rt_value blank = index_along(graph, gradient, axis, 0, 0);
        const rt_value kept = rt_scatter(graph, blank, axis, index, positions, false);
        const rt_value wins = rt_equal(graph, rt_gather(graph, kept, axis, index), positions);
        of_inputs[2] = where(graph, wins, of_inputs[2]);
    }
}

static double matmul_flops(const rt_step *step) {
    const rt_shape *a = &step->inputs[0].shape;
    return 2 * (double)rt_shape_count(a) * (double)step->inputs[1].shape.extent[a->rank - 1];
}

#define PRIMITIVE(op, ...)                                                                         \
    const op_definition op_##op = {.name = #op, .check = check_##op, __VA_ARGS__}

PRIMITIVE(copy, .inputs = {"x"}, .differentiate = differentiate_copy);
PRIMITIVE(iota, .inputs = {NULL});
PRIMITIVE(unary, .inputs = {"x"}, .differentiate = differentiate_unary);
PRIMITIVE(binary, .inputs = {"a", "b"}, .differentiate = differentiate_binary);
PRIMITIVE(select, .inputs = {"condition", "a", "b"}, .differentiate = differentiate_select);
PRIMITIVE(reduce, .inputs = {"x"}, .differentiate = differentiate_reduce);
PRIMITIVE(prefix_sum, .inputs = {"x"}, .differentiate = differentiate_prefix_sum);
PRIMITIVE(argsort, .inputs = {"x"});
PRIMITIVE(matmul, .inputs = {"a", "b"}, .differentiate = differentiate_matmul,
          .flops = matmul_flops);
PRIMITIVE(gather, .inputs = {"x", "index"}, .differentiate = differentiate_gather);
PRIMITIVE(scatter, .inputs = {"x", "index", "updates"}, .differentiate = differentiate_scatter);
PRIMITIVE(random, .inputs = {"key", "counter 0", "counter 1", "counter 2", "counter 3"});
