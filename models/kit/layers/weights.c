#include "layers/weights.h"

const char *parameter_name(const parameter *of, const rt_checkpoint *checkpoint, const char *name) {
    const bool is_other = of->other_name != NULL && strcmp(name, of->names[0]) == 0 &&
                          rt_checkpoint_shape(checkpoint, name) == NULL &&
                          rt_checkpoint_shape(checkpoint, of->other_name) != NULL;
    return is_other ? of->other_name : name;
}

const rt_stored *weights_declare(weight_set *all, weight_spec spec) {
    parameter made = {.shape = spec.shape,
                      .precision = spec.precision,
                      .start = spec.start,
                      .is_frozen = spec.is_frozen,
                      .other_name = spec.other_name,
                      .group = all->group};
    const char *names[WEIGHT_MOST_PARTS];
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

rt_status weights_check(const weight_set *all, rt_error *error) {
    return all->parameters.failed ? RT_FAIL_MEMORY(error) : rt_store_check(all->store, error);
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

/* To run, a table may be bf16, and a backend may fuse the gather with what follows. */
rt_value layer_rows(rt_graph *graph, const weight_set *all, rt_value table, rt_value picks) {
    return (all->is_trained ? rt_gather_rows : rt_get_rows)(graph, table, picks);
}

rt_value layer_dropout(rt_graph *graph, training_pass *pass, rt_value x) {
    if (pass->dropout == 0) {
        return x;
    }
    return RT_ADD_OP(graph, RT_OP_DROPOUT, (.dropout = {pass->dropout, pass->sites++}), x,
                     pass->key, pass->ids, pass->step);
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

void layer_end_block(rt_graph *graph, const training_pass *pass, rt_value input, rt_value output) {
    if (pass->recomputes) {
        rt_graph_recompute(graph, input, output);
    }
}

/* Any shift gives the same result, and FLOOR keeps the gradient out of this one. */
rt_value layer_log_softmax(rt_graph *graph, rt_value x) {
    x = rt_subtract(graph, x, rt_unary(graph, RT_UNARY_FLOOR, rt_reduce(graph, RT_BINARY_MAX, x)));
    const rt_value sum = rt_reduce(graph, RT_BINARY_ADD, rt_unary(graph, RT_UNARY_EXP, x));
    return rt_subtract(graph, x, rt_unary(graph, RT_UNARY_LOG, sum));
}

rt_value layer_pick(rt_graph *graph, rt_value x, rt_value columns) {
    return rt_reshape(graph, rt_gather(graph, x, 1, rt_column(graph, columns)),
                      rt_graph_shape(graph, columns));
}

rt_value layer_total(rt_graph *graph, rt_value x) {
    const rt_shape shape = rt_graph_shape(graph, x);
    return rt_reduce(graph, RT_BINARY_ADD, rt_reshape(graph, x, RT_SHAPE(rt_shape_count(&shape))));
}
