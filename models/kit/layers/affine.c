#include "layers/affine.h"

#include <math.h>

static const rt_stored *declare(weight_set *all, const char *prefix, const char *name,
                                const char *ending, weight_spec spec) {
    char whole[WEIGHT_NAME_SIZE];
    snprintf(whole, sizeof whole, "%s%s", prefix, name);
    spec.prefix = whole;
    spec.names[0] = ending;
    return weights_declare(all, spec);
}

affine affine_declare(weight_set *all, affine_style style, const char *name, int64_t outputs,
                      int64_t inputs) {
    const float spread = 1 / sqrtf((float)inputs);
    const bool is_widened = style.is_split && rt_precision_is_quantised(style.precision);
    affine made = {.precision = is_widened ? RT_PRECISION_BF16 : style.precision};
    made.weight = declare(all, style.prefix, name, ".weight",
                          (weight_spec){.shape = RT_SHAPE(outputs, inputs),
                                        .use = style.is_split ? RT_WEIGHT_ANY : RT_WEIGHT_LINEAR,
                                        .precision = made.precision,
                                        .start.spread = spread,
                                        .is_frozen = style.is_frozen});
    made.bias = declare(all, style.prefix, name, ".bias",
                        (weight_spec){.shape = RT_SHAPE(outputs),
                                      .start.spread = style.has_zero_bias ? 0 : spread,
                                      .is_frozen = style.is_frozen});
    return made;
}

affine affine_declare_norm(weight_set *all, const char *prefix, const char *name, int64_t width) {
    affine made = {.precision = RT_PRECISION_F32};
    made.weight = declare(all, prefix, name, ".weight",
                          (weight_spec){.shape = RT_SHAPE(width), .start.centre = 1});
    made.bias = declare(all, prefix, name, ".bias", (weight_spec){.shape = RT_SHAPE(width)});
    return made;
}

rt_value affine_apply(rt_graph *graph, const weight_set *all, affine layer, rt_value x,
                      rt_activation activation, rt_value residual) {
    return layer_linear(
        graph, all, x, layer.weight,
        (rt_epilogue){.bias = layer.bias, .activation = activation, .residual = residual});
}

rt_value affine_norm(rt_graph *graph, affine norm, rt_value x) {
    return rt_layer_norm(graph, x, norm.weight, norm.bias, AFFINE_EPSILON);
}

/* The copy is dense, so no backend has to make one for each product. */
rt_value affine_columns(rt_graph *graph, affine layer, int64_t first, int64_t count) {
    return rt_copy(graph, rt_slice(graph, rt_graph_stored(graph, layer.weight), 1, first, count),
                   rt_precision_dtype(layer.precision));
}

rt_value affine_part(rt_graph *graph, rt_value x, rt_value columns, const rt_stored *bias,
                     rt_value residual) {
    return RT_ADD_OP(graph, RT_OP_LINEAR, (.linear = {.scale = 1}), x, columns,
                     rt_graph_stored(graph, bias), residual);
}
