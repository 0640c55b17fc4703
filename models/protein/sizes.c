/* A network's sizes: what the config says, and else what the tensors show. */
#include "formats/model_config.h"
#include "layouts.h"

#include <inttypes.h>

enum { WIDEST = 1 << 20 };

const char *architecture_name(architecture which) {
    return which == ESM_2 ? "ESM-2" : which == ESM_C ? "ESM-C" : "ProtT5";
}

int32_t trained_length(architecture which) {
    return which == ESM_2 ? 1022 : which == ESM_C ? 2046 : 512;
}

static const struct {
    const char *name;
    dimensions size;
} shapes[] = {
    {"esm2-8m", {ESM_2, 6, 320, 20, 16, 1280, 33}},
    {"esm2-35m", {ESM_2, 12, 480, 20, 24, 1920, 33}},
    {"esm2-150m", {ESM_2, 30, 640, 20, 32, 2560, 33}},
    {"esm2-650m", {ESM_2, 33, 1280, 20, 64, 5120, 33}},
    {"esm2-3b", {ESM_2, 36, 2560, 40, 64, 10240, 33}},
    {"esm2-15b", {ESM_2, 48, 5120, 40, 128, 20480, 33}},
    {"esmc-300m", {ESM_C, 30, 960, 15, 64, 2560, 64}},
    {"esmc-600m", {ESM_C, 36, 1152, 18, 64, 3072, 64}},
    {"prott5-xl", {PROT_T5, 24, 1024, 32, 128, 16384, 128}},
};

const dimensions *published_shape(const char *name) {
    for (size_t i = 0; i < sizeof shapes / sizeof shapes[0]; i++) {
        if (strcmp(shapes[i].name, name) == 0) {
            return &shapes[i].size;
        }
    }
    return NULL;
}

/* The heads of the published model that has all the other sizes; or 0. */
static int64_t published_heads(const dimensions *size) {
    for (size_t i = 0; i < sizeof shapes / sizeof shapes[0]; i++) {
        const dimensions *known = &shapes[i].size;
        if (known->architecture == size->architecture && known->layers == size->layers &&
            known->width == size->width && known->inner == size->inner &&
            known->vocabulary == size->vocabulary) {
            return known->heads;
        }
    }
    return 0;
}

/* `otherwise` serves if the tensor is missing or odd, which declaring it will report. */
static int64_t extent_of(const rt_shape *shape, int32_t axis, int64_t otherwise) {
    const bool is_usable = shape != NULL && axis < shape->rank && shape->extent[axis] > 0 &&
                           shape->extent[axis] <= WIDEST;
    return is_usable ? shape->extent[axis] : otherwise;
}

static void infer_sizes(const layout *in, dimensions *size) {
    const tensor_names *names = in->names;
    const rt_shape *embedding = layout_shape(in, IN_BODY, layout_embedding(in), WEIGHT);
    size->width =
        extent_of(layout_shape(in, 0, names->output, WEIGHT), 0, extent_of(embedding, 1, 2));
    size->vocabulary = extent_of(embedding, 0, 1);
    size->inner = extent_of(layout_shape(in, 0, names->down, WEIGHT), 1, 0);
    if (size->inner == 0) {
        const int64_t halves = size->architecture == ESM_C && names->up[1] == NULL ? 2 : 1;
        size->inner = extent_of(layout_shape(in, 0, names->up[0], WEIGHT), 0, halves) / halves;
    }
    for (int32_t layer = 0; layer < MOST_LAYERS; layer++) {
        if (layout_shape(in, layer, names->attention_norm, WEIGHT) != NULL ||
            layout_shape(in, layer, names->down, WEIGHT) != NULL) {
            size->layers = layer + 1;
        }
    }
}

/* transformers' defaults are not the published models' values. */
static void read_esm2(model_config *config, const layout *in, rt_network *network,
                      load_settings *settings) {
    const bool has_defaults = !in->is_original && model_config_has(config, "*");
    if (has_defaults && !model_config_has(config, "position_embedding_type")) {
        model_config_refuse(config,
                            "config.json has no position_embedding_type, which to "
                            "transformers means 'absolute'; rt runs only ESM-2, with 'rotary'");
    }
    if (has_defaults && !(model_config_has(config, "layer_norm_eps") &&
                          model_config_has(config, "token_dropout"))) {
        settings->correction = "gave its missing config keys other defaults than transformers";
    }
    double epsilon = has_defaults ? 1e-12 : 1e-5;
    network->token_dropout = !has_defaults;
    model_config_number(config, "layer_norm_eps", 0, 1, &epsilon);
    network->epsilon = (float)epsilon;
    model_config_flag(config, "token_dropout", &network->token_dropout);
    model_config_flag(config, "cfg.model.token_dropout", &network->token_dropout);
    model_config_flag(config, "tie_word_embeddings", &settings->is_tied);
    model_config_number(config, "rope_theta", 1, 1e12, &settings->rope_base);
    model_config_require(config, "model_type", "'esm'");
    model_config_require(config, "position_embedding_type", "'rotary'");
    model_config_require(config, "hidden_act", "'gelu'");
    model_config_require(config, "emb_layer_norm_before is_folding_model", CONFIG_FALSE);
    model_config_ignore(config, "esmfold_config.* vocab_list"); /* only a folding model's count */
}

static void read_esmc(model_config *config, const dimensions *size, load_settings *settings) {
    char heads[32];
    snprintf(heads, sizeof heads, "%" PRId64 " null", size->heads);
    double outer_base = 10000;
    model_config_number(config, "rope_theta", 1, 1e12, &outer_base);
    model_config_rope(config, &settings->rope_base);
    settings->correction = settings->rope_base != outer_base ? "ignored its RoPE base" : NULL;
    model_config_require(config, "model_type", "'esmc'");
    model_config_require(config, "num_key_value_heads", heads);
    model_config_require(config, "hidden_act", "'silu' 'swish'");
    model_config_require(config, "layer_norm_eps", "1e-5");
    model_config_require(config, "attention_bias mlp_bias token_dropout", CONFIG_FALSE);
    model_config_require(config, "qk_layernorm scale_residue", "true");
    /* Its head is never tied, and the tensors show the inner width. */
    model_config_ignore(config, "tie_word_embeddings expansion_ratio");
}

static void read_t5(model_config *config, rt_network *network, load_settings *settings) {
    double epsilon = 1e-6;
    model_config_number(config, "layer_norm_epsilon", 0, 1, &epsilon);
    network->epsilon = (float)epsilon;
    model_config_integer(config, "relative_attention_num_buckets", 4, 256, &settings->buckets);
    model_config_integer(config, "relative_attention_max_distance", settings->buckets / 4 + 1,
                         1 << 16, &settings->reach);
    model_config_require(config, "model_type", "'t5'");
    model_config_require(config, "feed_forward_proj dense_act_fn", "'relu'");
    model_config_require(config, "is_gated_act", CONFIG_FALSE);
    model_config_ignore(config, "num_decoder_layers scale_decoder_outputs tie_word_embeddings");
}

static rt_status read_config(const layout *in, rt_network *network, load_settings *settings,
                             rt_error *error) {
    dimensions *size = &network->size;
    model_config config = model_config_start(in->checkpoint, error);
    if (size->architecture == ESM_2) {
        read_esm2(&config, in, network, settings);
    } else if (size->architecture == PROT_T5) {
        read_t5(&config, network, settings);
    }
    model_config_integer(&config, "num_hidden_layers n_layers num_layers cfg.model.encoder_layers",
                         1, MOST_LAYERS, &size->layers);
    model_config_integer(&config, "hidden_size d_model", 1, WIDEST, &size->width);
    model_config_integer(&config, "intermediate_size d_ff", 1, WIDEST, &size->inner);
    model_config_integer(&config, "vocab_size", 1, WIDEST, &size->vocabulary);
    model_config_integer(&config, "head_dim d_kv", 1, MOST_HEAD_SIZE, &size->head_size);
    size->heads = published_heads(size);
    model_config_integer(&config,
                         "num_attention_heads n_heads num_heads cfg.model.encoder_attention_heads",
                         1, WIDEST, &size->heads);
    if (size->architecture == ESM_C) {
        read_esmc(&config, size, settings);
    }
    if (size->architecture != PROT_T5) {
        model_config_integer(&config, "mask_token_id", 0, WIDEST, &settings->mask_id);
    }
    model_config_take_common(&config);
    return model_config_finish(&config);
}

/* Other models share these tensor names, and would give wrong numbers without a fault. */
static rt_status refuse_relatives(const layout *in, rt_error *error) {
    const char *positions = rt_checkpoint_text(in->checkpoint, "position_embedding_type");
    if (in->names->architecture == ESM_2 &&
        ((positions != NULL && strcmp(positions, "absolute") == 0) ||
         layout_shape(in, IN_BODY, "embed_positions", WEIGHT) != NULL ||
         layout_shape(in, IN_BODY, in->names->embedding_norm, WEIGHT) != NULL)) {
        return RT_FAIL(
            error, RT_ERROR_INPUT,
            "%s: this has learned positions, as ESM-1b and ESM-1v do; rt runs only ESM-2",
            rt_checkpoint_path(in->checkpoint));
    }
    return RT_OK;
}

rt_status read_sizes(const layout *in, rt_network *network, load_settings *settings,
                     rt_error *error) {
    const char *path = rt_checkpoint_path(in->checkpoint);
    const char *random_name = rt_checkpoint_random_name(in->checkpoint);
    dimensions *size = &network->size;
    size->architecture = in->names->architecture;
    network->epsilon = 1e-5F;
    *settings = (load_settings){
        .rope_base = 10000, .buckets = 32, .reach = 128, .mask_id = -1, .is_tied = true};
    RT_TRY(refuse_relatives(in, error));
    if (random_name != NULL) {
        *size = *published_shape(random_name);
        return read_config(in, network, settings, error);
    }
    infer_sizes(in, size);
    RT_TRY(read_config(in, network, settings, error));
    if (size->heads == 0) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s: nothing gives the number of heads, and the sizes are no published "
                       "model's; put the model's config.json beside it",
                       path);
    }
    const bool turns = size->architecture != PROT_T5;
    const int64_t joined =
        turns ? size->width
              : extent_of(layout_shape(in, 0, in->names->output, WEIGHT), 1, size->heads);
    const int64_t stated = size->head_size;
    size->head_size = joined / size->heads;
    if (joined % (turns ? 2 * size->heads : size->heads) != 0 || size->head_size > MOST_HEAD_SIZE) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s: a width of %" PRId64 " does not make %" PRId64
                       " heads of %s size up to %d; check config.json",
                       path, joined, size->heads, turns ? "an even" : "one", MOST_HEAD_SIZE);
    }
    return stated == 0 || stated == size->head_size
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT,
                         "%s: a width of %" PRId64 " does not make %" PRId64 " heads of %" PRId64
                         "; check config.json",
                         path, joined, size->heads, stated);
}
