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

const rt_stored *weights_declare(weight_set *all, weight_spec spec) {
    parameter made = {.shape = spec.shape,
                      .precision = spec.precision,
                      .start = spec.start,
                      .is_frozen = spec.is_frozen,
                      .group = all->group};
    const char *names[WEIGHT_MOST_PARTS];
    snprintf(made.other_name, WEIGHT_NAME_SIZE, "%s", spec.other_name ? spec.other_name : "");
    for (; made.parts < WEIGHT_MOST_PARTS && spec.names[made.parts] != NULL; made.parts++) {
        snprintf(made.names[made.parts], WEIGHT_NAME_SIZE, "%s%s", spec.prefix,
                 spec.names[made.parts]);
        names[made.parts] = made.names[made.parts];
    }
    if (!all->is_trained) {
        names[0] = parameter_name(&made, all->checkpoint, made.names[0]);
        return rt_store_weight(all->store, all->checkpoint, names, made.parts, spec.shape, spec.use,
                               spec.precision);
    }
    rt_shape whole = spec.shape;
    whole.extent[0] *= made.parts;
    made.value = rt_store_state(all->store, RT_F32, whole);
    if (!spec.is_frozen) {
        made.gradient = rt_store_state(all->store, RT_F32, whole);
        made.mean = rt_store_state(all->store, RT_F32, whole);
        made.square = rt_store_state(all->store, RT_F32, whole);
    }
    buffer_add(&all->parameters, &made, sizeof made);
    return made.value;
}

rt_status weights_commit(weight_set *all, const rt_load *request, rt_error *error) {
    all->checkpoint = NULL;
    return strcmp(request->task, "train") == 0 ? RT_OK : rt_store_commit(all->store, error);
}

rt_status weights_keep_path(const rt_checkpoint *checkpoint, char **path, rt_error *error) {
    const bool is_random = rt_checkpoint_random_name(checkpoint) != NULL;
    *path = is_random ? NULL : strdup(rt_checkpoint_path(checkpoint));
    return is_random || *path != NULL ? RT_OK : RT_FAIL_MEMORY(error);
}

void weights_free(weight_set *all) {
    rt_store_destroy(all->store);
    buffer_free(&all->parameters);
}

static rt_dtype type_in_products(const weight_set *all, const rt_stored *weight) {
    size_t index = 0;
    while (index + 1 < parameter_count(all) && parameter_at(all, index)->value != weight) {
        index++;
    }
    return rt_precision_dtype(parameter_at(all, index)->precision);
}

/* In training the activation is an op of its own, so that the sums are kept for its gradient. */
rt_value layer_linear(rt_graph *graph, const weight_set *all, rt_value x, const rt_stored *weight,
                      rt_epilogue then) {
    if (!all->is_trained) {
        return rt_linear(graph, x, weight, then);
    }
    const bool is_plain = then.activation == RT_ACTIVATION_NONE && !then.gated;
    const rt_value matrix =
        rt_cast(graph, rt_graph_stored(graph, weight), type_in_products(all, weight));
    rt_value y = RT_ADD_OP(graph, RT_OP_LINEAR, (.linear = {.scale = 1}), x, matrix,
                           rt_graph_stored(graph, then.bias), is_plain ? then.residual : RT_NONE);
    if (is_plain) {
        return y;
    }
    y = (then.gated ? rt_glu : rt_activate)(graph, y, then.activation);
    return then.residual != RT_NONE ? rt_add(graph, y, then.residual) : y;
}

rt_value layer_dropped(rt_graph *graph, const weight_set *all, training_pass *pass, rt_value x,
                       const rt_stored *weight, rt_epilogue then) {
    if (pass->dropout == 0) {
        return layer_linear(graph, all, x, weight, then);
    }
    const rt_value residual = then.residual;
    then.residual = RT_NONE;
    const rt_value y = layer_dropout(graph, pass, layer_linear(graph, all, x, weight, then));
    return residual != RT_NONE ? rt_add(graph, y, residual) : y;
}
