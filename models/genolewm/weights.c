/* The tensors of the action encoder and the predictor, by their PyTorch names. */
#include "formats/model_files.h"
#include "network.h"

#include <inttypes.h>

enum { NAME_SIZE = 128, WIDEST = 1 << 16 };

/* Its status is sticky, like the store's. */
typedef struct loader {
    rt_checkpoint *checkpoint;
    rt_store *store;
    rt_precision precision;
    char prefix[64];
    rt_status status;
    rt_error *error;
} loader;

static const char *name_of(const loader *from, const char *module, const char *suffix,
                           char name[NAME_SIZE]) {
    snprintf(name, NAME_SIZE, "%s%s%s", from->prefix, module, suffix);
    return name;
}

static const rt_stored *tensor(loader *from, const char *module, const char *suffix, rt_shape shape,
                               rt_weight_use use) {
    char name[NAME_SIZE];
    return rt_store_weight(from->store, from->checkpoint,
                           (const char *[]){name_of(from, module, suffix, name)}, 1, shape, use,
                           use == RT_WEIGHT_ANY ? RT_PRECISION_F32 : from->precision);
}

static const rt_stored *table(loader *from, const char *module, int64_t count, int64_t width) {
    return tensor(from, module, ".weight", RT_SHAPE(count, width), RT_WEIGHT_ANY);
}

static affine linear(loader *from, const char *module, int64_t outputs, int64_t inputs) {
    const rt_stored *weight =
        tensor(from, module, ".weight", RT_SHAPE(outputs, inputs), RT_WEIGHT_LINEAR);
    return (affine){weight,
                    .bias = tensor(from, module, ".bias", RT_SHAPE(outputs), RT_WEIGHT_ANY)};
}

static affine norm(loader *from, const char *module, int64_t width) {
    const rt_stored *gain = tensor(from, module, ".weight", RT_SHAPE(width), RT_WEIGHT_ANY);
    return (affine){gain, .bias = tensor(from, module, ".bias", RT_SHAPE(width), RT_WEIGHT_ANY)};
}

static perceptron three_layers(loader *from, const char *prefix, int64_t outputs, int64_t inner,
                               int64_t inputs) {
    snprintf(from->prefix, sizeof from->prefix, "%s.", prefix);
    perceptron made = {.first = linear(from, "0", inner, inputs)};
    made.norm = norm(from, "2", inner);
    made.last = linear(from, "3", outputs, inner);
    return made;
}

/* The queries come from other rows than the keys and values, so the joined weight is cut in two. */
static rt_status cut_projection(loader *from, const char *module, int64_t width, mixer *made) {
    RT_TRY(rt_store_check(from->store, from->error));
    float *weight = malloc((size_t)(3 * width * (width + 1)) * sizeof *weight);
    if (weight == NULL) {
        return RT_FAIL_MEMORY(from->error);
    }
    float *bias = weight + 3 * width * width;
    char name[NAME_SIZE];
    rt_status status =
        rt_checkpoint_read(from->checkpoint, name_of(from, module, ".in_proj_weight", name),
                           RT_SHAPE(3 * width, width), weight, from->error);
    if (status == RT_OK) {
        status = rt_checkpoint_read(from->checkpoint, name_of(from, module, ".in_proj_bias", name),
                                    RT_SHAPE(3 * width), bias, from->error);
    }
    for (int64_t i = 0; status == RT_OK && i < 2; i++) {
        affine *part = i == 0 ? &made->query : &made->key_value;
        part->weight =
            rt_store_constant(from->store, weight + i * width * width,
                              RT_SHAPE((i + 1) * width, width), RT_WEIGHT_LINEAR, from->precision);
        part->bias = rt_store_constant(from->store, bias + i * width, RT_SHAPE((i + 1) * width),
                                       RT_WEIGHT_ANY, RT_PRECISION_F32);
    }
    free(weight);
    return status;
}

static void declare_attention(loader *from, const char *module, int64_t width, mixer *made) {
    char output[64];
    snprintf(output, sizeof output, "%s.out_proj", module);
    made->output = linear(from, output, width, width);
    from->status = from->status == RT_OK ? cut_projection(from, module, width, made) : from->status;
}

static void declare_encoder(loader *from, rt_network *network) {
    const dimensions *size = &network->size;
    network->types = table(from, "type_embedding", TYPE_ROWS, size->type);
    network->words = table(from, "seq_encoder.token_embedding", WORD_COUNT + 1, size->word);
    if (size->word != size->allele) {
        network->word_projection =
            linear(from, "seq_encoder.token_projection", size->allele, size->word);
    }
    for (int32_t i = 0; i < ALLELE_BLOCKS; i++) {
        mixer *made = &network->allele_blocks[i];
        snprintf(from->prefix, sizeof from->prefix, "seq_encoder.encoder.layers.%d.", i);
        declare_attention(from, "self_attn", size->allele, made);
        made->query_norm = norm(from, "norm1", size->allele);
        made->up = linear(from, "linear1", size->allele, size->allele);
        made->down = linear(from, "linear2", size->allele, size->allele);
        made->feed_norm = norm(from, "norm2", size->allele);
    }
    network->action_head = three_layers(from, "projection", size->action, size->projected,
                                        size->position + size->type + 2 * size->allele);
}

static void declare_block(loader *from, const dimensions *size, const char *kind, int64_t index,
                          bool has_two_norms, mixer *made) {
    snprintf(from->prefix, sizeof from->prefix, "%s_blocks.%" PRId64 ".", kind, index);
    made->query_norm = norm(from, has_two_norms ? "query_norm" : "attn_norm", size->hidden);
    made->memory_norm = has_two_norms ? norm(from, "memory_norm", size->hidden) : made->query_norm;
    declare_attention(from, "attn", size->hidden, made);
    made->feed_norm = norm(from, "ffn_norm", size->hidden);
    made->up = linear(from, "ffn.net.0", size->inner, size->hidden);
    made->down = linear(from, "ffn.net.2", size->hidden, size->inner);
}

static void declare_predictor(loader *from, rt_network *network) {
    const dimensions *size = &network->size;
    network->token_types = table(from, "token_type_embedding", 2, size->hidden);
    network->steps = table(from, "step_position_embedding", size->most_steps + 1, size->hidden);
    if (size->state != size->hidden) {
        network->state_projection = linear(from, "state_projection", size->hidden, size->state);
    }
    network->action_projection = linear(from, "action_projection", size->hidden, size->action);
    for (int64_t i = 0; i < size->cross_blocks; i++) {
        declare_block(from, size, "cross", i, i % 2 == 1, &network->cross_blocks[i]);
    }
    for (int64_t i = 0; i < size->self_blocks; i++) {
        declare_block(from, size, "self", i, false, &network->self_blocks[i]);
    }
    network->state_head = three_layers(from, "output_mlp", size->state, size->hidden, size->hidden);
}

static rt_status measure(rt_checkpoint *encoder, rt_checkpoint *predictor, dimensions *size,
                         rt_error *error) {
    int64_t joined = 0;
    int64_t steps = size->most_steps > 0 ? size->most_steps + 1 : 0;
    const struct {
        rt_checkpoint *checkpoint;
        const char *name;
        int32_t axis;
        int64_t *value;
    } places[] = {{encoder, "type_embedding.weight", 1, &size->type},
                  {encoder, "seq_encoder.token_embedding.weight", 1, &size->word},
                  {encoder, "seq_encoder.encoder.layers.0.linear1.weight", 1, &size->allele},
                  {encoder, "projection.0.weight", 0, &size->projected},
                  {encoder, "projection.0.weight", 1, &joined},
                  {encoder, "projection.3.weight", 0, &size->action},
                  {predictor, "output_mlp.3.weight", 0, &size->state},
                  {predictor, "output_mlp.3.weight", 1, &size->hidden},
                  {predictor, "cross_blocks.0.ffn.net.0.weight", 0, &size->inner},
                  {predictor, "step_position_embedding.weight", 0, &steps}};
    for (size_t i = 0; i < sizeof places / sizeof places[0]; i++) {
        const rt_shape *shape = rt_checkpoint_shape(places[i].checkpoint, places[i].name);
        if (shape == NULL || shape->rank != 2 || shape->extent[places[i].axis] > WIDEST) {
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "%s: tensor '%s' is missing, or is no matrix of up to %d",
                           rt_checkpoint_path(places[i].checkpoint), places[i].name, WIDEST);
        }
        *places[i].value = *places[i].value > 0 ? *places[i].value : shape->extent[places[i].axis];
    }
    size->most_steps = steps - 1;
    size->position = joined - size->type - 2 * size->allele;
    if (size->position < 2 || size->position % 2 != 0 || size->allele % ALLELE_HEADS != 0) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: its tensors' widths do not fit together",
                       rt_checkpoint_path(encoder));
    }
    return size->hidden % size->heads == 0 && size->most_steps > 0
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT,
                         "%s: it has no steps, or cannot be cut in %" PRId64 " heads",
                         rt_checkpoint_path(predictor), size->heads);
}

/* `padding_embedding` fills masked steps, and rt has none. */
static rt_status conclude(const loader *from) {
    RT_TRY(from->status);
    RT_TRY(rt_store_check(from->store, from->error));
    return model_refuse_unused(from->checkpoint, "padding_embedding", from->error,
                               "the model that the YAML file describes");
}

rt_status load_weights(rt_checkpoint *encoder, rt_checkpoint *predictor, rt_precision precision,
                       rt_network *network, rt_error *error) {
    RT_TRY(rt_checkpoint_random_name(encoder) != NULL
               ? RT_OK
               : measure(encoder, predictor, &network->size, error));
    RT_TRY(rt_store_create(network->device, "the predictor's weights", &network->weights, error));
    loader from = {encoder, network->weights, precision, "", RT_OK, error};
    declare_encoder(&from, network);
    RT_TRY(conclude(&from));
    from = (loader){predictor, network->weights, precision, "", RT_OK, error};
    declare_predictor(&from, network);
    RT_TRY(conclude(&from));
    return rt_store_commit(network->weights, error);
}
