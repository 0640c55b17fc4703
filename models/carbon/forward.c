/* The graph of a batch. */
#include "batch.h"
#include "rt/ops.h"

#include <math.h>

static rt_value as_heads(rt_graph *graph, const rt_network *network, rt_value x) {
    return rt_reshape(graph, x,
                      RT_SHAPE(rt_extent(graph, x, 0), rt_extent(graph, x, 1) / network->head_size,
                               network->head_size));
}

/* Each sequence's keys are gathered into one run, which for a branch repeats its trunk's. */
static rt_value self_attention(rt_graph *graph, const rt_network *network, const block *weights,
                               const rt_value *given, rt_value x) {
    const int64_t tokens = rt_extent(graph, x, 0);
    const int64_t width = network->groups * network->head_size;
    const rt_value table = rt_graph_stored(graph, network->rope);
    const rt_value query =
        as_heads(graph, network, rt_linear(graph, x, weights->query, (rt_epilogue){0}));
    const rt_value joined = rt_linear(graph, x, weights->key_value, (rt_epilogue){0});
    rt_value key = rt_rope(graph, as_heads(graph, network, rt_slice(graph, joined, 1, 0, width)),
                           given[IN_POSITIONS], table);
    key = rt_get_rows(graph, rt_reshape(graph, key, RT_SHAPE(tokens, width)), given[IN_KEY_ROWS]);
    const rt_value value =
        rt_get_rows(graph, rt_slice(graph, joined, 1, width, width), given[IN_KEY_ROWS]);

    rt_attention_inputs in = {.query_offsets = given[IN_QUERY_OFFSETS],
                              .key_offsets = given[IN_KEY_OFFSETS]};
    in.query = rt_rope(graph, query, given[IN_POSITIONS], table);
    in.key = as_heads(graph, network, key);
    in.value = as_heads(graph, network, value);
    const rt_value mixed =
        rt_attention(graph, in, 1 / sqrtf((float)network->head_size), true, network->precision);
    return rt_reshape(graph, mixed, RT_SHAPE(tokens, network->heads * network->head_size));
}

/* log p(target) for each row of x. The logits are made for a tile of rows at a time, since all of
 * them would take gigabytes. */
static rt_value log_chances(rt_graph *graph, const rt_network *network, rt_value x,
                            rt_value targets) {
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

void build_batch(rt_graph *graph, const rt_shape *sizes, const void *context) {
    const batch *packed = context;
    const rt_network *network = packed->network;
    const float epsilon = (float)network->epsilon;
    const int64_t *size = sizes->extent;
    const int64_t counts[IN_COUNT] = {
        size[SIZE_TOKENS],        size[SIZE_TOKENS], size[SIZE_KEYS], size[SIZE_SEQUENCES] + 1,
        size[SIZE_SEQUENCES] + 1, size[SIZE_PICKS],  size[SIZE_PICKS]};
    rt_value given[IN_COUNT];
    for (int32_t i = 0; i < IN_COUNT; i++) {
        given[i] = rt_graph_input(graph, RT_I32, RT_SHAPE(counts[i]));
    }
    const rt_epilogue swiglu = {.activation = RT_ACTIVATION_SILU, .gated = true};

    /* x: [tokens, width] */
    rt_value x = rt_cast(
        graph, rt_get_rows(graph, rt_graph_stored(graph, network->embedding), given[IN_TOKENS]),
        RT_F32);
    for (int64_t layer = 0; layer < packed->layers; layer++) {
        const block *weights = &network->blocks[layer];
        rt_value normed = rt_rms_norm(graph, x, weights->attention_norm, epsilon);
        const rt_value mixed = self_attention(graph, network, weights, given, normed);
        x = rt_linear(graph, mixed, weights->output, (rt_epilogue){.residual = x});
        normed = rt_rms_norm(graph, x, weights->feed_norm, epsilon);
        const rt_value gated = rt_linear(graph, normed, weights->gate_up, swiglu);
        x = rt_linear(graph, gated, weights->down, (rt_epilogue){.residual = x});
    }
    x = rt_get_rows(graph, x, given[IN_PICKS]);
    x = packed->layers == network->layers ? rt_rms_norm(graph, x, network->final_norm, epsilon) : x;
    rt_graph_output(graph, packed->what == YIELD_STATES ? x
                           : packed->what == YIELD_LOGITS
                               ? rt_linear(graph, x, network->head, (rt_epilogue){0})
                               : log_chances(graph, network, x, given[IN_TARGETS]));
}
