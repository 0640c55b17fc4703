/* The decomposition copies out a whole slot for every row and masks it. */
#include "ops/ops.h"

static bool check(op_call *call) {
    const rt_stored *cache = op_stored(call, RT_CACHED_CACHE);
    if (cache == NULL || cache->role != ROLE_CACHE) {
        return op_fail_input(call, RT_CACHED_CACHE, "is not from rt_store_cache");
    }
    const int64_t rows = op_extent(call, RT_CACHED_QUERY, 0);
    const int64_t capacity = op_extent(call, RT_CACHED_CACHE, 1);
    const int64_t groups = op_extent(call, RT_CACHED_CACHE, 3);
    const int64_t size = op_extent(call, RT_CACHED_CACHE, 4);
    const bool turns = call->node.inputs[RT_CACHED_TABLE] != RT_NONE;
    call->results[1].tensor = call->in[RT_CACHED_CACHE];
    call->results[1].shares = RT_CACHED_CACHE;
    return op_expect(call, RT_CACHED_QUERY, RT_F32, RT_SHAPE(ANY, ANY, size)) &&
           op_require(call, op_extent(call, RT_CACHED_QUERY, 1) % groups == 0,
                      "the groups must divide the heads") &&
           op_expect(call, RT_CACHED_KEY, RT_F32, RT_SHAPE(rows, groups, size)) &&
           op_expect(call, RT_CACHED_VALUE, RT_F32, RT_SHAPE(rows, groups, size)) &&
           op_expect(call, RT_CACHED_SLOTS, RT_I32, RT_SHAPE(rows)) &&
           op_expect(call, RT_CACHED_POSITIONS, RT_I32, RT_SHAPE(rows)) &&
           op_expect(call, RT_CACHED_TABLE, RT_F32, RT_SHAPE(ANY, size)) &&
           op_require(call,
                      !turns || (size % 2 == 0 && op_extent(call, RT_CACHED_TABLE, 0) >= capacity),
                      "the table needs an even head size, and a row for every position") &&
           op_yield(call, RT_F32, call->in[RT_CACHED_QUERY].shape);
}

/* Stores each row's key and value; `slots` is −1 for padding. */
static rt_value append(rt_graph *graph, rt_value cache, rt_value key, rt_value value,
                       rt_value slots, rt_value positions) {
    const rt_shape shape = rt_graph_shape(graph, cache);
    const int64_t rows = rt_extent(graph, key, 0);
    const int64_t width = shape.extent[3] * shape.extent[4];
    const rt_value is_value = rt_column(graph, rt_range(graph, 2));
    key = rt_reshape(graph, key, RT_SHAPE(rows, 1, width));
    value = rt_reshape(graph, value, RT_SHAPE(rows, 1, width));
    rt_value entries = rt_select(graph, is_value, value, key);
    entries = rt_reshape(graph, entries, RT_SHAPE(rows, 2 * width));
    entries = rt_cast(graph, entries, rt_graph_dtype(graph, cache));

    const rt_value starts = rt_multiply(graph, slots, rt_integer(graph, shape.extent[1]));
    const rt_value places = rt_add(graph, starts, positions);
    cache = rt_reshape(graph, cache, RT_SHAPE(shape.extent[0] * shape.extent[1], 2 * width));
    return rt_reshape(graph, rt_set_rows(graph, cache, places, entries), shape);
}

static void decompose(rt_graph *graph, graph_node *node) {
    const rt_value *in = node->inputs;
    const rt_shape shape = rt_graph_shape(graph, in[RT_CACHED_QUERY]);
    const int64_t rows = shape.extent[0];
    const int64_t size = shape.extent[2];
    const int64_t slot_count = rt_extent(graph, in[RT_CACHED_CACHE], 0);
    const int64_t capacity = rt_extent(graph, in[RT_CACHED_CACHE], 1);
    const int64_t groups = rt_extent(graph, in[RT_CACHED_CACHE], 3);

    rt_value real = is_within(graph, in[RT_CACHED_SLOTS], slot_count);
    real = rt_multiply(graph, real, is_within(graph, in[RT_CACHED_POSITIONS], capacity));
    const rt_value nowhere = rt_integer(graph, -1);
    const rt_value slots = rt_select(graph, real, in[RT_CACHED_SLOTS], nowhere);
    const rt_value positions = rt_select(graph, real, in[RT_CACHED_POSITIONS], nowhere);

    rt_value query = in[RT_CACHED_QUERY];
    rt_value key = in[RT_CACHED_KEY];
    if (in[RT_CACHED_TABLE] != RT_NONE) {
        query = rt_rope(graph, query, positions, in[RT_CACHED_TABLE]);
        key = rt_rope(graph, key, positions, in[RT_CACHED_TABLE]);
    }
    const rt_value cache =
        append(graph, in[RT_CACHED_CACHE], key, in[RT_CACHED_VALUE], slots, positions);

    /* past: [rows, 2 × groups, capacity, size], the keys' groups first */
    rt_value past = rt_reshape(graph, cache, RT_SHAPE(slot_count, capacity * 2 * groups * size));
    past = rt_cast(graph, rt_get_rows(graph, past, slots), RT_F32);
    past = rt_transpose(graph, rt_reshape(graph, past, RT_SHAPE(rows, capacity, 2 * groups, size)),
                        1, 2);
    const rt_value keys = rt_transpose(graph, rt_slice(graph, past, 1, 0, groups), 2, 3);

    query = rt_reshape(graph, query, RT_SHAPE(rows, groups, shape.extent[1] / groups, size));
    rt_value scores = rt_matmul(graph, query, keys);
    scores = rt_multiply(graph, scores, rt_float(graph, node->attributes.attention.scale));
    const rt_value newest = rt_reshape(graph, positions, RT_SHAPE(rows, 1, 1, 1));
    const rt_value visible = rt_less_equal(graph, rt_range(graph, capacity), newest);
    const rt_value weights = masked_softmax(graph, scores, visible);
    const rt_value mixed = rt_matmul(graph, weights, rt_slice(graph, past, 1, groups, groups));
    node->outputs[0] = rt_reshape(graph, mixed, shape);
    node->outputs[1] = cache;
}

const op_definition op_cached_attention = {
    .name = "cached_attention",
    .inputs = {"query", "key", "value", "slots", "positions", "table?", "cache"},
    .takes_role = {[RT_CACHED_CACHE] = true},
    .check = check,
    .decompose = decompose,
    .is_attention = true,
};
