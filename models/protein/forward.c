/* The maths of the three encoders. */
#include "encoder.h"

#include <math.h>

static rt_value embed(kit_batch *batch) {
    const encoder *model = batch->model;
    return kit_token_dropout(batch, kit_lookup(batch->graph, model->embedding, batch->tokens));
}

/* ESM-C normalises the query or the key, which is part 0 or 1 of qkv, over all its heads. */
static rt_value normed_heads(kit_batch *batch, rt_value qkv, int64_t part, const kit_layer *norm) {
    const kit_network *size = batch->network;
    const rt_value x = rt_slice(batch->graph, qkv, 1, part * size->width, size->width);
    return kit_heads(batch, kit_normalise(batch->graph, norm, x), 0, size->heads);
}

static rt_value attend(kit_batch *batch, const block *weights, rt_value *x) {
    const encoder *model = batch->model;
    rt_graph *graph = batch->graph;
    const int64_t heads = batch->network->heads;
    const rt_value normed = kit_normalise(batch->graph, weights->attention_norm, *x);
    const rt_value qkv =
        kit_project(batch->graph, weights->query_key_value, normed, (rt_epilogue){0});
    rt_attention_inputs in = {.relative = rt_graph_stored(graph, model->relative)};
    if (weights->query_norm != NULL) {
        in.query = kit_rope(batch, normed_heads(batch, qkv, 0, weights->query_norm));
        in.key = kit_rope(batch, normed_heads(batch, qkv, 1, weights->key_norm));
    } else {
        /* As one op, which a backend can fuse into the product */
        const rt_value both = kit_rope(batch, kit_heads(batch, qkv, 0, 2 * heads));
        in.query = rt_slice(graph, both, 1, 0, heads);
        in.key = rt_slice(graph, both, 1, heads, heads);
    }
    in.value = kit_heads(batch, qkv, 2 * heads, heads);
    const float scale = model->relative != NULL ? 1 : 1 / sqrtf((float)batch->network->head_size);
    return kit_attention(batch, in, scale, x);
}

static rt_value apply_block(kit_batch *batch, int64_t layer, rt_value x) {
    static const rt_epilogue activations[] = {
        [ESM_2] = {.activation = RT_ACTIVATION_GELU},
        [ESM_C] = {.activation = RT_ACTIVATION_SILU, .gated = true},
        [PROT_T5] = {.activation = RT_ACTIVATION_RELU},
    };
    const encoder *model = batch->model;
    const architecture which = model->architecture;
    const block *weights = &model->blocks[layer];
    const float scale = which == ESM_C ? sqrtf(36.0F / (float)batch->network->layers) : 1;

    const rt_value mixed = attend(batch, weights, &x);
    x = kit_project(batch->graph, weights->output, mixed,
                    (rt_epilogue){.scale = scale, .residual = x});
    const rt_value normed = kit_normalise(batch->graph, weights->feed_norm, x);
    const rt_value inner = kit_project(batch->graph, weights->up, normed, activations[which]);
    return kit_project(batch->graph, weights->down, inner,
                       (rt_epilogue){.scale = scale, .residual = x});
}

static rt_value final_norm(kit_batch *batch, rt_value x) {
    return kit_normalise(batch->graph, ((const encoder *)batch->model)->final_norm, x);
}

static rt_value head(kit_batch *batch, rt_value x) {
    const encoder *model = batch->model;
    x = kit_project(batch->graph, model->head_dense, x,
                    (rt_epilogue){.activation = RT_ACTIVATION_GELU});
    x = kit_normalise(batch->graph, model->head_norm, x);
    return kit_project(batch->graph, model->head_output, x, (rt_epilogue){0});
}

const kit_token_model protein_model = {.size = sizeof(kit_token_model),
                                       .model_size = sizeof(encoder),
                                       .recognise = protein_recognise,
                                       .declare = protein_declare,
                                       .tokenize = kit_letters,
                                       .embed = embed,
                                       .block = apply_block,
                                       .norm = final_norm,
                                       .head = head};
