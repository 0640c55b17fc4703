/* The maths of the three encoders. */
#include "network.h"

#include <math.h>

static rt_value normalise(kit_batch *batch, rt_value x, affine norm) {
    const rt_network *model = batch->model;
    return model->size.architecture == PROT_T5
               ? rt_rms_norm(batch->graph, x, norm.weight, model->epsilon)
               : rt_layer_norm(batch->graph, x, norm.weight, norm.bias, model->epsilon);
}

static rt_value project(kit_batch *batch, rt_value x, affine layer, rt_epilogue then) {
    then.bias = layer.bias;
    return rt_linear(batch->graph, x, layer.weight, then);
}

static rt_value embed(kit_batch *batch) {
    const rt_network *model = batch->model;
    const rt_value table = rt_graph_stored(batch->graph, model->embedding);
    return kit_token_dropout(batch, rt_get_rows(batch->graph, table, batch->tokens));
}

/* ESM-C normalises the query or the key, which is part 0 or 1 of qkv, over all its heads. */
static rt_value normed_heads(kit_batch *batch, rt_value qkv, int64_t part, affine norm) {
    const dimensions *size = &((const rt_network *)batch->model)->size;
    const rt_value x = rt_slice(batch->graph, qkv, 1, part * size->width, size->width);
    return kit_heads(batch, normalise(batch, x, norm), 0, size->heads);
}

static rt_value attend(kit_batch *batch, const block *weights, rt_value *x) {
    const rt_network *model = batch->model;
    rt_graph *graph = batch->graph;
    const int64_t heads = model->size.heads;
    const rt_value normed = normalise(batch, *x, weights->attention_norm);
    const rt_value qkv = project(batch, normed, weights->query_key_value, (rt_epilogue){0});
    rt_attention_inputs in = {.relative = rt_graph_stored(graph, model->relative)};
    if (weights->query_norm.weight != NULL) {
        in.query = kit_rope(batch, normed_heads(batch, qkv, 0, weights->query_norm));
        in.key = kit_rope(batch, normed_heads(batch, qkv, 1, weights->key_norm));
    } else {
        /* As one op, which a backend can fuse into the product */
        const rt_value both = kit_rope(batch, kit_heads(batch, qkv, 0, 2 * heads));
        in.query = rt_slice(graph, both, 1, 0, heads);
        in.key = rt_slice(graph, both, 1, heads, heads);
    }
    in.value = kit_heads(batch, qkv, 2 * heads, heads);
    const float scale = model->relative != NULL ? 1 : 1 / sqrtf((float)model->size.head_size);
    return kit_attention(batch, in, scale, x);
}

static rt_value apply_block(kit_batch *batch, int64_t layer, rt_value x) {
    static const rt_epilogue activations[] = {
        [ESM_2] = {.activation = RT_ACTIVATION_GELU},
        [ESM_C] = {.activation = RT_ACTIVATION_SILU, .gated = true},
        [PROT_T5] = {.activation = RT_ACTIVATION_RELU},
    };
    const rt_network *model = batch->model;
    const architecture which = model->size.architecture;
    const block *weights = &model->blocks[layer];
    const float scale = which == ESM_C ? sqrtf(36.0F / (float)model->size.layers) : 1;

    const rt_value mixed = attend(batch, weights, &x);
    x = project(batch, mixed, weights->output, (rt_epilogue){.scale = scale, .residual = x});
    const rt_value normed = normalise(batch, x, weights->feed_norm);
    const rt_value inner = project(batch, normed, weights->up, activations[which]);
    return project(batch, inner, weights->down, (rt_epilogue){.scale = scale, .residual = x});
}

static rt_value final_norm(kit_batch *batch, rt_value x) {
    return normalise(batch, x, ((const rt_network *)batch->model)->final_norm);
}

static rt_value head(kit_batch *batch, rt_value x) {
    const rt_network *model = batch->model;
    x = project(batch, x, model->head_dense, (rt_epilogue){.activation = RT_ACTIVATION_GELU});
    return project(batch, normalise(batch, x, model->head_norm), model->head_output,
                   (rt_epilogue){0});
}

const kit_token_model protein_model = {.size = sizeof(kit_token_model),
                                       .tokenize = kit_letters,
                                       .embed = embed,
                                       .block = apply_block,
                                       .norm = final_norm,
                                       .head = head};
