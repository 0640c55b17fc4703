#include "forward.h"

#include "layers/shapes.h"
#include "network.h"

#include <math.h>

static rt_value apply(rt_graph *graph, affine layer, rt_value x, rt_value residual) {
    return layer.weight != NULL ? rt_linear(graph, x, layer.weight,
                                            (rt_epilogue){.bias = layer.bias, .residual = residual})
                                : x;
}

static rt_value apply_gelu(rt_graph *graph, affine layer, rt_value x) {
    return rt_linear(graph, x, layer.weight,
                     (rt_epilogue){.bias = layer.bias, .activation = RT_ACTIVATION_GELU});
}

static rt_value perceive(rt_graph *graph, const perceptron *layers, rt_value x, rt_value residual) {
    return apply(graph, layers->last,
                 affine_norm(graph, layers->norm, apply_gelu(graph, layers->first, x)), residual);
}

/* i32 first, first + step, … */
static rt_value count_from(rt_graph *graph, int64_t count, int64_t first, int64_t step) {
    return layer_ramp(graph, RT_I32, 1, 0, count, (double)first, (double)step);
}

/* Both the queries and the memory are `groups` runs of rows, and a run sees only its own. */
typedef struct attending {
    int64_t groups, heads;
    bool is_causal;
} attending;

static rt_value attend(rt_graph *graph, const mixer *weights, attending how, rt_value queries,
                       rt_value memory, rt_value residual) {
    const int64_t count = rt_extent(graph, queries, 0);
    const int64_t keys = rt_extent(graph, memory, 0);
    const int64_t width = rt_extent(graph, queries, 1);
    const int64_t size = width / how.heads;
    const rt_value joined = apply(graph, weights->key_value, memory, RT_NONE);
    rt_attention_inputs in = {.query =
                                  rt_reshape(graph, apply(graph, weights->query, queries, RT_NONE),
                                             RT_SHAPE(count, how.heads, size))};
    in.key =
        rt_reshape(graph, rt_slice(graph, joined, 1, 0, width), RT_SHAPE(keys, how.heads, size));
    in.value = rt_reshape(graph, rt_slice(graph, joined, 1, width, width),
                          RT_SHAPE(keys, how.heads, size));
    in.query_offsets = count_from(graph, how.groups + 1, 0, count / how.groups);
    in.key_offsets = count_from(graph, how.groups + 1, 0, keys / how.groups);
    const rt_value mixed =
        rt_attention(graph, in, 1 / sqrtf((float)size), how.is_causal, RT_PRECISION_F32);
    return apply(graph, weights->output, rt_reshape(graph, mixed, RT_SHAPE(count, width)),
                 residual);
}

/* The action encoder */

/* → [alleles, width] */
static rt_value encode_alleles(rt_graph *graph, const rt_network *network, rt_value words,
                               int64_t alleles) {
    const int64_t width = network->size.allele;
    rt_value x = apply(graph, network->word_projection,
                       rt_get_rows(graph, rt_graph_stored(graph, network->words), words), RT_NONE);
    for (const mixer *each = network->allele_blocks; each < network->allele_blocks + ALLELE_BLOCKS;
         each++) {
        x = affine_norm(graph, each->query_norm,
                        attend(graph, each, (attending){alleles, ALLELE_HEADS, false}, x, x, x));
        x = affine_norm(graph, each->feed_norm,
                        apply(graph, each->down, apply_gelu(graph, each->up, x), x));
    }
    x = rt_reshape(graph, x, RT_SHAPE(alleles, ALLELE_SLOTS * width));
    rt_value sum = rt_slice(graph, x, 1, 0, width);
    for (int64_t slot = 1; slot < ALLELE_SLOTS; slot++) {
        sum = rt_add(graph, sum, rt_slice(graph, x, 1, slot * width, width));
    }
    return rt_divide(graph, sum, rt_float(graph, ALLELE_SLOTS));
}

void build_encoder(rt_graph *graph, const rt_shape *sizes, const void *context) {
    const rt_network *network = context;
    const dimensions *size = &network->size;
    const int64_t actions = sizes->extent[0];
    const int64_t alleles = sizes->extent[1];
    const rt_value waves = rt_graph_input(graph, RT_F32, RT_SHAPE(actions, size->position));
    const rt_value choices = rt_graph_input(graph, RT_I32, RT_SHAPE(actions, 3));
    const rt_value words = rt_graph_input(graph, RT_I32, RT_SHAPE(alleles * ALLELE_SLOTS));

    const rt_value types = rt_graph_stored(graph, network->types);
    const rt_value encoded = encode_alleles(graph, network, words, alleles);
    rt_value parts[] = {waves, types, encoded, encoded};
    for (int64_t i = 1; i < 4; i++) {
        const rt_value rows = rt_slice(graph, choices, 1, i - 1, 1);
        parts[i] = rt_get_rows(graph, parts[i], rt_reshape(graph, rows, RT_SHAPE(actions)));
    }
    const rt_value joined = rt_join(graph, parts, 4, 1);
    rt_graph_output(graph, perceive(graph, &network->action_head, joined, RT_NONE));
}

/* The predictor */

/* The new values of rows x, which attend to `memory`. */
static rt_value update(rt_graph *graph, const mixer *weights, attending how, rt_value x,
                       rt_value memory) {
    const rt_value queries = affine_norm(graph, weights->query_norm, x);
    x = attend(graph, weights, how, queries, affine_norm(graph, weights->memory_norm, memory), x);
    return apply(graph, weights->down,
                 apply_gelu(graph, weights->up, affine_norm(graph, weights->feed_norm, x)), x);
}

/* Each candidate's z and then its y's */
static rt_value interleave(rt_graph *graph, rt_value z, rt_value y) {
    const int64_t count = rt_extent(graph, z, 0);
    const int64_t steps = rt_extent(graph, y, 0) / count;

    const int64_t width = rt_extent(graph, z, 1);
    const rt_value parts[] = {rt_reshape(graph, z, RT_SHAPE(count, 1, width)),
                              rt_reshape(graph, y, RT_SHAPE(count, steps, width))};
    return layer_matrix(graph, rt_join(graph, parts, 2, 1));
}

/* x [candidates × steps, width] + type `type` + steps from `type` on */
static rt_value add_places(rt_graph *graph, const rt_network *network, rt_value x, int64_t type,
                           int64_t steps) {
    const rt_shape shape = rt_graph_shape(graph, x);
    const rt_value kind = rt_slice(graph, rt_graph_stored(graph, network->token_types), 0, type, 1);
    const rt_value places = rt_add(
        graph, kind, rt_slice(graph, rt_graph_stored(graph, network->steps), 0, type, steps));
    x = rt_reshape(graph, x, RT_SHAPE(shape.extent[0] / steps, steps, shape.extent[1]));
    return rt_reshape(graph, rt_add(graph, x, places), shape);
}

void build_predictor(rt_graph *graph, const rt_shape *sizes, const void *context) {
    const rt_network *network = context;
    const dimensions *size = &network->size;
    const int64_t count = sizes->extent[0];
    const int64_t steps = sizes->extent[1];
    const rt_value state = rt_graph_input(graph, RT_F32, RT_SHAPE(count, size->state));
    const rt_value actions = rt_graph_input(graph, RT_F32, RT_SHAPE(count * steps, size->action));
    const attending freely = {count, size->heads, false};
    const attending causally = {count, size->heads, true};

    /* z: [candidates, hidden]; y: [candidates × steps, hidden] */
    rt_value z =
        add_places(graph, network, apply(graph, network->state_projection, state, RT_NONE), 0, 1);
    rt_value y = add_places(graph, network,
                            apply(graph, network->action_projection, actions, RT_NONE), 1, steps);
    for (int64_t i = 0; i < size->cross_blocks; i++) {
        if (i % 2 == 0) {
            z = update(graph, &network->cross_blocks[i], freely, z, y);
        } else {
            y = update(graph, &network->cross_blocks[i], causally, y, interleave(graph, z, y));
        }
    }
    rt_value x = interleave(graph, z, y);
    for (int64_t i = 0; i < size->self_blocks; i++) {
        const bool is_last = i + 1 == size->self_blocks;
        x = update(graph, &network->self_blocks[i], freely,
                   is_last ? rt_get_rows(graph, x, count_from(graph, count, steps, steps + 1)) : x,
                   x);
    }
    x = perceive(graph, &network->state_head, x, state);
    const rt_value length =
        rt_unary(graph, RT_UNARY_SQRT, rt_reduce(graph, RT_BINARY_ADD, rt_multiply(graph, x, x)));
    rt_graph_output(graph, rt_divide(graph, x, rt_max(graph, length, rt_float(graph, 1e-12F))));
}
