/* A network's sizes: what the config says, and else what the tensors show. */
#include "layouts.h"

#include <inttypes.h>

enum { WIDEST = 1 << 20, ESMC_HEAD_SIZE = 64 };

const char *architecture_name(architecture which) {
    return which == ESM_2 ? "ESM-2" : which == ESM_C ? "ESM-C" : "ProtT5";
}

int32_t trained_length(architecture which) {
    return which == ESM_2 ? 1022 : which == ESM_C ? 2046 : 512;
}

const dimensions *published_shape(const char *name) {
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
    for (size_t i = 0; i < sizeof shapes / sizeof shapes[0]; i++) {
        if (strcmp(shapes[i].name, name) == 0) {
            return &shapes[i].size;
        }
    }
    return NULL;
}

/* `otherwise` serves if the tensor is missing or odd, which declaring it will report. */
static int64_t extent_of(const rt_shape *shape, int32_t axis, int64_t otherwise) {
    const bool is_usable = shape != NULL && axis < shape->rank && shape->extent[axis] > 0 &&
                           shape->extent[axis] <= WIDEST;
    return is_usable ? shape->extent[axis] : otherwise;
}

static void infer_sizes(const layout *in, dimensions *size) {
    const tensor_names *names = in->names;
    const rt_shape *embedding = layout_shape(in, IN_BODY, names->embedding, WEIGHT);
    size->width =
        extent_of(layout_shape(in, 0, names->output, WEIGHT), 0, extent_of(embedding, 1, 2));
    size->vocabulary = extent_of(embedding, 0, 0);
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
    if (size->architecture == PROT_T5) {
        size->heads = extent_of(layout_shape(in, 0, names->relative, AS_IT_IS), 1, 0);
    } else {
        const int64_t pairs = extent_of(layout_shape(in, 0, names->frequencies, AS_IT_IS), 0,
                                        size->architecture == ESM_C ? ESMC_HEAD_SIZE / 2 : 0);
        size->heads = pairs > 0 && size->width % (2 * pairs) == 0 ? size->width / (2 * pairs) : 0;
    }
}

static rt_status read_config(const rt_checkpoint *checkpoint, rt_network *network,
                             rt_error *error) {
    dimensions *size = &network->size;
    const struct {
        const char *key;
        int64_t most, *value;
    } counts[] = {
        {"num_hidden_layers", MOST_LAYERS, &size->layers},
        {"n_layers", MOST_LAYERS, &size->layers},
        {"num_layers", MOST_LAYERS, &size->layers},
        {"cfg.model.encoder_layers", MOST_LAYERS, &size->layers},
        {"hidden_size", WIDEST, &size->width},
        {"d_model", WIDEST, &size->width},
        {"num_attention_heads", WIDEST, &size->heads},
        {"n_heads", WIDEST, &size->heads},
        {"num_heads", WIDEST, &size->heads},
        {"cfg.model.encoder_attention_heads", WIDEST, &size->heads},
        {"vocab_size", WIDEST, &size->vocabulary},
    };
    for (size_t i = 0; i < sizeof counts / sizeof counts[0]; i++) {
        RT_TRY(rt_checkpoint_integer(checkpoint, counts[i].key, 1, counts[i].most, counts[i].value,
                                     error));
    }
    double epsilon = network->epsilon;
    double dropout = network->token_dropout;
    RT_TRY(rt_checkpoint_number(
        checkpoint, size->architecture == PROT_T5 ? "layer_norm_epsilon" : "layer_norm_eps", 0, 1,
        &epsilon, error));
    RT_TRY(rt_checkpoint_number(checkpoint, "token_dropout", 0, 1, &dropout, error));
    RT_TRY(rt_checkpoint_number(checkpoint, "cfg.model.token_dropout", 0, 1, &dropout, error));
    network->epsilon = (float)epsilon;
    network->token_dropout = size->architecture == ESM_2 && dropout != 0;
    return RT_OK;
}

/* Other models share these tensor names, and would give wrong numbers without a fault. */
static rt_status refuse_relatives(const layout *in, rt_error *error) {
    const char *path = rt_checkpoint_path(in->checkpoint);
    const architecture which = in->names->architecture;
    const char *positions = rt_checkpoint_text(in->checkpoint, "position_embedding_type");
    if (which == ESM_2 && ((positions != NULL && strcmp(positions, "rotary") != 0) ||
                           layout_shape(in, IN_BODY, "embed_positions", WEIGHT) != NULL ||
                           layout_shape(in, IN_BODY, in->names->embedding_norm, WEIGHT) != NULL)) {
        return RT_FAIL(
            error, RT_ERROR_INPUT,
            "%s: this has learned positions, as ESM-1b and ESM-1v do; rt runs only ESM-2", path);
    }
    const char *feed = rt_checkpoint_text(in->checkpoint, "feed_forward_proj");
    if (which == PROT_T5 && feed != NULL && strcmp(feed, "relu") != 0) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s: feed_forward_proj is '%.40s'; rt runs only T5 with 'relu'", path, feed);
    }
    return RT_OK;
}

rt_status read_sizes(const layout *in, rt_network *network, rt_error *error) {
    const char *path = rt_checkpoint_path(in->checkpoint);
    const char *random_name = rt_checkpoint_random_name(in->checkpoint);
    dimensions *size = &network->size;
    size->architecture = in->names->architecture;
    network->epsilon = size->architecture == PROT_T5 ? 1e-6F : 1e-5F;
    network->token_dropout = size->architecture == ESM_2;
    if (random_name != NULL) {
        *size = *published_shape(random_name);
        return RT_OK;
    }
    RT_TRY(refuse_relatives(in, error));
    infer_sizes(in, size);
    RT_TRY(read_config(in->checkpoint, network, error));
    if (size->heads == 0) {
        return RT_FAIL(
            error, RT_ERROR_INPUT,
            "%s: nothing gives the number of heads; put the model's config.json beside it", path);
    }
    const bool turns = size->architecture != PROT_T5;
    const int64_t joined =
        turns ? size->width
              : extent_of(layout_shape(in, 0, in->names->output, WEIGHT), 1, size->heads);
    size->head_size = joined / size->heads;
    if (joined % (turns ? 2 * size->heads : size->heads) != 0 || size->head_size > MOST_HEAD_SIZE) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s: a width of %" PRId64 " does not make %" PRId64
                       " heads of %s size up to %d; check config.json",
                       path, joined, size->heads, turns ? "an even" : "one", MOST_HEAD_SIZE);
    }
    if (size->vocabulary == 0) {
        size->vocabulary = size->architecture == ESM_2   ? 33
                           : size->architecture == ESM_C ? 64
                                                         : 128;
    }
    return RT_OK;
}
