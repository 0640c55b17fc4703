/* cfDNA-Gen's conditions, sizes, weights and maths. */
#include "model.h"

#include "driver/driver.h"
#include "formats/model_files.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* Conditions */

const rt_option option_ff = RT_OPTION("ff", .type = RT_OPTION_NUMBER, .placeholder = "X|none",
                                      .fallback = "0.10", .words = "none", .most = 1,
                                      .aliases = "fetal_fraction", .help = "the fetal fraction");

enum { FIRST_LENGTH_TOKEN = 7, FIRST_GC_TOKEN = 27, FIRST_FF_TOKEN = 47, LAST_BIN = 19 };

conditions conditions_from(const rt_job *job) {
    const rt_setting gc = job_setting(job, "gc");
    const rt_setting ff = job_setting(job, "ff");
    return (conditions){0, gc.word < 0 ? gc.number : NAN, ff.word < 0 ? ff.number : NAN};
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

rt_status parse_tokens(const rt_network *network, const char *text, const char *where,
                       int32_t *tokens, int32_t *count, rt_error *error) {
    *count = 0;
    for (const char *at = text;; at += *at == ',') {
        char *end;
        const long long token = strtoll(at, &end, 10);
        if (end == at || strchr(", ", *end) == NULL || token < 0 || token >= network->vocabulary) {
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "%s: item %d is '%.*s'; expected a token from 0 to %" PRId64, where,
                           *count + 1, (int)strcspn(at, ","), at, network->vocabulary - 1);
        }
        if (*count == network->positions) {
            return RT_FAIL(error, RT_ERROR_INPUT, "%s: this model takes at most %" PRId64 " tokens",
                           where, network->positions);
        }
        tokens[(*count)++] = (int32_t)token;
        at = end + strspn(end, " ");
        if (*at == '\0') {
            return RT_OK;
        }
    }
}

void conditions_features(const rt_network *network, const conditions *given,
                         float features[FEATURE_COUNT]) {
    features[FEATURE_LENGTH] = (float)given->length / (float)network->length_scale;
    features[FEATURE_GC] = isnan(given->gc) ? 0 : 5 * ((float)given->gc - 0.42F);
    features[FEATURE_FF] = isnan(given->ff) ? 0 : 10 * ((float)given->ff - 0.10F);
    features[FEATURE_HAS_GC] = isnan(given->gc) ? 0.0F : 1.0F;
    features[FEATURE_HAS_FF] = isnan(given->ff) ? 0.0F : 1.0F;
}

/* Sizes and weights */

/* The embedding and the head are one matrix, saved under either name or both. */
#define TIED "lm_head|token_embed"

bool cfdna_recognise(const rt_checkpoint *checkpoint) {
    const char *random_name = rt_checkpoint_random_name(checkpoint);
    if (random_name != NULL) {
        return strcmp(random_name, "cfdna") == 0;
    }
    return rt_checkpoint_shape(checkpoint, "length_embed.proj.weight") != NULL ||
           rt_checkpoint_shape(checkpoint, "gc_embed.proj.0.weight") != NULL ||
           rt_checkpoint_shape(checkpoint, "ff_embed.proj.0.weight") != NULL;
}

/* A size comes from config.json, or else from the tensors, or else is the published model's. */
static void read_sizes(kit_weights *weights, rt_network *network) {
    enum {
        WIDTH = 768,
        LAYERS = 14,
        HEADS = 12,
        INNER = 3072,
        POSITIONS = 256,
        LENGTH_SCALE = 300
    };
    enum { MOST_LAYERS = 1024, WIDEST = 1 << 20, MOST_POSITIONS = 1 << 16 };
    const int64_t rows = kit_extent(weights, TIED, 0, TOKEN_COUNT);
    network->vocabulary = kit_integer(weights, "vocab_size", TOKEN_COUNT, WIDEST,
                                      rows > TOKEN_COUNT ? rows : TOKEN_COUNT);
    const int64_t stated_width = kit_integer(weights, "hidden_dim", 4, WIDEST, 0);
    network->width = stated_width > 0 ? stated_width : kit_extent(weights, TIED, 1, WIDTH);
    network->layers =
        kit_integer(weights, "num_layers", 1, MOST_LAYERS,
                    kit_count(weights, "blocks.%d.attn_norm blocks.%d.ffn_norm", LAYERS));
    const int64_t stated_heads = kit_integer(weights, "num_heads", 1, WIDEST, 0);
    network->inner = kit_size(weights, "ffn_dim", kit_extent(weights, "blocks.0.ffn.w1", 0, INNER));
    network->positions =
        kit_integer(weights, "max_seq_len", LONGEST_PROMPT + 1, MOST_POSITIONS, POSITIONS);
    network->length_scale = kit_size(weights, "max_fragment_length", LENGTH_SCALE);
    kit_ignore_keys(weights, "dropout head_dim"); /* the original derives the second */
    weights_next_config(weights, NULL, NULL);

    /* No tensor shows the head count. A config that leaves it out means the default, as it does to
     * the original. */
    const bool is_published = network->width == WIDTH && network->layers == LAYERS &&
                              network->inner == INNER && network->vocabulary == TOKEN_COUNT;
    if (stated_heads == 0 && stated_width == 0 && !is_published) {
        kit_refuse(weights, "nothing gives num_heads, and the sizes are not the published model's; "
                            "put the model's config.json beside it");
    }
    network->heads = stated_heads > 0 ? stated_heads : HEADS;
    network->head_size = network->width / network->heads;
    if (network->width % (2 * network->heads) != 0) {
        kit_refuse(weights,
                   "a width of %" PRId64 " does not make %" PRId64
                   " heads of an even size; check num_heads in config.json",
                   network->width, network->heads);
    }
}

/* Only the blocks' matrices take the chosen precision. The rest is a thousandth of the work. */
void cfdna_declare_layers(rt_network *network) {
    static const double epsilon = 1e-6;
    kit_weights *weights = network->weights;
    const int64_t width = network->width;
    const int64_t inner = network->inner;
    const uint32_t small = KIT_F32 | WEIGHT_ZERO_BIAS;
    rt_store_rotate(kit_store(weights), true);
    network->embedding = kit_table(weights, TIED, network->vocabulary, width, KIT_F32);
    network->length = kit_linear(weights, "length_embed.proj", width, 1, small);
    network->gc[0] = kit_linear(weights, "gc_embed.proj.0", width / 4, 1, small);
    network->gc[1] = kit_linear(weights, "gc_embed.proj.2", width, width / 4, small);
    network->ff[0] = kit_linear(weights, "ff_embed.proj.0", width / 4, 1, small);
    network->ff[1] = kit_linear(weights, "ff_embed.proj.2", width, width / 4, small);
    network->blocks = kit_allocate(weights, network->layers, sizeof *network->blocks);
    for (int i = 0; i < network->layers && kit_scope(weights, "blocks.%d.", i); i++) {
        block *layers = &network->blocks[i];
        layers->attention_norm = kit_norm(weights, "attn_norm", width, epsilon, KIT_RMS);
        layers->query_key_value =
            kit_linear(weights, "attn.{q,k,v}_proj", 3 * width, width, KIT_NO_BIAS);
        layers->output = kit_linear(weights, "attn.o_proj", width, width, KIT_NO_BIAS);
        layers->feed_norm = kit_norm(weights, "ffn_norm", width, epsilon, KIT_RMS);
        layers->gate_up =
            kit_linear(weights, "ffn.{w1,w3}", 2 * inner, width, KIT_NO_BIAS | KIT_GATED);
        layers->down = kit_linear(weights, "ffn.w2", width, inner, KIT_NO_BIAS);
    }
    kit_scope(weights, "%s", "");
    network->final_norm = kit_norm(weights, "norm", width, epsilon, KIT_RMS);
    network->head = kit_linear(weights, TIED, network->vocabulary, width, KIT_F32 | KIT_NO_BIAS);
    network->rope = kit_rope_table(weights, network->positions, network->head_size, 10000);
}

static void read_size_counts(kit_weights *weights, rt_network *network) {
    char path[PATH_MAX];
    size_counts found = {.cells = NULL};
    if (kit_ok(weights) &&
        model_find_file(weights->checkpoint, SIZE_COUNTS_FILE, path, kit_error(weights)) == RT_OK &&
        path[0] != '\0' &&
        size_counts_read(path, longest_fragment(network), &found, kit_error(weights)) == RT_OK) {
        const size_t bytes = size_counts_bytes(&found);
        rt_checkpoint_depend(weights->checkpoint, found.cells, bytes, kit_error(weights));
        network->sizes = found;
        network->sizes.cells = kit_allocate(weights, 1, bytes);
        if (network->sizes.cells != NULL) {
            memcpy(network->sizes.cells, found.cells, bytes);
        }
    }
    size_counts_free(&found);
}

static void declare(kit_weights *weights, rt_network *network) {
    const rt_load *request = kit_request(weights);
    network->device = request->device;
    network->precision = request->precision;
    network->cache_precision = request->cache_precision;
    read_sizes(weights, network);
    cfdna_declare_layers(network);
    kit_check_copy(weights, "lm_head.weight", "token_embed.weight");
    weights_refuse_unused(weights, "a model of %" PRId64 " layers and width %" PRId64,
                          network->layers, network->width);
    if (strcmp(request->task, "train") != 0) {
        read_size_counts(weights, network);
    }
}

rt_status cfdna_load(const rt_load *request, rt_network **network, rt_error *error) {
    return kit_load(request, sizeof(rt_network), declare, network, error);
}

/* Graphs */

rt_status state_declare(const rt_network *network, int64_t slots, int64_t capacity,
                        sequence_state *state, rt_error *error) {
    *state = (sequence_state){.network = network};
    RT_TRY(rt_store_create(network->device, "the KV cache", &state->store, error));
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

/* The perceptron of one feature, or zeros where the feature `present` is 0. */
static rt_value optional_term(rt_graph *graph, rt_value features, const kit_layer *const layers[2],
                              int64_t feature, int64_t present) {
    rt_value x = rt_slice(graph, features, 1, feature, 1);
    x = kit_project(graph, layers[0], x, (rt_epilogue){.activation = RT_ACTIVATION_SILU});
    x = kit_project(graph, layers[1], x, (rt_epilogue){0});
    return rt_multiply(graph, x, rt_slice(graph, features, 1, present, 1));
}

rt_value build_conditioning(rt_graph *graph, const rt_network *network, rt_value features) {
    const rt_value length = rt_slice(graph, features, 1, FEATURE_LENGTH, 1);
    rt_value sum = kit_project(graph, network->length, length, (rt_epilogue){0});
    sum =
        rt_add(graph, sum, optional_term(graph, features, network->gc, FEATURE_GC, FEATURE_HAS_GC));
    return rt_add(graph, sum,
                  optional_term(graph, features, network->ff, FEATURE_FF, FEATURE_HAS_FF));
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
    rt_value joined =
        kit_project(graph, network->blocks[layer].query_key_value, x, (rt_epilogue){0});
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

    const rt_epilogue swiglu = {.activation = RT_ACTIVATION_SILU, .gated = true};

    /* x: [rows, width] */
    rt_value x = layer_rows(graph, network->weights, conditioning, places->owners);
    x = rt_add(graph, kit_lookup(graph, network->embedding, tokens), x);
    for (int64_t layer = 0; layer < network->layers; layer++) {
        const block *layers = &network->blocks[layer];
        const rt_value input = x;
        rt_value normed = kit_normalise(graph, layers->attention_norm, x);
        const rt_value mixed = self_attention(graph, normed, network, layer, places);
        x = layer_project_dropped(graph, pass, layers->output, mixed, (rt_epilogue){.residual = x});
        normed = kit_normalise(graph, layers->feed_norm, x);
        const rt_value gated = kit_project(graph, layers->gate_up, normed, swiglu);
        x = layer_project_dropped(graph, pass, layers->down, gated, (rt_epilogue){.residual = x});
        layer_end_block(graph, pass, input, x);
    }
    x = kit_normalise(graph, network->final_norm, x);
    return kit_project(graph, network->head, x, (rt_epilogue){0});
}

rt_value build_logits(rt_graph *graph, const sequence_state *state, rt_value tokens, rt_value slots,
                      rt_value positions, int32_t longest_run) {
    const row_places places = {slots, positions, RT_NONE, state->caches, longest_run};
    return build_rows(graph, state->network, tokens, rt_graph_stored(graph, state->conditioning),
                      &places, &(training_pass){0});
}
