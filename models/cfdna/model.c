/* cfDNA-Gen's conditions, sizes, weights and maths. */
#include "model.h"
#include "formats/model_config.h"
#include "formats/model_files.h"
#include "layers/rope.h"
#include "rt/ops.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* Conditions */

const rt_option option_gc =
    RT_OPTION("gc", .type = RT_OPTION_NUMBER, .placeholder = "X|none", .fallback = "0.42",
              .words = "none", .most = 1, .help = "the target GC fraction");
const rt_option option_ff =
    RT_OPTION("ff", .type = RT_OPTION_NUMBER, .placeholder = "X|none", .fallback = "0.10",
              .words = "none", .most = 1, .help = "the fetal fraction");

enum { FIRST_LENGTH_TOKEN = 7, FIRST_GC_TOKEN = 27, FIRST_FF_TOKEN = 47, LAST_BIN = 19 };

conditions conditions_from(const rt_config *config, const char *section) {
    const rt_setting gc = rt_config_get(config, section, &option_gc);
    const rt_setting ff = rt_config_get(config, section, &option_ff);
    return (conditions){0, gc.word < 0 ? gc.number : NAN, ff.word < 0 ? ff.number : NAN};
}

rt_status check_length(const rt_network *network, double length, const char *origin,
                       rt_error *error) {
    if (length >= 1 && length <= (double)longest_fragment(network)) {
        return RT_OK;
    }
    return RT_FAIL(error, RT_ERROR_INPUT,
                   "%s: this model makes reads of 1 to %" PRId64 " bases, not %.15g", origin,
                   longest_fragment(network), length);
}

static int32_t bin(double place) { return (int32_t)fmin(fmax(place, 0), LAST_BIN); }

/* The weights were trained on bins worked out in double, with a true division. That puts 0.41 and a
 * few other edges one bin low, so the arithmetic must stay as it is. */
int32_t conditions_prompt(const conditions *given, int32_t tokens[LONGEST_PROMPT]) {
    static const double ff_edges[] = {0.02, 0.04, 0.06, 0.08, 0.10, 0.12, 0.14, 0.16,
                                      0.18, 0.20, 0.22, 0.25, 0.28, 0.32, 0.36, 0.40};
    int32_t count = 0;
    tokens[count++] = FIRST_LENGTH_TOKEN + bin((double)(given->length - 50) / 10);
    if (!isnan(given->gc)) {
        tokens[count++] = FIRST_GC_TOKEN + bin((given->gc - 0.25) / 0.02);
    }
    if (!isnan(given->ff)) {
        tokens[count] = FIRST_FF_TOKEN;
        for (size_t i = 0; i < sizeof ff_edges / sizeof ff_edges[0]; i++) {
            tokens[count] += ff_edges[i] <= given->ff;
        }
        count++;
    }
    tokens[count++] = TOKEN_BOS;
    return count;
}

void conditions_features(const rt_network *network, const conditions *given,
                         float features[FEATURE_COUNT]) {
    features[FEATURE_LENGTH] = (float)given->length / (float)network->length_scale;
    features[FEATURE_GC] = isnan(given->gc) ? 0 : 5 * ((float)given->gc - 0.42F);
    features[FEATURE_FF] = isnan(given->ff) ? 0 : 10 * ((float)given->ff - 0.10F);
    features[FEATURE_HAS_GC] = isnan(given->gc) ? 0.0F : 1.0F;
    features[FEATURE_HAS_FF] = isnan(given->ff) ? 0.0F : 1.0F;
}

/* Loading. Sizes come from config.json, or else from the tensors. */

enum { MOST_LAYERS = 1024, WIDEST = 1 << 20, MOST_POSITIONS = 1 << 16, NAME_SIZE = 96 };

static const rt_network published = {.vocabulary = TOKEN_COUNT,
                                     .width = 768,
                                     .layers = 14,
                                     .heads = 12,
                                     .head_size = 64,
                                     .inner = 3072,
                                     .positions = 256,
                                     .length_scale = 300};

static bool has(const rt_checkpoint *checkpoint, const char *name) {
    return rt_checkpoint_shape(checkpoint, name) != NULL;
}

bool cfdna_recognise(const rt_checkpoint *checkpoint) {
    const char *random_name = rt_checkpoint_random_name(checkpoint);
    if (random_name != NULL) {
        return strcmp(random_name, "cfdna") == 0;
    }
    return has(checkpoint, "length_embed.proj.weight") ||
           has(checkpoint, "gc_embed.proj.0.weight") || has(checkpoint, "ff_embed.proj.0.weight");
}

/* Leaves `size` alone if the tensor is missing or no matrix; declaring it will then say so. */
static void take_extent(const rt_checkpoint *checkpoint, const char *name, int32_t axis,
                        int64_t *size) {
    const rt_shape *shape = rt_checkpoint_shape(checkpoint, name);
    if (shape != NULL && shape->rank == 2 && shape->extent[axis] > 0 &&
        shape->extent[axis] <= WIDEST) {
        *size = shape->extent[axis];
    }
}

/* The embedding and the head are one matrix, saved under either name or both. */
static const char *tied_name(const rt_checkpoint *checkpoint) {
    const bool only_embedding =
        !has(checkpoint, "lm_head.weight") && has(checkpoint, "token_embed.weight");
    return only_embedding ? "token_embed.weight" : "lm_head.weight";
}

static void infer_sizes(const rt_checkpoint *checkpoint, rt_network *network) {
    take_extent(checkpoint, tied_name(checkpoint), 0, &network->vocabulary);
    take_extent(checkpoint, tied_name(checkpoint), 1, &network->width);
    take_extent(checkpoint, "blocks.0.ffn.w1.weight", 0, &network->inner);
    /* By two tensors, so that one that is missing is reported as that. */
    for (int32_t i = 0; i < 2 * MOST_LAYERS; i++) {
        char name[NAME_SIZE];
        snprintf(name, sizeof name, "blocks.%d.%s_norm.weight", i / 2, i % 2 == 0 ? "attn" : "ffn");
        network->layers = has(checkpoint, name) ? i / 2 + 1 : network->layers;
    }
}

static rt_status read_sizes(const rt_checkpoint *checkpoint, rt_network *network, rt_error *error) {
    infer_sizes(checkpoint, network);
    int64_t stated_width = 0;
    int64_t stated_heads = 0;
    const struct {
        const char *key;
        int64_t least, most, *size;
    } keys[] = {
        {"vocab_size", TOKEN_COUNT, WIDEST, &network->vocabulary},
        {"hidden_dim", 4, WIDEST, &stated_width},
        {"num_layers", 1, MOST_LAYERS, &network->layers},
        {"num_heads", 1, WIDEST, &stated_heads},
        {"ffn_dim", 1, WIDEST, &network->inner},
        {"max_seq_len", LONGEST_PROMPT + 1, MOST_POSITIONS, &network->positions},
        {"max_fragment_length", 1, WIDEST, &network->length_scale},
    };
    model_config config = model_config_start(checkpoint, error);
    for (size_t i = 0; i < sizeof keys / sizeof keys[0]; i++) {
        model_config_integer(&config, keys[i].key, keys[i].least, keys[i].most, keys[i].size);
    }
    model_config_ignore(&config, "dropout head_dim"); /* the original derives the second */
    RT_TRY(model_config_finish(&config));
    network->vocabulary = network->vocabulary < TOKEN_COUNT ? TOKEN_COUNT : network->vocabulary;
    network->width = stated_width > 0 ? stated_width : network->width;
    /* No tensor shows the head count. A config that leaves it out means the default, as it does to
     * the original. */
    const bool is_published =
        network->width == published.width && network->layers == published.layers &&
        network->inner == published.inner && network->vocabulary == published.vocabulary;
    if (stated_heads == 0 && stated_width == 0 && !is_published) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s: nothing gives num_heads, and the sizes are not the published model's; "
                       "put the model's config.json beside it",
                       rt_checkpoint_path(checkpoint));
    }
    network->heads = stated_heads > 0 ? stated_heads : published.heads;
    if (network->width % (2 * network->heads) != 0) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s: a width of %" PRId64 " does not make %" PRId64
                       " heads of an even size; check num_heads in config.json",
                       rt_checkpoint_path(checkpoint), network->width, network->heads);
    }
    network->head_size = network->width / network->heads;
    return RT_OK;
}

typedef struct loader {
    weight_set *weights;
    float spread; /* of a new model's matrices */
    char prefix[32];
} loader;

#define NAMES(...) .names = {__VA_ARGS__}

static const rt_stored *declare_matrix(const loader *from, weight_spec spec) {
    spec.prefix = from->prefix;
    spec.start =
        (weight_start){.spread = spec.shape.extent[1] > 1 ? from->spread : 0.2F, .is_normal = true};
    return weights_declare(from->weights, spec);
}

static const rt_stored *declare_vector(const loader *from, const char *name, int64_t count,
                                       float start) {
    return weights_declare(
        from->weights, (weight_spec){from->prefix, {name}, RT_SHAPE(count), .start.centre = start});
}

static dense declare_dense(loader from, const char *name, const char *part, int64_t outputs,
                           int64_t inputs) {
    snprintf(from.prefix, sizeof from.prefix, "%s.%s.", name, part);
    dense layer;
    layer.weight = declare_matrix(
        &from, (weight_spec){NAMES("weight"), RT_SHAPE(outputs, inputs), RT_WEIGHT_LINEAR});
    layer.bias = declare_vector(&from, "bias", outputs, 0);
    return layer;
}

static perceptron declare_perceptron(loader from, const char *name, int64_t width) {
    perceptron layers;
    layers.first = declare_dense(from, name, "proj.0", width / 4, 1);
    layers.second = declare_dense(from, name, "proj.2", width, width / 4);
    return layers;
}

static void declare_block(loader from, const rt_network *network, int32_t layer, block *layers) {
    const int64_t width = network->width;
    const rt_precision precision = network->precision;
    snprintf(from.prefix, sizeof from.prefix, "blocks.%d.", layer);
    layers->attention_norm = declare_vector(&from, "attn_norm.weight", width, 1);
    layers->query_key_value = declare_matrix(
        &from,
        (weight_spec){NAMES("attn.q_proj.weight", "attn.k_proj.weight", "attn.v_proj.weight"),
                      RT_SHAPE(width, width), RT_WEIGHT_LINEAR, precision});
    layers->output =
        declare_matrix(&from, (weight_spec){NAMES("attn.o_proj.weight"), RT_SHAPE(width, width),
                                            RT_WEIGHT_LINEAR, precision});
    layers->feed_norm = declare_vector(&from, "ffn_norm.weight", width, 1);
    layers->gate_up = declare_matrix(&from, (weight_spec){NAMES("ffn.w1.weight", "ffn.w3.weight"),
                                                          RT_SHAPE(network->inner, width),
                                                          RT_WEIGHT_GATED, precision});
    layers->down =
        declare_matrix(&from, (weight_spec){NAMES("ffn.w2.weight"), RT_SHAPE(width, network->inner),
                                            RT_WEIGHT_LINEAR, precision});
}

/* Only the blocks' matrices take the chosen precision. The rest is a thousandth of the work. */
rt_status cfdna_declare(rt_network *network, rt_error *error) {
    network->blocks = calloc((size_t)network->layers, sizeof *network->blocks);
    if (network->blocks == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    RT_TRY(rt_store_create(network->device, "the weights", &network->weights.store, error));
    rt_store_rotate(network->weights.store, true);
    const loader from = {&network->weights, 0.45F / sqrtf((float)network->width), ""};
    weight_spec tied = {NAMES("lm_head.weight"), RT_SHAPE(network->vocabulary, network->width),
                        .other_name = "token_embed.weight"};
    network->embedding = declare_matrix(&from, tied);
    network->length = declare_dense(from, "length_embed", "proj", network->width, 1);
    network->gc = declare_perceptron(from, "gc_embed", network->width);
    network->ff = declare_perceptron(from, "ff_embed", network->width);
    for (int32_t layer = 0; layer < network->layers; layer++) {
        declare_block(from, network, layer, &network->blocks[layer]);
    }
    network->final_norm = declare_vector(&from, "norm.weight", network->width, 1);
    tied.use = RT_WEIGHT_LINEAR;
    network->head = network->weights.is_trained ? network->embedding : declare_matrix(&from, tied);
    RT_TRY(weights_check(&network->weights, error));
    return rope_table(network->weights.store, network->positions, network->head_size, 10000,
                      &network->rope, error);
}

static rt_status fill_network(const rt_load *request, rt_network *network, rt_error *error) {
    rt_checkpoint *checkpoint = request->checkpoint;
    RT_TRY(read_sizes(checkpoint, network, error));
    RT_TRY(weights_keep_path(checkpoint, &network->path, error));
    network->weights.checkpoint = checkpoint;
    RT_TRY(cfdna_declare(network, error));
    RT_TRY(model_check_copy(checkpoint, "lm_head.weight", "token_embed.weight", error));
    RT_TRY(model_refuse_unused(checkpoint, "", error,
                               "a model of %" PRId64 " layers and width %" PRId64, network->layers,
                               network->width));
    return weights_commit(&network->weights, request, error);
}

rt_status cfdna_load(const rt_load *request, rt_network **network, rt_error *error) {
    rt_network *created = malloc(sizeof *created);
    if (created == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    *created = published;
    created->device = request->device;
    created->precision = request->precision;
    created->cache_precision = request->cache_precision;
    const rt_status status = fill_network(request, created, error);
    if (status != RT_OK) {
        cfdna_unload(created);
        return status;
    }
    *network = created;
    return RT_OK;
}

void cfdna_unload(rt_network *network) {
    weights_free(&network->weights);
    free(network->path);
    free(network->blocks);
    free(network);
}

/* The network's graphs. */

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
    const weight_set *weights = &network->weights;
    const rt_epilogue swiglu = {.activation = RT_ACTIVATION_SILU, .gated = true};

    /* x: [rows, width] */
    rt_value x = layer_rows(graph, weights, conditioning, places->owners);
    x = rt_add(graph,
               layer_rows(graph, weights, rt_graph_stored(graph, network->embedding), tokens), x);
    for (int64_t layer = 0; layer < network->layers; layer++) {
        const block *layers = &network->blocks[layer];
        const rt_value input = x;
        rt_value normed = rt_rms_norm(graph, x, layers->attention_norm, epsilon);
        const rt_value mixed = self_attention(graph, normed, network, layer, places);
        x = layer_dropped(graph, weights, pass, mixed, layers->output,
                          (rt_epilogue){.residual = x});
        normed = rt_rms_norm(graph, x, layers->feed_norm, epsilon);
        const rt_value gated = layer_linear(graph, weights, normed, layers->gate_up, swiglu);
        x = layer_dropped(graph, weights, pass, gated, layers->down, (rt_epilogue){.residual = x});
        layer_end_block(graph, pass, input, x);
    }
    x = rt_rms_norm(graph, x, network->final_norm, epsilon);
    return layer_linear(graph, weights, x, network->head, (rt_epilogue){0});
}

rt_value build_logits(rt_graph *graph, const sequence_state *state, rt_value tokens, rt_value slots,
                      rt_value positions, int32_t longest_run) {
    const row_places places = {slots, positions, RT_NONE, state->caches, longest_run};
    return build_rows(graph, state->network, tokens, rt_graph_stored(graph, state->conditioning),
                      &places, &(training_pass){0});
}
