/* The gradients of the primitives. Rounding counts as the identity. */
#include "ops/primitive_gradients.h"

#include <math.h>

static rt_value negated(rt_graph *graph, rt_value x) { return rt_unary(graph, RT_UNARY_NEGATE, x); }

static rt_value where(rt_graph *graph, rt_value condition, rt_value x) {
    return rt_select(graph, condition, x, rt_float(graph, 0));
}

static rt_value unless(rt_graph *graph, rt_value condition, rt_value x) {
    return rt_select(graph, condition, rt_float(graph, 0), x);
}

OP_GRADIENT(differentiate_copy) {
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

OP_GRADIENT(differentiate_unary) {
    const rt_value slope =
        slope_of(graph, node->attributes.unary, node->inputs[0], node->outputs[0]);
    of_inputs[0] = slope != RT_NONE ? rt_multiply(graph, gradient, slope) : RT_NONE;
}

/* In a tie, MIN and MAX give the gradient to b. So a ReLU has none at 0. */
OP_GRADIENT(differentiate_binary) {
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

OP_GRADIENT(differentiate_select) {
    of_inputs[1] = where(graph, node->inputs[0], gradient);
    of_inputs[2] = unless(graph, node->inputs[0], gradient);
}

/* Tied extremes share the gradient equally. */
OP_GRADIENT(differentiate_reduce) {
    if (node->attributes.binary == RT_BINARY_ADD) {
        of_inputs[0] = rt_broadcast(graph, gradient, rt_graph_shape(graph, node->inputs[0]));
        return;
    }
    const rt_value wins = rt_equal(graph, node->inputs[0], node->outputs[0]);
    const rt_value winners = rt_cast(graph, rt_reduce(graph, RT_BINARY_ADD, wins), RT_F32);
    of_inputs[0] = where(graph, wins, rt_divide(graph, gradient, winners));
}

OP_GRADIENT(differentiate_prefix_sum) {
    (void)node;
    const int32_t axis = rt_axis(graph, gradient, -1);
    const rt_value back =
        index_along(graph, gradient, axis, rt_extent(graph, gradient, -1) - 1, -1);
    const rt_value sums = rt_prefix_sum(graph, rt_gather(graph, gradient, axis, back));
    of_inputs[0] = rt_gather(graph, sums, axis, back);
}

OP_GRADIENT(differentiate_matmul) {
    of_inputs[0] = rt_matmul(graph, gradient, rt_transpose(graph, node->inputs[1], -2, -1));
    of_inputs[1] = rt_matmul(graph, rt_transpose(graph, node->inputs[0], -2, -1), gradient);
}

OP_GRADIENT(differentiate_gather) {
    of_inputs[0] = rt_scatter(graph, filled_like(graph, node->inputs[0], 0),
                              node->attributes.index.axis, node->inputs[1], gradient, true);
}

OP_GRADIENT(differentiate_scatter) {
    const int32_t axis = node->attributes.index.axis;
    const rt_value index = node->inputs[1];
    of_inputs[0] = gradient;
    of_inputs[2] = rt_gather(graph, gradient, axis, index);
    if (!node->attributes.index.accumulate) {
        of_inputs[0] =
            rt_scatter(graph, gradient, axis, index, filled_like(graph, index, 0), false);
        /* Scattering the updates' own numbers shows which of them were overwritten. */
        const rt_value own = index_along(graph, index, axis, 0, 1);
        const rt_value blank = index_along(graph, gradient, axis, 0, 0);
        const rt_value kept = rt_scatter(graph, blank, axis, index, own, false);
        const rt_value wins = rt_equal(graph, rt_gather(graph, kept, axis, index), own);
        of_inputs[2] = where(graph, wins, of_inputs[2]);
    }
}
