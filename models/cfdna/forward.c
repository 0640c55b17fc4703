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

static rt_value apply_dense(rt_graph *graph, rt_value x, dense layer, rt_activation activation) {
    return rt_linear(graph, x, layer.weight,
                     (rt_epilogue){.bias = layer.bias, .activation = activation});
}

/* The perceptron of one feature, or zeros where the feature `present` is 0. */
static rt_value optional_term(rt_graph *graph, rt_value features, const perceptron *layers,
                              int64_t feature, int64_t present) {
    rt_value x = rt_slice(graph, features, 1, feature, 1);
    x = apply_dense(graph, x, layers->first, RT_ACTIVATION_SILU);
    x = apply_dense(graph, x, layers->second, RT_ACTIVATION_NONE);
    return rt_multiply(graph, x, rt_slice(graph, features, 1, present, 1));
}

rt_value build_start(rt_graph *graph, const sequence_state *sequences, int64_t rows) {
    const rt_network *network = sequences->network;
    const rt_value slots = rt_graph_input(graph, RT_I32, RT_SHAPE(rows));
    const rt_value features = rt_graph_input(graph, RT_F32, RT_SHAPE(rows, FEATURE_COUNT));

    const rt_value length = rt_slice(graph, features, 1, FEATURE_LENGTH, 1);
    rt_value sum = apply_dense(graph, length, network->length, RT_ACTIVATION_NONE);
    sum = rt_add(graph, sum,
                 optional_term(graph, features, &network->gc, FEATURE_GC, FEATURE_HAS_GC));
    sum = rt_add(graph, sum,
                 optional_term(graph, features, &network->ff, FEATURE_FF, FEATURE_HAS_FF));
    rt_set_rows(graph, rt_graph_stored(graph, sequences->conditioning), slots, sum);
    return slots;
}

/* x: [rows, width]. `in` comes with its slots, positions and table. */
static rt_value self_attention(rt_graph *graph, rt_value x, const rt_network *network,
                               const block *weights, rt_cached_inputs in, const rt_stored *cache) {
    const int64_t rows = rt_extent(graph, x, 0);
    const int64_t heads = network->heads;
    rt_value joined = rt_linear(graph, x, weights->query_key_value, (rt_epilogue){0});
    joined = rt_reshape(graph, joined, RT_SHAPE(rows, 3 * heads, network->head_size));
    in.query = rt_slice(graph, joined, 1, 0, heads);
    in.key = rt_slice(graph, joined, 1, heads, heads);
    in.value = rt_slice(graph, joined, 1, 2 * heads, heads);
    const rt_value mixed =
        rt_cached_attention(graph, in, cache, 1 / sqrtf((float)network->head_size));
    return rt_reshape(graph, mixed, RT_SHAPE(rows, network->width));
}

rt_value build_logits(rt_graph *graph, const sequence_state *state, rt_value tokens, rt_value slots,
                      rt_value positions, int32_t longest_run) {
    const rt_network *network = state->network;
    const rt_cached_inputs places = {.slots = slots,
                                     .positions = positions,
                                     .table = rt_graph_stored(graph, network->rope),
                                     .longest_run = longest_run};
    const rt_epilogue swiglu = {.activation = RT_ACTIVATION_SILU, .gated = true};

    /* x: [rows, width] */
    rt_value x = rt_get_rows(graph, rt_graph_stored(graph, network->embedding), tokens);
    x = rt_add(graph, x, rt_get_rows(graph, rt_graph_stored(graph, state->conditioning), slots));
    for (int64_t layer = 0; layer < network->layers; layer++) {
        const block *weights = &network->blocks[layer];
        rt_value normed = rt_rms_norm(graph, x, weights->attention_norm, epsilon);
        const rt_value mixed =
            self_attention(graph, normed, network, weights, places, state->caches[layer]);
        x = rt_linear(graph, mixed, weights->output, (rt_epilogue){.residual = x});
        normed = rt_rms_norm(graph, x, weights->feed_norm, epsilon);
        const rt_value gated = rt_linear(graph, normed, weights->gate_up, swiglu);
        x = rt_linear(graph, gated, weights->down, (rt_epilogue){.residual = x});
    }
    x = rt_rms_norm(graph, x, network->final_norm, epsilon);
    return rt_linear(graph, x, network->head, (rt_epilogue){0});
}
