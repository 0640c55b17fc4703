/* Reads a checkpoint. Sizes come from config.json, or else from the tensors. */
#include "conditions.h"
#include "formats/model_config.h"
#include "formats/model_files.h"
#include "layers/rope.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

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
    weight_set *all;
    float spread; /* of a new model's matrices */
    char prefix[32];
} loader;

#define NAMES(...) .names = {__VA_ARGS__}

static const rt_stored *declare_matrix(const loader *from, weight_spec spec) {
    spec.prefix = from->prefix;
    spec.start =
        (weight_start){.spread = spec.shape.extent[1] > 1 ? from->spread : 0.2F, .is_normal = true};
    return weights_declare(from->all, spec);
}

static const rt_stored *declare_vector(const loader *from, const char *name, int64_t count,
                                       float start) {
    return weights_declare(
        from->all, (weight_spec){from->prefix, {name}, RT_SHAPE(count), .start.centre = start});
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

static void declare_block(loader from, const rt_network *network, int32_t layer, block *made) {
    const int64_t width = network->width;
    const rt_precision precision = network->precision;
    snprintf(from.prefix, sizeof from.prefix, "blocks.%d.", layer);
    made->attention_norm = declare_vector(&from, "attn_norm.weight", width, 1);
    made->query_key_value = declare_matrix(
        &from,
        (weight_spec){NAMES("attn.q_proj.weight", "attn.k_proj.weight", "attn.v_proj.weight"),
                      RT_SHAPE(width, width), RT_WEIGHT_LINEAR, precision});
    made->output =
        declare_matrix(&from, (weight_spec){NAMES("attn.o_proj.weight"), RT_SHAPE(width, width),
                                            RT_WEIGHT_LINEAR, precision});
    made->feed_norm = declare_vector(&from, "ffn_norm.weight", width, 1);
    made->gate_up = declare_matrix(&from, (weight_spec){NAMES("ffn.w1.weight", "ffn.w3.weight"),
                                                        RT_SHAPE(network->inner, width),
                                                        RT_WEIGHT_GATED, precision});
    made->down =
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
    rt_network *made = malloc(sizeof *made);
    if (made == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    *made = published;
    made->device = request->device;
    made->precision = request->precision;
    made->cache_precision = request->cache_precision;
    const rt_status status = fill_network(request, made, error);
    if (status != RT_OK) {
        cfdna_unload(made);
        return status;
    }
    *network = made;
    return RT_OK;
}

void cfdna_unload(rt_network *network) {
    weights_free(&network->weights);
    free(network->path);
    free(network->blocks);
    free(network);
}
