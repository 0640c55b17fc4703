#include "forward.h"

#include "rt/ops.h"

#include <math.h>

typedef struct batch {
    const wanted *asked;
    rt_value in[INPUT_COUNT];
    rt_value contacts;
} batch;

static rt_value normalise(rt_graph *graph, const rt_network *network, rt_value x, affine norm) {
    return network->size.architecture == PROT_T5
               ? rt_rms_norm(graph, x, norm.weight, network->epsilon)
               : rt_layer_norm(graph, x, norm.weight, norm.bias, network->epsilon);
}

static rt_value project(rt_graph *graph, rt_value x, affine layer, rt_epilogue then) {
    then.bias = layer.bias;
    return rt_linear(graph, x, layer.weight, then);
}

/* `count` parts of the joined query, key and value from `first` on, as [tokens, heads, size].
 * ESM-C's norm is over all the heads of a part. */
static rt_value parts_of(rt_graph *graph, const rt_network *network, rt_value joined, int64_t first,
                         int64_t count, affine norm) {
    const dimensions *size = &network->size;
    const int64_t width = size->heads * size->head_size;
    rt_value x = rt_slice(graph, joined, 1, first * width, count * width);
    x = norm.weight != NULL ? normalise(graph, network, x, norm) : x;
    return rt_reshape(graph, x,
                      RT_SHAPE(rt_extent(graph, x, 0), count * size->heads, size->head_size));
}

/* The same with RoPE, unless the model has a relative table. */
static rt_value turned_parts(rt_graph *graph, const batch *with, rt_value joined, int64_t first,
                             int64_t count, affine norm) {
    const rt_network *network = with->asked->network;
    const rt_value x = parts_of(graph, network, joined, first, count, norm);
    return network->relative != NULL
               ? x
               : rt_rope(graph, x, with->in[INPUT_POSITIONS], with->in[INPUT_ANGLES]);
}

static rt_value self_attention(rt_graph *graph, batch *with, int64_t layer, rt_value x) {
    const rt_network *network = with->asked->network;
    const dimensions *size = &network->size;
    const block *weights = &network->blocks[layer];
    const rt_value joined = project(graph, x, weights->query_key_value, (rt_epilogue){0});
    rt_attention_inputs in = {.query_offsets = with->in[INPUT_OFFSETS],
                              .key_offsets = with->in[INPUT_OFFSETS],
                              .relative = rt_graph_stored(graph, network->relative)};
    const affine none = {.weight = NULL};
    if (weights->query_norm.weight != NULL) {
        in.query = turned_parts(graph, with, joined, 0, 1, weights->query_norm);
        in.key = turned_parts(graph, with, joined, 1, 1, weights->key_norm);
    } else {
        /* As one op, which a backend can fuse into the product */
        const rt_value both = turned_parts(graph, with, joined, 0, 2, none);
        in.query = rt_slice(graph, both, 1, 0, size->heads);
        in.key = rt_slice(graph, both, 1, size->heads, size->heads);
    }
    in.value = parts_of(graph, network, joined, 2, 1, none);
    const float scale = network->relative != NULL ? 1 : 1 / sqrtf((float)size->head_size);
    if (with->asked->contacts) {
        with->contacts =
            contacts_add_layer(graph, network, layer, in.query, in.key, with->contacts);
    }
    const rt_value mixed = rt_attention(graph, in, scale, false, network->precision);
    return rt_reshape(graph, mixed,
                      RT_SHAPE(rt_extent(graph, x, 0), size->heads * size->head_size));
}

/* x: [tokens, width] */
static rt_value apply_block(rt_graph *graph, batch *with, int64_t layer, rt_value x) {
    static const rt_epilogue activations[] = {
        [ESM_2] = {.activation = RT_ACTIVATION_GELU},
        [ESM_C] = {.activation = RT_ACTIVATION_SILU, .gated = true},
        [PROT_T5] = {.activation = RT_ACTIVATION_RELU},
    };
    const rt_network *network = with->asked->network;
    const architecture which = network->size.architecture;
    const block *weights = &network->blocks[layer];
    const float scale = which == ESM_C ? sqrtf(36.0F / (float)network->size.layers) : 1;

    rt_value normed = normalise(graph, network, x, weights->attention_norm);
    rt_value mixed = self_attention(graph, with, layer, normed);
    if (with->asked->logits && layer + 1 == network->size.layers) {
        /* From here on, no row reaches another. */
        mixed = rt_get_rows(graph, mixed, with->in[INPUT_PICKS]);
        x = rt_get_rows(graph, x, with->in[INPUT_PICKS]);
    }
    x = project(graph, mixed, weights->output, (rt_epilogue){.scale = scale, .residual = x});
    normed = normalise(graph, network, x, weights->feed_norm);
    const rt_value inner = project(graph, normed, weights->up, activations[which]);
    return project(graph, inner, weights->down, (rt_epilogue){.scale = scale, .residual = x});
}

/* A mean is attention with equal scores, which sums a sequence's rows in an order of its own. Each
 * range has one query, and the rows between two ranges have none. */
static rt_value average(rt_graph *graph, const batch *with, rt_value x) {
    const dimensions *size = &with->asked->network->size;
    const int64_t tokens = rt_extent(graph, x, 0);
    const int64_t ends = rt_extent(graph, with->in[INPUT_MEAN_RANGES], 0);
    const int64_t heads = size->width % size->heads == 0 ? size->heads : 1;
    rt_attention_inputs in = {.key_offsets = with->in[INPUT_MEAN_RANGES]};
    in.query = RT_ADD_OP(graph, RT_OP_IOTA,
                         (.iota = {RT_F32, RT_SHAPE(ends / 2, heads, 1), 0, 0, 0}), RT_NONE);
    in.key = RT_ADD_OP(graph, RT_OP_IOTA, (.iota = {RT_F32, RT_SHAPE(tokens, heads, 1), 0, 0, 0}),
                       RT_NONE);
    in.value = rt_reshape(graph, x, RT_SHAPE(tokens, heads, size->width / heads));
    in.query_offsets =
        RT_ADD_OP(graph, RT_OP_IOTA, (.iota = {RT_I32, RT_SHAPE(ends), 0, 0.5, 0.5}), RT_NONE);
    return rt_attention(graph, in, 1, false, RT_PRECISION_F32);
}

static void add_outputs(rt_graph *graph, const batch *with, rt_value x) {
    const rt_value offsets = with->in[INPUT_OFFSETS];
    if (with->asked->means) {
        rt_graph_output(graph, average(graph, with, x));
    }
    if (with->asked->firsts) {
        rt_graph_output(
            graph, rt_get_rows(graph, x,
                               rt_slice(graph, offsets, 0, 0, rt_extent(graph, offsets, 0) - 1)));
    }
    if (with->asked->rows) {
        rt_graph_output(graph, x);
    }
}

static rt_value language_head(rt_graph *graph, const rt_network *network, rt_value x) {
    x = project(graph, x, network->head_dense, (rt_epilogue){.activation = RT_ACTIVATION_GELU});
    x = normalise(graph, network, x, network->head_norm);
    return project(graph, x, network->head_output, (rt_epilogue){0});
}

void build_batch(rt_graph *graph, const rt_shape *sizes, const void *context) {
    const wanted *asked = context;
    const rt_network *network = asked->network;
    const int64_t tokens = sizes->extent[SIZE_TOKENS];
    const int64_t sequences = sizes->extent[SIZE_SEQUENCES];
    batch with = {.asked = asked};
    with.in[INPUT_TOKENS] = rt_graph_input(graph, RT_I32, RT_SHAPE(tokens));
    with.in[INPUT_POSITIONS] = rt_graph_input(graph, RT_I32, RT_SHAPE(tokens));
    with.in[INPUT_FACTORS] = rt_graph_input(graph, RT_F32, RT_SHAPE(tokens, 1));
    with.in[INPUT_OFFSETS] = rt_graph_input(graph, RT_I32, RT_SHAPE(sequences + 1));
    with.in[INPUT_MEAN_RANGES] = rt_graph_input(graph, RT_I32, RT_SHAPE(2 * sequences));
    with.in[INPUT_PICKS] = rt_graph_input(graph, RT_I32, RT_SHAPE(sizes->extent[SIZE_PICKS]));
    with.in[INPUT_ANGLES] = rt_graph_input(
        graph, RT_F32, RT_SHAPE(sizes->extent[SIZE_POSITIONS], network->size.head_size));

    rt_value x =
        rt_get_rows(graph, rt_graph_stored(graph, network->embedding), with.in[INPUT_TOKENS]);
    x = network->token_dropout ? rt_multiply(graph, x, with.in[INPUT_FACTORS]) : x;
    int32_t next = 0;
    for (int64_t layer = 0; layer <= network->size.layers; layer++) {
        x = layer > 0 ? apply_block(graph, &with, layer - 1, x) : x;
        x = layer == network->size.layers ? normalise(graph, network, x, network->final_norm) : x;
        if (next < asked->layer_count && asked->layers[next] == layer) {
            add_outputs(graph, &with, x);
            next++;
        }
    }
    if (asked->logits) {
        rt_graph_output(graph, language_head(graph, network, x));
    }
    if (asked->contacts) {
        rt_graph_output(graph, contacts_conclude(graph, network, with.contacts));
    }
}
