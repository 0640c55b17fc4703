#include "forward.h"

#include <math.h>

static rt_value normed(rt_graph *graph, rt_value x, pair norm) {
    return rt_layer_norm(graph, x, norm.weight, norm.bias, 1e-5F);
}

/* Layers `first` to `last` in turn */
static rt_value chain(rt_graph *graph, const rt_network *network, rt_value x, layer_id first,
                      layer_id last, training_pass *pass) {
    for (layer_id id = first; id <= last; id++) {
        const layer *own = &network->layers[id];
        const bool has_norm = own->norm.weight != NULL;
        const rt_activation activation = own->activates ? RT_ACTIVATION_GELU : RT_ACTIVATION_NONE;
        x = layer_linear(graph, &network->weights, x, own->product.weight,
                         (rt_epilogue){.bias = own->product.bias,
                                       .activation = has_norm ? RT_ACTIVATION_NONE : activation});
        x = has_norm ? normed(graph, x, own->norm) : x;
        x = has_norm && own->activates ? rt_activate(graph, x, activation) : x;
        x = own->drops ? layer_dropout(graph, pass, x) : x;
    }
    return x;
}

/* [rows, parts × width] as [rows, parts × HEADS, size] */
static rt_value by_heads(rt_graph *graph, rt_value x, int64_t parts) {
    return rt_reshape(
        graph, x,
        RT_SHAPE(rt_extent(graph, x, 0), parts * HEADS, rt_extent(graph, x, 1) / (parts * HEADS)));
}

static rt_value heads_of(rt_graph *graph, rt_value x, int64_t part) {
    return rt_slice(graph, x, 1, part * HEADS, HEADS);
}

static float scale_for(rt_graph *graph, rt_value query) {
    return 1 / sqrtf((float)rt_extent(graph, query, 2));
}

static rt_value flattened(rt_graph *graph, rt_value x) {
    return rt_reshape(graph, x, RT_SHAPE(rt_extent(graph, x, 0), HEADS * rt_extent(graph, x, 2)));
}

static rt_value attend(rt_graph *graph, rt_attention_inputs in, bool causal) {
    return flattened(graph,
                     rt_attention(graph, in, scale_for(graph, in.query), causal, RT_PRECISION_F32));
}

encoded build_encoder(rt_graph *graph, const rt_network *network, int64_t materials,
                      training_pass *pass) {
    encoded made = {.features = rt_graph_input(graph, RT_F32, RT_SHAPE(materials, INPUT_COUNT))};
    const rt_value numbers = rt_graph_input(graph, RT_I32, RT_SHAPE(materials * SLOTS));
    const rt_value fractions = rt_graph_input(graph, RT_F32, RT_SHAPE(materials * SLOTS, 1));
    rt_attention_inputs pool = {.key_offsets =
                                    rt_graph_input(graph, RT_I32, RT_SHAPE(materials + 1))};

    const rt_value slots =
        rt_multiply(graph,
                    layer_rows(graph, &network->weights,
                               rt_graph_stored(graph, network->element_table), numbers),
                    fractions);
    pool.query = rt_broadcast(graph, rt_graph_stored(graph, network->pool_query),
                              RT_SHAPE(materials, HEADS, network->sizes[SIZE_ELEMENT] / HEADS));
    pool.key = by_heads(graph, chain(graph, network, slots, POOL_KEY, POOL_KEY, pass), 1);
    pool.value = by_heads(graph, chain(graph, network, slots, POOL_VALUE, POOL_VALUE, pass), 1);
    pool.query_offsets = rt_range(graph, materials + 1);
    rt_value branches[3];
    branches[0] =
        chain(graph, network, attend(graph, pool, false), POOL_OUTPUT, ELEMENT_OUTPUT, pass);
    branches[1] = chain(graph, network, rt_slice(graph, made.features, 1, 0, FEATURE_COUNT),
                        MAGPIE_0, MAGPIE_1, pass);
    branches[2] =
        chain(graph, network, rt_slice(graph, made.features, 1, FEATURE_TC, 1), TC_0, TC_1, pass);
    const rt_value top =
        chain(graph, network, rt_join(graph, branches, 3, 1), FUSION, ENCODER_1, pass);
    made.mean = chain(graph, network, top, MEAN, MEAN, pass);
    made.log_variance = chain(graph, network, top, LOG_VARIANCE, LOG_VARIANCE, pass);
    return made;
}

heads build_heads(rt_graph *graph, const rt_network *network, rt_value latent, int64_t memory_rows,
                  training_pass *pass) {
    const rt_value shared = chain(graph, network, latent, BACKBONE_0, BACKBONE_1, pass);
    heads made;
    made.tc = chain(graph, network, shared, TC_HEAD_0, TC_HEAD_1, pass);
    made.magpie = chain(graph, network, shared, MAGPIE_HEAD_0, MAGPIE_HEAD_1, pass);
    made.skip = chain(graph, network, shared, SKIP_HEAD, SKIP_HEAD, pass);
    made.stoich = chain(graph, network, latent, FRACTION_0, FRACTION_2, pass);
    rt_value rows[3];
    rows[0] = chain(graph, network, latent, LATENT_MEMORY_0, LATENT_MEMORY_1, pass);
    rows[1] = chain(graph, network, made.skip, SKIP_MEMORY_0, SKIP_MEMORY_1, pass);
    rows[2] = chain(graph, network, made.stoich, STOICH_MEMORY_0, STOICH_MEMORY_1, pass);
    made.memory =
        rt_reshape(graph, rt_join(graph, rows, memory_rows == MEMORY_ROWS ? 3 : 2, 1),
                   RT_SHAPE(rt_extent(graph, latent, 0) * memory_rows, network->sizes[SIZE_MODEL]));
    return made;
}

/* Part 0 makes queries, and part 1 keys and values. */
static rt_value cross_projection(rt_graph *graph, const rt_network *network, const block *own,
                                 int64_t part, rt_value x) {
    const int64_t width = network->sizes[SIZE_MODEL];
    const rt_value bias = rt_slice(graph, rt_graph_stored(graph, own->cross_input.bias), 0,
                                   part * width, (1 + part) * width);
    rt_value matrix = rt_graph_stored(graph, own->cross_parts[part]);
    if (network->weights.is_trained) {
        matrix = rt_slice(graph, rt_graph_stored(graph, own->cross_input.weight), 0, part * width,
                          (1 + part) * width);
        matrix = rt_cast(graph, matrix, rt_precision_dtype(network->precision));
    }
    return RT_ADD_OP(graph, RT_OP_LINEAR, (.linear = {.scale = 1}), x, matrix, bias);
}

rt_value build_remembered(rt_graph *graph, const rt_network *network, int64_t index,
                          rt_value memory) {
    return cross_projection(graph, network, &network->blocks[index], 1, memory);
}

decoder_rows build_whole_rows(rt_graph *graph, int64_t materials, int64_t sequences, int64_t rows,
                              rt_value memory) {
    decoder_rows made = {.memory = memory, .memory_rows = rt_extent(graph, memory, 0) / materials};
    made.tokens = rt_graph_input(graph, RT_I32, RT_SHAPE(rows));
    made.positions = rt_graph_input(graph, RT_I32, RT_SHAPE(rows));
    made.targets = rt_graph_input(graph, RT_I32, RT_SHAPE(rows));
    made.material_offsets = rt_graph_input(graph, RT_I32, RT_SHAPE(materials + 1));
    made.sequence_offsets = rt_graph_input(graph, RT_I32, RT_SHAPE(sequences + 1));
    return made;
}

static rt_value self_attention(rt_graph *graph, const rt_network *network, int64_t index,
                               rt_value x, const decoder_rows *rows) {
    const pair input = network->blocks[index].self_input;
    x = by_heads(
        graph,
        layer_linear(graph, &network->weights, x, input.weight, (rt_epilogue){.bias = input.bias}),
        3);
    const rt_value query = heads_of(graph, x, 0);
    const rt_value key = heads_of(graph, x, 1);
    const rt_value value = heads_of(graph, x, 2);
    if (rows->caches == NULL) {
        return attend(graph,
                      (rt_attention_inputs){query, key, value, rows->sequence_offsets,
                                            rows->sequence_offsets, RT_NONE, RT_NONE},
                      true);
    }
    const rt_cached_inputs in = {query, key, value, rows->slots, rows->positions, RT_NONE, 1};
    return flattened(graph,
                     rt_cached_attention_in(graph, in, rows->caches[index], scale_for(graph, query),
                                            network->cache_precision));
}

static rt_value cross_attention(rt_graph *graph, const rt_network *network, int64_t index,
                                rt_value x, const decoder_rows *rows) {
    const int64_t materials = rt_extent(graph, rows->material_offsets, 0) - 1;
    rt_value remembered = rows->caches == NULL
                              ? build_remembered(graph, network, index, rows->memory)
                              : rt_slice(graph, rt_graph_stored(graph, rows->remembered[index]), 0,
                                         0, materials * rows->memory_rows);
    remembered = by_heads(graph, remembered, 2);
    rt_attention_inputs in = {.query_offsets = rows->material_offsets};
    in.query = by_heads(graph, cross_projection(graph, network, &network->blocks[index], 0, x), 1);
    in.key = heads_of(graph, remembered, 0);
    in.value = heads_of(graph, remembered, 1);
    in.key_offsets =
        rt_multiply(graph, rt_range(graph, materials + 1), rt_integer(graph, rows->memory_rows));
    return attend(graph, in, false);
}

rt_value build_decoder(rt_graph *graph, const rt_network *network, const decoder_rows *rows,
                       training_pass *pass) {
    const weight_set *all = &network->weights;
    const rt_value places = rt_reshape(graph, rt_graph_stored(graph, network->position_table),
                                       RT_SHAPE(POSITIONS, network->sizes[SIZE_MODEL]));

    /* x: [rows, width] */
    rt_value x = layer_rows(graph, all, rt_graph_stored(graph, network->token_table), rows->tokens);
    x = layer_dropout(graph, pass, rt_add(graph, x, rt_get_rows(graph, places, rows->positions)));
    for (int64_t index = 0; index < network->depth; index++) {
        const block *own = &network->blocks[index];
        const rt_value input = x;
        rt_value y = self_attention(graph, network, index, normed(graph, x, own->norms[0]), rows);
        x = layer_dropped(graph, all, pass, y, own->self_output.weight,
                          (rt_epilogue){own->self_output.bias, .residual = x});
        y = cross_attention(graph, network, index, normed(graph, x, own->norms[1]), rows);
        x = layer_dropped(graph, all, pass, y, own->cross_output.weight,
                          (rt_epilogue){own->cross_output.bias, .residual = x});
        y = layer_dropped(graph, all, pass, normed(graph, x, own->norms[2]), own->up.weight,
                          (rt_epilogue){own->up.bias, .activation = RT_ACTIVATION_GELU});
        x = layer_dropped(graph, all, pass, y, own->down.weight,
                          (rt_epilogue){own->down.bias, .residual = x});
        layer_end_block(graph, pass, input, x);
    }
    return chain(graph, network, normed(graph, x, network->output_norm), OUTPUT_0, OUTPUT_1, pass);
}

rt_value build_likeliest(rt_graph *graph, rt_value logits) {
    const rt_value is_largest = rt_equal(graph, logits, rt_reduce(graph, RT_BINARY_MAX, logits));
    const rt_value columns =
        rt_select(graph, is_largest, rt_range(graph, TOKEN_COUNT), rt_integer(graph, TOKEN_COUNT));
    return rt_reshape(graph, rt_reduce(graph, RT_BINARY_MIN, columns),
                      RT_SHAPE(rt_extent(graph, logits, 0)));
}
