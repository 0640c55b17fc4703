/* No pair reaches a residue before the structure module, and no pair reaches another. So the blocks
 * first run on the residues alone, and each band of rows then goes through all their pair updates
 * while it is in the cache. */
#include "forward.h"

#include "layers/shapes.h"

#include <math.h>
#include <stddef.h>

/* A block's first pair layer, split by its three inputs */
typedef struct pair_terms {
    rt_value by_row, by_column; /* [chains, length, 1, 2 × pair width], [chains, 1, length, …] */
    rt_value columns;           /* of the weight, for the pair itself */
} pair_terms;

typedef struct builder {
    rt_graph *graph;
    const rt_network *network;
    training_pass *pass;
    int64_t chains, length;
    bool has_features;
    rt_value counts; /* [chains, 3] */
    rt_value mask;   /* [chains, 1, 1, length]: 0, or very low for padding */
    rt_value pair_features;
    rt_value relative; /* [2 × REACH + 1, pair width], projected */
    pair_terms terms[MOST_BLOCKS];
} builder;

static rt_value linear(const builder *in, affine layer, rt_value x, rt_activation activation) {
    return affine_apply(in->graph, &in->network->weights, layer, x, activation, RT_NONE);
}

static rt_value perceptron(const builder *in, const affine layers[2], rt_value x) {
    return linear(in, layers[1], linear(in, layers[0], x, RT_ACTIVATION_RELU), RT_ACTIVATION_NONE);
}

/* residual + dropout(layer(x)) */
static rt_value branch(const builder *in, affine layer, rt_value x, rt_value residual) {
    return layer_dropped(in->graph, &in->network->weights, in->pass, x, layer.weight,
                         (rt_epilogue){.bias = layer.bias, .residual = residual});
}

/* Rows' ids, which keep dropout the same however a batch is cut into passes and bands */

#define COUNT_OF(in, member) count_at(in, offsetof(chain_counts, member) / sizeof(int32_t))
static rt_value count_at(const builder *in, size_t column) {
    return rt_reshape(in->graph, rt_slice(in->graph, in->counts, 1, (int64_t)column, 1),
                      RT_SHAPE(in->chains, 1, 1));
}

/* first + (each row from `row` on) × across + (each of `columns`) */
static void number_rows(const builder *in, rt_value first, rt_value across, int64_t row,
                        int64_t rows, int64_t columns) {
    rt_graph *graph = in->graph;
    rt_value ids =
        rt_multiply(graph, layer_ramp(graph, RT_I32, 3, 1, rows, (double)row, 1), across);
    ids = rt_add(graph, rt_add(graph, first, ids), rt_range(graph, columns));
    in->pass->ids = rt_reshape(graph, ids, RT_SHAPE(in->chains * rows * columns));
}

/* `copies` rows for each residue, as [chains, copies, length] */
static void number_residues(const builder *in, int64_t copies) {
    const rt_value first =
        rt_multiply(in->graph, COUNT_OF(in, first_residue), rt_integer(in->graph, copies));
    number_rows(in, first, COUNT_OF(in, length), 0, copies, in->length);
}

/* Residues. h: [residues, width] */

static rt_value embed_residues(builder *in) {
    rt_graph *graph = in->graph;
    const rt_network *network = in->network;
    const affine layer = network->residue_input;
    const int64_t residues = in->chains * in->length;
    const int64_t width = network->sizes.width;
    const rt_value bases = rt_graph_input(graph, RT_I32, RT_SHAPE(residues));
    const rt_value positions = rt_graph_input(graph, RT_F32, RT_SHAPE(in->length, width));
    in->counts = rt_graph_input(graph, RT_I32, RT_SHAPE(in->chains, 3));
    const rt_value features = rt_graph_input(graph, RT_F32, RT_SHAPE(residues, 2));
    in->pair_features = rt_graph_input(
        graph, RT_F32, RT_SHAPE(in->has_features ? in->chains : 0, in->length, in->length, 2));
    const rt_value is_real = rt_less(graph, rt_range(graph, in->length), COUNT_OF(in, length));
    in->mask =
        rt_reshape(graph, rt_select(graph, is_real, rt_float(graph, 0), rt_float(graph, -1e30F)),
                   RT_SHAPE(in->chains, 1, 1, in->length));

    const rt_value rows =
        layer_rows(graph, &network->weights, rt_graph_stored(graph, network->base_table), bases);
    rt_value h =
        affine_part(graph, rows, affine_columns(graph, layer, 0, TABLE_WIDTH), layer.bias, RT_NONE);
    h = affine_part(graph, features, affine_columns(graph, layer, ENTROPY_INPUT, 2), NULL, h);
    h = rt_reshape(graph, h, RT_SHAPE(in->chains, in->length, width));
    return layer_matrix(graph, rt_add(graph, h, positions));
}

/* Training has it in primitives, since the shares have dropout and the chains padding. */
static rt_value self_attention(const builder *in, rt_value joined) {
    rt_graph *graph = in->graph;
    const int64_t size = in->network->sizes.width / BLOCK_HEADS;
    joined =
        rt_reshape(graph, joined, RT_SHAPE(in->chains, in->length, (int64_t)3 * BLOCK_HEADS, size));
    if (!in->network->weights.is_trained) {
        const rt_value offsets = rt_reshape(
            graph, rt_multiply(graph, rt_range(graph, 2), COUNT_OF(in, length)), RT_SHAPE(2));
        rt_attention_inputs own = {.query_offsets = offsets, .key_offsets = offsets};
        joined = rt_reshape(graph, joined, RT_SHAPE(in->length, (int64_t)3 * BLOCK_HEADS, size));
        own.query = rt_slice(graph, joined, 1, 0, BLOCK_HEADS);
        own.key = rt_slice(graph, joined, 1, BLOCK_HEADS, BLOCK_HEADS);
        own.value = rt_slice(graph, joined, 1, (int64_t)2 * BLOCK_HEADS, BLOCK_HEADS);
        return rt_reshape(
            graph, rt_attention(graph, own, 1 / sqrtf((float)size), false, in->network->precision),
            RT_SHAPE(in->length, BLOCK_HEADS * size));
    }
    rt_value parts[3]; /* queries, keys and values: [chains, heads, length, size] */
    for (int64_t i = 0; i < 3; i++) {
        parts[i] =
            rt_transpose(graph, rt_slice(graph, joined, 2, i * BLOCK_HEADS, BLOCK_HEADS), 1, 2);
    }
    const rt_value queries = layer_scale(graph, parts[0], 1 / sqrt((double)size));
    const rt_value scores =
        rt_add(graph, rt_matmul(graph, queries, rt_transpose(graph, parts[1], 2, 3)), in->mask);
    number_residues(in, BLOCK_HEADS);
    rt_value shares =
        layer_dropout(graph, in->pass, rt_softmax(graph, layer_matrix(graph, scores)));
    shares = rt_reshape(graph, shares, rt_graph_shape(graph, scores));
    return rt_reshape(graph, rt_transpose(graph, rt_matmul(graph, shares, parts[2]), 1, 2),
                      RT_SHAPE(in->chains * in->length, BLOCK_HEADS * size));
}

static rt_value update_residues(const builder *in, const block *layers, rt_value input) {
    rt_graph *graph = in->graph;
    rt_value x = affine_norm(graph, layers->attention_norm, input);
    x = self_attention(in, linear(in, layers->attention_input, x, RT_ACTIVATION_NONE));
    number_residues(in, 1);
    rt_value h = branch(in, layers->attention_output, x, input);
    x = linear(in, layers->feed[0], affine_norm(graph, layers->feed_norm, h), RT_ACTIVATION_RELU);
    h = branch(in, layers->feed[1], layer_dropout(graph, in->pass, x), h);
    layer_end_block(graph, in->pass, input, h);
    return h;
}

static pair_terms split_pair_layer(const builder *in, affine layer, rt_value h) {
    rt_graph *graph = in->graph;
    const int64_t width = in->network->sizes.width;
    const int64_t pair = in->network->sizes.pair_width;
    pair_terms made;
    made.by_row =
        affine_part(graph, h, affine_columns(graph, layer, 0, width), layer.bias, RT_NONE);
    made.by_row = rt_reshape(graph, made.by_row, RT_SHAPE(in->chains, in->length, 1, 2 * pair));
    made.by_column =
        affine_part(graph, h, affine_columns(graph, layer, width, width), NULL, RT_NONE);
    made.by_column =
        rt_reshape(graph, made.by_column, RT_SHAPE(in->chains, 1, in->length, 2 * pair));
    made.columns = affine_columns(graph, layer, 2 * width, pair);
    return made;
}

/* Pairs. z: [chains × rows × length, pair width] */

typedef struct band {
    int64_t first, rows;
    rt_value distances; /* each pair's row of the relative table */
} band;

static band band_at(const builder *in, int64_t first, int64_t rows) {
    rt_graph *graph = in->graph;
    rt_value x = layer_ramp(graph, RT_I32, 3, 1, rows, (double)(REACH - first), -1);
    x = rt_max(graph, rt_add(graph, x, rt_range(graph, in->length)), rt_integer(graph, 0));
    x = rt_broadcast(graph, rt_min(graph, x, rt_integer(graph, (int64_t)2 * REACH)),
                     RT_SHAPE(in->chains, rows, in->length));
    return (band){first, rows, rt_reshape(graph, x, RT_SHAPE(in->chains * rows * in->length))};
}

static rt_value embed_pairs(const builder *in, const band *at) {
    rt_graph *graph = in->graph;
    const rt_value z = layer_rows(graph, &in->network->weights, in->relative, at->distances);
    if (!in->has_features) {
        return z;
    }
    const rt_value features =
        layer_matrix(graph, rt_slice(graph, in->pair_features, 1, at->first, at->rows));
    return affine_part(graph, features, affine_columns(graph, in->network->pair_input, 0, 2), NULL,
                       z);
}

/* With no features, the first block's pairs are rows of the table. */
static rt_value fold_pairs(const builder *in, const band *at) {
    rt_graph *graph = in->graph;
    rt_value z = in->has_features ? embed_pairs(in, at) : in->relative;
    for (int64_t index = 0; index < in->network->sizes.blocks; index++) {
        const block *layers = &in->network->blocks[index];
        const pair_terms *terms = &in->terms[index];
        const rt_value inputs[] = {
            [RT_PAIR_X] = z,
            [RT_PAIR_GAIN] = rt_graph_stored(graph, layers->pair_norm.weight),
            [RT_PAIR_SHIFT] = rt_graph_stored(graph, layers->pair_norm.bias),
            [RT_PAIR_UP] = terms->columns,
            [RT_PAIR_BY_ROW] =
                layer_matrix(graph, rt_slice(graph, terms->by_row, 1, at->first, at->rows)),
            [RT_PAIR_BY_COLUMN] = layer_matrix(graph, terms->by_column),
            [RT_PAIR_DOWN] = rt_graph_stored(graph, layers->pair[1].weight),
            [RT_PAIR_BIAS] = rt_graph_stored(graph, layers->pair[1].bias),
            [RT_PAIR_PICKS] = z == in->relative ? at->distances : RT_NONE,
        };
        z = rt_graph_add(graph, RT_OP_PAIR_UPDATE, inputs, RT_PAIR_PICKS + 1,
                         &(rt_attributes){.norm = {AFFINE_EPSILON, true}});
    }
    return z;
}

/* The same update in training, which has dropout within it and several chains */
static rt_value update_pairs(const builder *in, int64_t index, const band *at, rt_value z) {
    rt_graph *graph = in->graph;
    const block *layers = &in->network->blocks[index];
    const pair_terms *terms = &in->terms[index];
    const rt_value by_row = rt_slice(graph, terms->by_row, 1, at->first, at->rows);
    rt_value x = layer_matrix(graph, rt_add(graph, by_row, terms->by_column));
    x = affine_part(graph, affine_norm(graph, layers->pair_norm, z), terms->columns, NULL, x);
    x = layer_dropout(graph, in->pass, rt_activate(graph, x, RT_ACTIVATION_RELU));
    x = branch(in, layers->pair[1], x, z);
    layer_end_block(graph, in->pass, z, x);
    return x;
}

/* A processor wants a band in its cache, and a device with a queue wants few steps. In training
 * each band adds a whole tensor to some gradients, so there are fewer. */
static int64_t rows_in_a_band(const builder *in) {
    enum { CACHED_PAIRS = 1 << 12, QUEUED_PAIRS = 1 << 18, TRAINED_BANDS = 8 };
    const int64_t pairs =
        rt_device_queue_depth(in->network->device) > 0 ? QUEUED_PAIRS : CACHED_PAIRS;
    const int64_t most = in->network->weights.is_trained ? TRAINED_BANDS : MOST_BANDS;
    const int64_t wanted = (in->chains * in->length * in->length - 1) / pairs + 1;
    return (in->length - 1) / (wanted < most ? wanted : most) + 1;
}

static void make_pairs(builder *in, pair_bands *pairs) {
    rt_graph *graph = in->graph;
    const rt_network *network = in->network;
    const rt_value table = rt_graph_stored(graph, network->relative_table);
    in->relative =
        affine_part(graph, table, affine_columns(graph, network->pair_input, 2, TABLE_WIDTH),
                    network->pair_input.bias, RT_NONE);
    const int32_t sites = in->pass->sites;
    const int64_t most = rows_in_a_band(in);
    for (int64_t first = 0; first < in->length; first += most) {
        const band at = band_at(in, first, in->length - first < most ? in->length - first : most);
        number_rows(in, COUNT_OF(in, first_pair), COUNT_OF(in, length), at.first, at.rows,
                    in->length);
        in->pass->sites = sites;
        rt_value z = network->weights.is_trained ? embed_pairs(in, &at) : fold_pairs(in, &at);
        for (int64_t index = 0; network->weights.is_trained && index < network->sizes.blocks;
             index++) {
            z = update_pairs(in, index, &at, z);
        }
        const int64_t width = network->attention.pair_width;
        z = linear(in, network->pair_adapter, z, RT_ACTIVATION_NONE);
        z = width == PAIR_WIDTH
                ? affine_norm(graph, network->pair_norm, z)
                : rt_rms_norm(graph, z, NULL, AFFINE_EPSILON * PAIR_WIDTH / (float)width);
        z = rt_reshape(graph, z, RT_SHAPE(in->chains, at.rows, in->length, width));
        point_attention_add_band(graph, &network->weights, &network->attention, pairs, z);
    }
}

/* The structure module. s: [residues, SINGLE_WIDTH] */

static frames first_frames(const builder *in, rt_value s) {
    rt_graph *graph = in->graph;
    const rt_value axes = perceptron(in, in->network->first_axes, s);
    const rt_value along = rt_slice(graph, axes, 1, 0, 3);
    frames made;
    made.rotation = frames_axes(graph, along, rt_slice(graph, axes, 1, 3, 3));
    made.origin = rt_reshape(graph, perceptron(in, in->network->first_origin, s),
                             RT_SHAPE(in->chains * in->length, 3, 1));
    return made;
}

static void place_residues(const builder *in, rt_value h, const pair_bands *pairs, folded *made) {
    rt_graph *graph = in->graph;
    const rt_network *network = in->network;
    const rt_value bias = point_attention_bias(graph, pairs, in->mask);
    rt_value s = affine_norm(graph, network->single_norm,
                             linear(in, network->single_adapter, h, RT_ACTIVATION_NONE));
    made->first_single = s;
    frames placed = first_frames(in, s);
    for (int64_t pass = 0; pass < network->sizes.passes; pass++) {
        s = point_attention_apply(graph, &network->weights, &network->attention, s, placed, pairs,
                                  bias);
        s = affine_norm(graph, network->attention_norm, s);
        placed =
            frames_update(graph, placed, linear(in, network->frame_update, s, RT_ACTIVATION_NONE));
        made->placed[pass] =
            (frames){placed.rotation, layer_scale(graph, placed.origin, network->scale)};
        placed.rotation = rt_detach(graph, placed.rotation);
    }
    made->single = s;
}

void build_structure(rt_graph *graph, const rt_network *network, const rt_shape *sizes,
                     training_pass *pass, folded *made) {
    builder in = {graph,
                  network,
                  pass,
                  sizes->extent[0],
                  sizes->extent[1],
                  .has_features = sizes->extent[2] != 0};
    rt_value h = embed_residues(&in);
    for (int64_t index = 0; index < network->sizes.blocks; index++) {
        h = update_residues(&in, &network->blocks[index], h);
        in.terms[index] = split_pair_layer(&in, network->blocks[index].pair[0], h);
    }
    pair_bands pairs = {0};
    make_pairs(&in, &pairs);
    place_residues(&in, h, &pairs, made);
}

rt_value build_confidence(rt_graph *graph, const rt_network *network, const folded *from) {
    return perceptron(&(builder){.graph = graph, .network = network}, network->confidence,
                      from->single);
}

static rt_value after_relu(rt_graph *graph, const rt_network *network, affine layer, rt_value x,
                           rt_value residual) {
    return affine_apply(graph, &network->weights, layer, rt_max(graph, x, rt_float(graph, 0)),
                        RT_ACTIVATION_NONE, residual);
}

rt_value build_angles(rt_graph *graph, const rt_network *network, const folded *from) {
    const angle_head *head = &network->angles;
    rt_value a = after_relu(graph, network, head->latest, from->single, RT_NONE);
    a = after_relu(graph, network, head->initial, from->first_single, a);
    for (int32_t i = 0; i < ANGLE_BLOCKS; i++) {
        a = after_relu(graph, network, head->blocks[i][1],
                       after_relu(graph, network, head->blocks[i][0], a, RT_NONE), a);
    }
    a = rt_reshape(graph, after_relu(graph, network, head->output, a, RT_NONE),
                   RT_SHAPE(rt_extent(graph, a, 0), ANGLE_COUNT, 2));
    const rt_value square = rt_reduce(graph, RT_BINARY_ADD, rt_multiply(graph, a, a));
    return rt_divide(graph, a,
                     rt_unary(graph, RT_UNARY_SQRT, rt_max(graph, square, rt_float(graph, 1e-8F))));
}
