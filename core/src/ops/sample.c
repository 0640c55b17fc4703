#include "ops/ops.h"

#include <math.h>

static bool check(op_call *call) {
    const int64_t rows = op_extent(call, RT_SAMPLE_LOGITS, 0);
    const int64_t tokens = op_extent(call, RT_SAMPLE_LOGITS, 1);
    return op_expect(call, RT_SAMPLE_LOGITS, RT_F32, RT_SHAPE(ANY, ANY)) &&
           op_require(call, tokens > 0 && tokens <= INT32_MAX, "it needs 1 to 2^31 - 1 tokens") &&
           op_expect(call, RT_SAMPLE_SETTINGS, RT_F32, RT_SHAPE(2)) &&
           op_expect(call, RT_SAMPLE_SEED, RT_I32, RT_SHAPE(2)) &&
           op_expect(call, RT_SAMPLE_RECORDS, RT_I32, RT_SHAPE(rows, 2)) &&
           op_expect(call, RT_SAMPLE_POSITIONS, RT_I32, RT_SHAPE(rows)) &&
           op_yield(call, RT_I32, RT_SHAPE(rows));
}

static rt_value gumbel_noise(rt_graph *graph, const rt_value *in, rt_value ids) {
    const rt_value counter[] = {ids, rt_column(graph, in[RT_SAMPLE_POSITIONS]),
                                rt_slice(graph, in[RT_SAMPLE_RECORDS], 1, 0, 1),
                                rt_slice(graph, in[RT_SAMPLE_RECORDS], 1, 1, 1)};
    rt_value noise = rt_random(graph, in[RT_SAMPLE_SEED], counter);
    for (int twice = 0; twice < 2; twice++) {
        noise = rt_unary(graph, RT_UNARY_NEGATE, rt_unary(graph, RT_UNARY_LOG, noise));
    }
    return noise;
}

/* i32 1 for each token that top-p keeps. */
static rt_value nucleus(rt_graph *graph, rt_value z, rt_value top_p) {
    const rt_value order = rt_argsort(graph, z);
    const rt_value sums = rt_prefix_sum(graph, rt_gather(graph, rt_softmax(graph, z), 1, order));
    const rt_value ranks = rt_range(graph, rt_extent(graph, z, 1));
    const rt_value previous = rt_subtract(graph, ranks, rt_integer(graph, 1));
    const rt_value before =
        rt_gather(graph, sums, 1, rt_broadcast(graph, previous, rt_graph_shape(graph, z)));
    /* Rounding can take the sum past 1, but a top-p of 1 must still keep every token. */
    const rt_value kept = rt_less_equal(graph, rt_min(graph, before, rt_float(graph, 1)), top_p);
    return rt_scatter(graph, kept, 1, order, kept, false);
}

static void decompose(rt_graph *graph, graph_node *node) {
    const rt_value *in = node->inputs;
    const rt_value logits = in[RT_SAMPLE_LOGITS];
    const int64_t tokens = rt_extent(graph, logits, 1);
    const rt_value ids = rt_range(graph, tokens);
    const rt_value temperature = rt_slice(graph, in[RT_SAMPLE_SETTINGS], 0, 0, 1);
    const rt_value top_p = rt_slice(graph, in[RT_SAMPLE_SETTINGS], 0, 1, 1);

    /* With the largest logit taken off first, a tiny temperature cannot overflow. */
    const rt_value top = rt_reduce(graph, RT_BINARY_MAX, logits);
    const rt_value shifted = rt_subtract(graph, logits, top);
    const rt_value z = rt_divide(graph, shifted, temperature);
    const rt_value noisy = rt_add(graph, z, gumbel_noise(graph, in, ids));
    const rt_value kept = nucleus(graph, z, top_p);
    const rt_value drawn = rt_select(graph, kept, noisy, rt_float(graph, -INFINITY));
    const rt_value is_warm = rt_less(graph, rt_float(graph, 0), temperature);
    const rt_value score = rt_select(graph, is_warm, drawn, logits);

    const rt_value is_best = rt_equal(graph, score, rt_reduce(graph, RT_BINARY_MAX, score));
    const rt_value best_ids = rt_select(graph, is_best, ids, rt_integer(graph, tokens));
    const rt_value token = rt_reduce(graph, RT_BINARY_MIN, best_ids);

    const rt_value largest = rt_unary(graph, RT_UNARY_ABS, top);
    const rt_value is_finite = rt_less(graph, largest, rt_float(graph, INFINITY));
    const rt_value result = rt_select(graph, is_finite, token, rt_integer(graph, -1));
    node->outputs[0] = rt_reshape(graph, result, RT_SHAPE(rt_extent(graph, logits, 0)));
}

const op_definition op_sample = {
    .name = "sample",
    .inputs = {"logits", "settings", "seed", "records", "positions"},
    .check = check,
    .decompose = decompose,
};
