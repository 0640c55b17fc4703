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

projections block_start(rt_graph *graph, const llama *network, int64_t layer, rt_value x) {
    const block *weights = &network->blocks[layer];
    const int64_t width = network->groups * network->head_size;
    const rt_value normed = rt_rms_norm(graph, x, weights->attention_norm, (float)network->epsilon);
    const rt_value query = rt_linear(graph, normed, weights->query, (rt_epilogue){0});
    const rt_value joined = rt_linear(graph, normed, weights->key_value, (rt_epilogue){0});
    projections made = {.query = as_heads(graph, network, query)};
    made.key = as_heads(graph, network, rt_slice(graph, joined, 1, 0, width));
    made.value = as_heads(graph, network, rt_slice(graph, joined, 1, width, width));
    return made;
}

rt_value block_finish(rt_graph *graph, const llama *network, int64_t layer, rt_value x,
                      rt_value mixed, rt_value picks) {
    const block *weights = &network->blocks[layer];
    const rt_epilogue swiglu = {.activation = RT_ACTIVATION_SILU, .gated = true};
    mixed = as_rows(graph, mixed);
    if (picks != RT_NONE) {
        x = rt_get_rows(graph, x, picks);
        mixed = rt_get_rows(graph, mixed, picks);
    }
    x = rt_linear(graph, mixed, weights->output, (rt_epilogue){.residual = x});
    const rt_value normed = rt_rms_norm(graph, x, weights->feed_norm, (float)network->epsilon);
    const rt_value gated = rt_linear(graph, normed, weights->gate_up, swiglu);
    return rt_linear(graph, gated, weights->down, (rt_epilogue){.residual = x});
}

/* Each sequence's keys are gathered into one run, which for a branch repeats its trunk's. */
static rt_value attend(rt_graph *graph, const llama *network, const rt_value *given,
                       projections own) {
    const rt_value table = rt_graph_stored(graph, network->rope);
    const rt_value key = as_rows(graph, rt_rope(graph, own.key, given[IN_POSITIONS], table));
    rt_attention_inputs in = {.query_offsets = given[IN_QUERY_OFFSETS],
                              .key_offsets = given[IN_KEY_OFFSETS]};
    in.query = rt_rope(graph, own.query, given[IN_POSITIONS], table);
    in.key = as_heads(graph, network, rt_get_rows(graph, key, given[IN_KEY_ROWS]));
    in.value =
        as_heads(graph, network, rt_get_rows(graph, as_rows(graph, own.value), given[IN_KEY_ROWS]));
    return rt_attention(graph, in, attention_scale(network), true, network->precision);
}

/* log p(target) for each row of x. The logits are made for a tile of rows at a time, since all of
 * them would take gigabytes. */
static rt_value log_chances(rt_graph *graph, const llama *network, rt_value x, rt_value targets) {
    enum { MOST_LOGITS = 1 << 24 };
    const int64_t rows = rt_extent(graph, x, 0);
    const int64_t tile = MOST_LOGITS / network->vocabulary;
    const rt_value numbers = rt_range(graph, rows);
    rt_value all =
        RT_ADD_OP(graph, RT_OP_IOTA, (.iota = {RT_F32, RT_SHAPE(rows, 1), 0, 0, 0}), RT_NONE);
    for (int64_t first = 0; first < rows; first += tile) {
        const int64_t count = tile < rows - first ? tile : rows - first;
        rt_value logits =
            rt_linear(graph, rt_slice(graph, x, 0, first, count), network->head, (rt_epilogue){0});
        logits = rt_subtract(graph, logits, rt_reduce(graph, RT_BINARY_MAX, logits));
        const rt_value total =
            rt_reduce(graph, RT_BINARY_ADD, rt_unary(graph, RT_UNARY_EXP, logits));
        const rt_value own = rt_gather(graph, logits, 1,
                                       rt_column(graph, rt_slice(graph, targets, 0, first, count)));
        all = rt_set_rows(graph, all, rt_slice(graph, numbers, 0, first, count),
                          rt_subtract(graph, own, rt_unary(graph, RT_UNARY_LOG, total)));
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
                               : log_chances(graph, network, picked, given[IN_TARGETS]));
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
