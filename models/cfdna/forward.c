/* The network's graphs. */
#include "conditions.h"
#include "rt/ops.h"

#include <math.h>
#include <stdlib.h>

static const float epsilon = 1e-6F;

rt_status state_declare(const rt_network *network, int64_t slots, int64_t capacity,
                        sequence_state *state, rt_error *error) {
    *state = (sequence_state){.network = network};
    RT_TRY(rt_store_create(network->device, "the cache", &state->store, error));
    state->caches = calloc((size_t)network->layers, sizeof(const rt_stored *));
    if (state->caches == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    state->conditioning = rt_store_state(state->store, RT_F32, RT_SHAPE(slots, network->width));
    const rt_shape shape = RT_SHAPE(slots, capacity, 2, network->heads, network->head_size);
    for (int64_t layer = 0; layer < network->layers; layer++) {
        state->caches[layer] = rt_store_cache(state->store, shape, network->cache_precision);
    }
    return rt_store_check(state->store, error);
}

void state_free(sequence_state *state) {
    rt_store_destroy(state->store);
    free(state->caches);
    *state = (sequence_state){0};
}

static rt_value apply_dense(rt_graph *graph, const rt_network *network, rt_value x, dense layer,
                            rt_activation activation) {
    return layer_linear(graph, &network->weights, x, layer.weight,
                        (rt_epilogue){.bias = layer.bias, .activation = activation});
}

/* The perceptron of one feature, or zeros where the feature `present` is 0. */
static rt_value optional_term(rt_graph *graph, const rt_network *network, rt_value features,
                              const perceptron *layers, int64_t feature, int64_t present) {
    rt_value x = rt_slice(graph, features, 1, feature, 1);
    x = apply_dense(graph, network, x, layers->first, RT_ACTIVATION_SILU);
    x = apply_dense(graph, network, x, layers->second, RT_ACTIVATION_NONE);
    return rt_multiply(graph, x, rt_slice(graph, features, 1, present, 1));
}

rt_value build_conditioning(rt_graph *graph, const rt_network *network, rt_value features) {
    const rt_value length = rt_slice(graph, features, 1, FEATURE_LENGTH, 1);
    rt_value sum = apply_dense(graph, network, length, network->length, RT_ACTIVATION_NONE);
    sum = rt_add(graph, sum,
                 optional_term(graph, network, features, &network->gc, FEATURE_GC, FEATURE_HAS_GC));
    return rt_add(
        graph, sum,
        optional_term(graph, network, features, &network->ff, FEATURE_FF, FEATURE_HAS_FF));
}

rt_value build_start(rt_graph *graph, const sequence_state *sequences, int64_t rows) {
    const rt_value slots = rt_graph_input(graph, RT_I32, RT_SHAPE(rows));
    const rt_value features = rt_graph_input(graph, RT_F32, RT_SHAPE(rows, FEATURE_COUNT));
    const rt_value sum = build_conditioning(graph, sequences->network, features);
    rt_set_rows(graph, rt_graph_stored(graph, sequences->conditioning), slots, sum);
    return slots;
}

/* x: [rows, width] */
static rt_value self_attention(rt_graph *graph, rt_value x, const rt_network *network,
                               int64_t layer, const row_places *places) {
    const int64_t rows = rt_extent(graph, x, 0);
    const int64_t heads = network->heads;
    const float scale = 1 / sqrtf((float)network->head_size);
    const rt_value table = rt_graph_stored(graph, network->rope);
    rt_value joined = layer_linear(graph, &network->weights, x,
                                   network->blocks[layer].query_key_value, (rt_epilogue){0});
    joined = rt_reshape(graph, joined, RT_SHAPE(rows, 3 * heads, network->head_size));
    const rt_value query = rt_slice(graph, joined, 1, 0, heads);
    const rt_value key = rt_slice(graph, joined, 1, heads, heads);
    const rt_value value = rt_slice(graph, joined, 1, 2 * heads, heads);
    rt_value mixed;
    if (places->caches != NULL) {
        const rt_cached_inputs in = {
            query, key, value, places->owners, places->positions, table, places->longest_run};
        mixed = rt_cached_attention_in(graph, in, places->caches[layer], scale,
                                       network->cache_precision);
    } else {
        rt_attention_inputs in = {
            .value = value, .query_offsets = places->offsets, .key_offsets = places->offsets};
        in.query = rt_rope(graph, query, places->positions, table);
        in.key = rt_rope(graph, key, places->positions, table);
        mixed = rt_attention(graph, in, scale, true, network->precision);
    }
    return rt_reshape(graph, mixed, RT_SHAPE(rows, network->width));
}

rt_value build_rows(rt_graph *graph, const rt_network *network, rt_value tokens,
                    rt_value conditioning, const row_places *places, training_pass *pass) {
    const weight_set *all = &network->weights;
    const rt_epilogue swiglu = {.activation = RT_ACTIVATION_SILU, .gated = true};

    /* x: [rows, width] */
    rt_value x = layer_rows(graph, all, conditioning, places->owners);
    x = rt_add(graph, layer_rows(graph, all, rt_graph_stored(graph, network->embedding), tokens),
               x);
    for (int64_t layer = 0; layer < network->layers; layer++) {
        const block *own = &network->blocks[layer];
        const rt_value input = x;
        rt_value normed = rt_rms_norm(graph, x, own->attention_norm, epsilon);
        const rt_value mixed = self_attention(graph, normed, network, layer, places);
        x = layer_dropped(graph, all, pass, mixed, own->output, (rt_epilogue){.residual = x});
        normed = rt_rms_norm(graph, x, own->feed_norm, epsilon);
        const rt_value gated = layer_linear(graph, all, normed, own->gate_up, swiglu);
        x = layer_dropped(graph, all, pass, gated, own->down, (rt_epilogue){.residual = x});
        layer_end_block(graph, pass, input, x);
    }
    x = rt_rms_norm(graph, x, network->final_norm, epsilon);
    return layer_linear(graph, all, x, network->head, (rt_epilogue){0});
}

rt_value build_logits(rt_graph *graph, const sequence_state *state, rt_value tokens, rt_value slots,
                      rt_value positions, int32_t longest_run) {
    const row_places places = {slots, positions, RT_NONE, state->caches, longest_run};
    return build_rows(graph, state->network, tokens, rt_graph_stored(graph, state->conditioning),
                      &places, &(training_pass){0});
}
