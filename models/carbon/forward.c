/* The model's blocks, and the graph of a packed batch. */
#include "forward.h"

#include "batch.h"

static rt_value as_heads(rt_graph *graph, const llama *network, rt_value x) {
    return rt_reshape(graph, x,
                      RT_SHAPE(rt_extent(graph, x, 0), rt_extent(graph, x, 1) / network->head_size,
                               network->head_size));
}

static rt_value as_rows(rt_graph *graph, rt_value x) {
    return rt_reshape(
        graph, x,
        RT_SHAPE(rt_extent(graph, x, 0), rt_extent(graph, x, 1) * rt_extent(graph, x, 2)));
}

rt_value llama_embed(rt_graph *graph, const llama *network, rt_value tokens) {
    return rt_cast(graph, rt_get_rows(graph, rt_graph_stored(graph, network->embedding), tokens),
                   RT_F32);
}

static rt_value project(rt_graph *graph, const llama *network, rt_value x,
                        const rt_stored *weight) {
    return as_heads(graph, network, rt_linear(graph, x, weight, (rt_epilogue){0}));
}

projections block_start(rt_graph *graph, const llama *network, int64_t layer, rt_value x) {
    const block *weights = &network->blocks[layer];
    const int64_t heads = network->heads;
    const int64_t groups = network->groups;
    const rt_value normed = rt_rms_norm(graph, x, weights->attention_norm, (float)network->epsilon);
    projections made = {.query_key = RT_NONE};
    rt_value key_value;
    if (weights->query_key_value != NULL) {
        const rt_value joined = project(graph, network, normed, weights->query_key_value);
        made.query_key = rt_slice(graph, joined, 1, 0, heads + groups);
        made.query = rt_slice(graph, joined, 1, 0, heads);
        key_value = rt_slice(graph, joined, 1, heads, 2 * groups);
    } else {
        made.query = project(graph, network, normed, weights->query);
        key_value = project(graph, network, normed, weights->key_value);
    }
    made.key = rt_slice(graph, key_value, 1, 0, groups);
    made.value = rt_slice(graph, key_value, 1, groups, groups);
    return made;
}

rt_value block_finish(rt_graph *graph, const llama *network, int64_t layer, rt_value x,
                      rt_value mixed, rt_value picks) {
    const block *weights = &network->blocks[layer];
    const rt_epilogue swiglu = {.activation = RT_ACTIVATION_SILU, .gated = true};
    mixed = as_rows(graph, mixed);
    if (picks != RT_NONE) {
        x = rt_gather_rows(graph, x, picks);
        mixed = rt_gather_rows(graph, mixed, picks);
    }
    x = rt_linear(graph, mixed, weights->output, (rt_epilogue){.residual = x});
    const rt_value normed = rt_rms_norm(graph, x, weights->feed_norm, (float)network->epsilon);
    const rt_value gated = rt_linear(graph, normed, weights->gate_up, swiglu);
    return rt_linear(graph, gated, weights->down, (rt_epilogue){.residual = x});
}

/* Each sequence's keys must be one run. For a branch, that repeats its trunk's. */
static rt_value in_runs(rt_graph *graph, const llama *network, rt_value x, rt_value rows) {
    return rt_extent(graph, rows, 0) == 0
               ? x
               : as_heads(graph, network, rt_gather_rows(graph, as_rows(graph, x), rows));
}

static rt_value attend(rt_graph *graph, const llama *network, const rt_value *given,
                       projections own) {
    const rt_value table = rt_graph_stored(graph, network->rope);
    rt_attention_inputs in = {.query_offsets = given[IN_QUERY_OFFSETS],
                              .key_offsets = given[IN_KEY_OFFSETS]};
    if (own.query_key != RT_NONE) {
        const rt_value turned = rt_rope(graph, own.query_key, given[IN_POSITIONS], table);
        in.query = rt_slice(graph, turned, 1, 0, network->heads);
        in.key = rt_slice(graph, turned, 1, network->heads, network->groups);
    } else {
        in.key = rt_rope(graph, own.key, given[IN_POSITIONS], table);
        in.query = rt_rope(graph, own.query, given[IN_POSITIONS], table);
    }
    in.key = in_runs(graph, network, in.key, given[IN_KEY_ROWS]);
    in.value = in_runs(graph, network, own.value, given[IN_KEY_ROWS]);
    return rt_attention(graph, in, attention_scale(network), true, network->precision);
}

/* log p(target) for each row of x. The logits are made for a tile of rows at a time, since all of
 * them would take gigabytes. Each tile reads the whole head, so a large device gets more rows. */
static rt_value log_probabilities(rt_graph *graph, const llama *network, rt_value x,
                                  rt_value targets) {
    enum { USUAL_LOGITS = 1 << 24, ROWS_OF_A_LARGE_DEVICE = 2048 };
    const bool is_large = rt_device_best_rows(network->device) >= ROWS_OF_A_LARGE_DEVICE;
    const int64_t rows = rt_extent(graph, x, 0);
    const int64_t tile = (is_large ? 4 : 1) * (int64_t)USUAL_LOGITS / network->vocabulary;
    const rt_value numbers = rt_range(graph, rows);
    rt_value all =
        RT_ADD_OP(graph, RT_OP_IOTA, (.iota = {RT_F32, RT_SHAPE(rows), 0, 0, 0}), RT_NONE);
    for (int64_t first = 0; first < rows; first += tile) {
        const int64_t count = tile < rows - first ? tile : rows - first;
        const rt_value logits =
            rt_linear(graph, rt_slice(graph, x, 0, first, count), network->head, (rt_epilogue){0});
        const rt_value own =
            rt_log_probability(graph, logits, rt_slice(graph, targets, 0, first, count));
        all = rt_scatter(graph, all, 0, rt_slice(graph, numbers, 0, first, count), own, false);
    }
    return all;
}

static void add_output(rt_graph *graph, const batch *packed, const rt_value *given, int64_t depth,
                       rt_value picked) {
    const llama *network = packed->network;
    if (depth == network->layers) {
        picked = rt_rms_norm(graph, picked, network->final_norm, (float)network->epsilon);
    }
    rt_graph_output(graph, packed->what == YIELD_STATES ? picked
                           : packed->what == YIELD_LOGITS
                               ? rt_linear(graph, picked, network->head, (rt_epilogue){0})
                               : log_probabilities(graph, network, picked, given[IN_TARGETS]));
}

void build_batch(rt_graph *graph, const rt_shape *sizes, const void *context) {
    const batch *packed = context;
    const llama *network = packed->network;
    const int64_t *size = sizes->extent;
    const int64_t counts[IN_COUNT] = {
        size[SIZE_TOKENS],        size[SIZE_TOKENS], size[SIZE_KEYS], size[SIZE_SEQUENCES] + 1,
        size[SIZE_SEQUENCES] + 1, size[SIZE_PICKS],  size[SIZE_PICKS]};
    rt_value given[IN_COUNT];
    for (int32_t i = 0; i < IN_COUNT; i++) {
        given[i] = rt_graph_input(graph, RT_I32, RT_SHAPE(counts[i]));
    }

    /* x: [tokens, width], and [picks, width] after the last block */
    rt_value x = llama_embed(graph, network, given[IN_TOKENS]);
    int32_t tap = 0;
    for (int32_t layer = 0; layer < packed->depth; layer++) {
        if (tap < packed->tap_count && packed->taps[tap] == layer) {
            add_output(graph, packed, given, packed->taps[tap++],
                       rt_get_rows(graph, x, given[IN_PICKS]));
        }
        const rt_value mixed = attend(graph, network, given, block_start(graph, network, layer, x));
        x = block_finish(graph, network, layer, x, mixed,
                         layer + 1 == packed->depth ? given[IN_PICKS] : RT_NONE);
    }
    add_output(graph, packed, given, packed->depth,
               packed->depth > 0 ? x : rt_get_rows(graph, x, given[IN_PICKS]));
}
