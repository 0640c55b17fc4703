/* Reads a checkpoint in transformers' layout. Its sizes come from config.json. */
#include "formats/buffer.h"
#include "formats/model_config.h"
#include "formats/model_files.h"
#include "layers/rope.h"
#include "llama.h"

#include <inttypes.h>
#include <stdlib.h>

enum { WIDEST = 1 << 20, NAME_SIZE = 96, MOST_POSITIONS = 1 << 15 };

static const llama published = {.layers = 28,
                                .width = 1024,
                                .heads = 16,
                                .groups = 8,
                                .head_size = 64,
                                .inner = 3072,
                                .vocabulary = 155776,
                                .positions = 8192,
                                .dna_start = 151669,
                                .epsilon = 1e-6,
                                .rope_base = 500000,
                                .is_tied = true};

static bool has(const rt_checkpoint *checkpoint, const char *name) {
    return rt_checkpoint_shape(checkpoint, name) != NULL;
}

/* Other architectures have the same tensors, so the config decides. */
bool llama_recognise(const rt_checkpoint *checkpoint) {
    const char *random_name = rt_checkpoint_random_name(checkpoint);
    const char *type = rt_checkpoint_text(checkpoint, "model_type");
    return random_name != NULL ? strcmp(random_name, "carbon-500m") == 0
                               : type != NULL && strcmp(type, "llama") == 0;
}

/* A key that is left out has transformers' default, where that is of any use. */
static rt_status read_config(rt_checkpoint *checkpoint, llama *network, rt_error *error) {
    *network = (llama){.positions = 2048, .epsilon = 1e-6};
    const struct {
        const char *key;
        int64_t most, *value;
        bool is_required;
    } counts[] = {
        {"num_hidden_layers", MOST_LAYERS, &network->layers, true},
        {"hidden_size", WIDEST, &network->width, true},
        {"num_attention_heads", WIDEST, &network->heads, true},
        {"intermediate_size", WIDEST, &network->inner, true},
        {"vocab_size", WIDEST, &network->vocabulary, true},
        {"num_key_value_heads", WIDEST, &network->groups, false},
        {"head_dim", 1024, &network->head_size, false},
        {"max_position_embeddings", INT32_MAX, &network->positions, false},
    };
    const char *path = rt_checkpoint_path(checkpoint);
    model_config config = model_config_start(checkpoint, error);
    for (size_t i = 0; i < sizeof counts / sizeof counts[0]; i++) {
        if (!model_config_integer(&config, counts[i].key, 1, counts[i].most, counts[i].value) &&
            counts[i].is_required) {
            model_config_refuse(&config, "config.json has no %s", counts[i].key);
        }
    }
    model_config_number(&config, "rms_norm_eps", 0, 1, &network->epsilon);
    model_config_flag(&config, "tie_word_embeddings", &network->is_tied);
    double first_base = 10000;
    model_config_number(&config, "rope_theta", 1, 1e12, &first_base);
    model_config_number(&config, "rope_parameters.rope_theta", 1, 1e12, &first_base);
    model_config_rope(&config, &network->rope_base);
    network->was_misread = network->rope_base != first_base;
    if (network->was_misread) {
        rt_checkpoint_note_correction(checkpoint, "ignored its RoPE base");
    }
    model_config_require(&config, "hidden_act", "'silu' 'swish'");
    model_config_require(&config, "is_causal", "true");
    model_config_require(&config, "attention_bias mlp_bias rope_interleaved", CONFIG_FALSE);
    model_config_ignore(&config, "model_type is_llama_config is_decoder");
    model_config_take_common(&config);
    RT_TRY(model_config_finish(&config));
    const int64_t heads = network->heads > 0 ? network->heads : 1;
    network->groups = network->groups > 0 ? network->groups : heads;
    network->head_size = network->head_size > 0 ? network->head_size : network->width / heads;
    network->positions = network->positions < MOST_POSITIONS ? network->positions : MOST_POSITIONS;
    if (heads % network->groups != 0 || network->head_size % 2 != 0 || network->head_size == 0 ||
        network->head_size > 1024) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s: %" PRId64 " heads of %" PRId64 " cannot be in %" PRId64
                       " groups and be turned in pairs; check config.json",
                       path, heads, network->head_size, network->groups);
    }
    return RT_OK;
}

/* Carbon's first tokenizer also lists its tokens, both by name and by id. */
static bool lists_other_tokens(const json_t *contents, int64_t start) {
    static const char *const tags[] = {"<dna>", "</dna>", "<oov>"};
    const json_t *ids = json_object_get(contents, "dna_token_to_id");
    const json_t *names = json_object_get(contents, "dna_id_to_token");
    for (int32_t token = 0; (ids != NULL || names != NULL) && token < DNA_FIRST_WORD + WORD_COUNT;
         token++) {
        char word[WORD_SIZE + 1] = "";
        for (int32_t i = 0; token >= DNA_FIRST_WORD && i < WORD_SIZE; i++) {
            word[i] = WORD_LETTERS[(token - DNA_FIRST_WORD) >> 2 * (WORD_SIZE - 1 - i) & 3];
        }
        const char *name = token < DNA_FIRST_WORD ? tags[token] : word;
        char id[24];
        snprintf(id, sizeof id, "%" PRId64, start + token);
        const char *listed = json_string_value(json_object_get(names, id));
        if ((ids != NULL && json_integer_value(json_object_get(ids, name)) != start + token) ||
            (names != NULL && (listed == NULL || strcmp(listed, name) != 0))) {
            return true;
        }
    }
    return false;
}

static rt_status check_dna_config(const rt_checkpoint *checkpoint, json_t *contents, llama *network,
                                  rt_error *error) {
    const json_t *start = json_object_get(contents, "dna_start_id");
    network->dna_start = json_is_integer(start) ? json_integer_value(start) : -1;
    if (json_integer_value(json_object_get(contents, "k")) != WORD_SIZE || network->dna_start < 0 ||
        network->dna_start > network->vocabulary - DNA_FIRST_WORD - WORD_COUNT) {
        return RT_FAIL(
            error, RT_ERROR_INPUT,
            "%s: dna_config.json must have a k of 6, and a dna_start_id that leaves room "
            "for %d tokens",
            rt_checkpoint_path(checkpoint), DNA_FIRST_WORD + WORD_COUNT);
    }
    model_config config = model_config_start_other(checkpoint, "dna_config.json", contents, error);
    model_config_require(&config, "dna_special_tokens", "[\"<dna>\",\"</dna>\",\"<oov>\"]");
    if (lists_other_tokens(contents, network->dna_start)) {
        model_config_refuse(&config,
                            "dna_config.json lists the 6-mers in another order than Carbon's");
    }
    /* rt writes the tags itself, and the tokens after the 6-mers are padding. */
    model_config_ignore(
        &config,
        "k dna_start_id auto_dna_tags dna_vocab_size dna_token_to_id.* dna_id_to_token.* "
        "config.vocab_size config.model_max_length config.padding_side config.truncation_side");
    return model_config_finish(&config);
}

/* Without dna_config.json, only Carbon's own vocabulary is known to have DNA. */
static rt_status read_dna_config(rt_checkpoint *checkpoint, llama *network, rt_error *error) {
    json_t *contents;
    RT_TRY(model_read_json(checkpoint, "dna_config.json", &contents, error));
    network->dna_start = network->vocabulary == published.vocabulary ? published.dna_start : -1;
    const rt_status status =
        contents != NULL ? check_dna_config(checkpoint, contents, network, error) : RT_OK;
    json_decref(contents);
    RT_TRY(status);
    return rt_checkpoint_depend(checkpoint, &network->dna_start, sizeof network->dna_start, error);
}

typedef struct loader {
    rt_checkpoint *checkpoint;
    llama *network;
    int64_t layer;
} loader;

static const char *name_in_layer(const loader *from, const char *part, char name[NAME_SIZE]) {
    snprintf(name, NAME_SIZE, "model.layers.%" PRId64 ".%s.weight", from->layer, part);
    return name;
}

/* `second` is NULL, or a tensor to join to the first. */
static const rt_stored *declare(const loader *from, const char *first, const char *second,
                                rt_shape shape, rt_weight_use use, rt_precision precision) {
    char texts[2][NAME_SIZE];
    const char *names[] = {name_in_layer(from, first, texts[0]),
                           second != NULL ? name_in_layer(from, second, texts[1]) : NULL};
    return rt_store_weight(from->network->weights, from->checkpoint, names, second != NULL ? 2 : 1,
                           shape, use, precision);
}

static void declare_projections(const loader *from, block *made) {
    static const char *const parts[] = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"};
    const llama *network = from->network;
    const int64_t shared = network->groups * network->head_size;
    const int64_t rows[] = {network->heads * network->head_size, shared, shared};
    if (rt_precision_is_quantised(network->precision)) {
        made->query = declare(from, parts[0], NULL, RT_SHAPE(rows[0], network->width),
                              RT_WEIGHT_LINEAR, network->precision);
        /* For their size, the values suffer by far the most from quantising. */
        made->key_value = declare(from, parts[1], parts[2], RT_SHAPE(shared, network->width),
                                  RT_WEIGHT_LINEAR, rt_precision_wider(network->precision));
        return;
    }
    char texts[3][NAME_SIZE];
    const char *names[3];
    for (int32_t i = 0; i < 3; i++) {
        names[i] = name_in_layer(from, parts[i], texts[i]);
    }
    made->query_key_value = rt_store_stacked(network->weights, from->checkpoint, names, rows, 3,
                                             network->width, network->precision);
}

static void declare_block(const loader *from, block *made) {
    const llama *network = from->network;
    const int64_t width = network->width;
    const int64_t joined = network->heads * network->head_size;
    const rt_precision precision = network->precision;
    made->attention_norm =
        declare(from, "input_layernorm", NULL, RT_SHAPE(width), RT_WEIGHT_ANY, RT_PRECISION_F32);
    declare_projections(from, made);
    made->output = declare(from, "self_attn.o_proj", NULL, RT_SHAPE(width, joined),
                           RT_WEIGHT_LINEAR, precision);
    made->feed_norm = declare(from, "post_attention_layernorm", NULL, RT_SHAPE(width),
                              RT_WEIGHT_ANY, RT_PRECISION_F32);
    made->gate_up = declare(from, "mlp.gate_proj", "mlp.up_proj", RT_SHAPE(network->inner, width),
                            RT_WEIGHT_GATED, precision);
    made->down = declare(from, "mlp.down_proj", NULL, RT_SHAPE(width, network->inner),
                         RT_WEIGHT_LINEAR, precision);
}

/* transformers computes the frequencies anew, and `score` is a classifier's head. */
static rt_status refuse_unused(const rt_checkpoint *checkpoint, const llama *network, int32_t depth,
                               rt_error *error) {
    buffer harmless = {0};
    buffer_print(&harmless, "*.rotary_emb.inv_freq score.weight lm_head.weight");
    for (int32_t layer = depth; layer < network->layers; layer++) {
        buffer_print(&harmless, " model.layers.%d.*", layer);
    }
    const rt_status status =
        harmless.failed
            ? RT_FAIL_MEMORY(error)
            : model_refuse_unused(checkpoint, harmless.data, error,
                                  "a Llama model of %" PRId64 " layers", network->layers);
    buffer_free(&harmless);
    return status;
}

static rt_status declare_weights(rt_checkpoint *checkpoint, llama_needs needs, llama *network,
                                 rt_error *error) {
    int32_t depth;
    RT_TRY(llama_depth(network, needs.only_states ? needs.layer : -1,
                       rt_checkpoint_path(checkpoint), &depth, error));
    static const char *const embedding = "model.embed_tokens.weight";
    static const char *const head = "lm_head.weight";
    /* As in transformers, a head in the file is used even where the config calls it tied. */
    const bool is_tied = network->is_tied && !has(checkpoint, head);
    const rt_shape table = RT_SHAPE(network->vocabulary, network->width);
    rt_store *store = network->weights;
    network->embedding =
        rt_store_weight(store, checkpoint, &embedding, 1, table, RT_WEIGHT_ANY, network->precision);
    for (int64_t layer = 0; layer < depth; layer++) {
        declare_block(&(loader){checkpoint, network, layer}, &network->blocks[layer]);
    }
    network->final_norm =
        rt_store_weight(store, checkpoint, (const char *[]){"model.norm.weight"}, 1,
                        RT_SHAPE(network->width), RT_WEIGHT_ANY, RT_PRECISION_F32);

    RT_TRY(rope_table(store, network->positions, network->head_size, (float)network->rope_base,
                      &network->rope, error));
    if (!needs.only_states) {
        network->head = rt_store_weight(store, checkpoint, is_tied ? &embedding : &head, 1, table,
                                        RT_WEIGHT_LINEAR, rt_precision_wider(network->precision));
    }
    RT_TRY(rt_store_check(store, error));
    RT_TRY(network->is_tied && !needs.only_states
               ? model_note_own_head(checkpoint, embedding, head, error)
               : RT_OK);
    return refuse_unused(checkpoint, network, depth, error);
}

rt_status llama_load(const rt_load *request, llama_needs needs, llama *network, rt_error *error) {
    *network = published;
    if (rt_checkpoint_random_name(request->checkpoint) == NULL) {
        RT_TRY(read_config(request->checkpoint, network, error));
        RT_TRY(read_dna_config(request->checkpoint, network, error));
    }
    llama_describe(network, request);
    network->device = request->device;
    network->precision = request->precision;
    network->cache_precision = request->cache_precision;
    network->blocks = calloc((size_t)network->layers + 1, sizeof *network->blocks);
    if (network->blocks == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    RT_TRY(rt_store_create(network->device, "the weights", &network->weights, error));
    rt_store_rotate(network->weights, true);
    RT_TRY(declare_weights(request->checkpoint, needs, network, error));
    RT_TRY(needs.digest ? rt_checkpoint_digest(request->checkpoint, network->digest, error)
                        : RT_OK);
    return rt_store_commit(network->weights, error);
}

void llama_unload(llama *network) {
    rt_store_destroy(network->weights);
    free(network->blocks);
}

rt_status llama_depth(const llama *network, int64_t layer, const char *origin, int32_t *depth,
                      rt_error *error) {
    if (layer > network->layers || layer < -network->layers - 1) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s: there is no layer %" PRId64 "; this model has 0 to %" PRId64, origin,
                       layer, network->layers);
    }
    *depth = (int32_t)(layer < 0 ? layer + network->layers + 1 : layer);
    return RT_OK;
}

rt_status llama_require_dna(const llama *network, rt_error *error) {
    return network->dna_start >= 0
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT,
                         "this Llama model has no dna_config.json, so rt knows no tokens for DNA");
}
