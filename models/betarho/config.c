/* A model's sizes and settings: reading them, writing them, and the load that follows. */
#include "formats/model_config.h"
#include "formats/model_files.h"
#include "network.h"

#include <inttypes.h>
#include <stddef.h>

enum { FORMAT_VERSION = 1, USUAL_SCALE = 10 };

const dimensions betarho_small = {96, 48, 3, 3, 2, 3, 6};
const dimensions betarho_large = {128, 64, 4, 4, 4, 4, 8};

static const struct {
    const char *key;
    size_t offset;
    int64_t most;
} keys[] = {{"residue_embed_dim", offsetof(dimensions, width), 4096},
            {"pair_embed_dim", offsetof(dimensions, pair_width), 1024},
            {"num_blocks", offsetof(dimensions, blocks), MOST_BLOCKS},
            {"num_ipa_blocks", offsetof(dimensions, passes), MOST_PASSES},
            {"no_heads", offsetof(dimensions, heads), 64},
            {"no_qk_points", offsetof(dimensions, key_points), 64},
            {"no_v_points", offsetof(dimensions, value_points), 64}};
enum { KEY_COUNT = sizeof keys / sizeof *keys };

static int64_t *size_at(dimensions *sizes, size_t index) {
    return (int64_t *)(void *)((char *)sizes + keys[index].offset);
}

const char *const betarho_kinds[KIND_COUNT] = {"pairing", "couplings", "entropy", "accessibility"};

static const char *key_of(int32_t kind, char key[32]) {
    snprintf(key, 32, "uses_%s", betarho_kinds[kind]);
    return key;
}

bool betarho_recognise(const rt_checkpoint *checkpoint) {
    const char *name = rt_checkpoint_random_name(checkpoint);
    if (name != NULL) {
        return strcmp(name, "betarho") == 0 || strcmp(name, "betarho-small") == 0;
    }
    return rt_checkpoint_shape(checkpoint, "embedding_module.pair_projection.weight") != NULL ||
           rt_checkpoint_shape(checkpoint, "ipa_module.residue_adapter.weight") != NULL;
}

/* A PyTorch file has the keys under `config`. */
static void read_sizes(model_config *config, dimensions *sizes) {
    for (size_t i = 0; i < KEY_COUNT; i++) {
        char names[128];
        snprintf(names, sizeof names, "%s config.%s", keys[i].key, keys[i].key);
        if (!model_config_integer(config, names, 1, keys[i].most, size_at(sizes, i))) {
            model_config_refuse(config, "its config lacks '%s'", keys[i].key);
        }
    }
    if (sizes->width % BLOCK_HEADS != 0) {
        model_config_refuse(config, "a width of %" PRId64 " does not make 4 heads", sizes->width);
    }
}

/* The original's trainer stores no scale, and applies none. */
static rt_status read_config(const rt_checkpoint *checkpoint, rt_network *network,
                             rt_error *error) {
    const char *name = rt_checkpoint_random_name(checkpoint);
    network->features = -1;
    network->scale = name != NULL ? USUAL_SCALE : 1;
    if (name != NULL) {
        network->sizes = strcmp(name, "betarho") == 0 ? betarho_large : betarho_small;
        return RT_OK;
    }
    model_config config = model_config_start(checkpoint, error);
    int64_t version = FORMAT_VERSION;
    model_config_integer(&config, "format_version", 1, INT32_MAX, &version);
    if (version > FORMAT_VERSION) {
        model_config_refuse(&config, "it is from a later version of rt");
    }
    for (int32_t kind = 0; kind < KIND_COUNT; kind++) {
        char key[32];
        double is_used = -1;
        model_config_number(&config, key_of(kind, key), 0, 1, &is_used);
        if (is_used >= 0) {
            network->features = (network->features > 0 ? network->features : 0) | (is_used > 0)
                                                                                      << kind;
        }
    }
    model_config_number(&config, "coordinate_scale", 1e-3, 1e3, &network->scale);
    read_sizes(&config, &network->sizes);
    return model_config_finish(&config);
}

json_t *betarho_config(const rt_network *network) {
    dimensions sizes = network->sizes;
    json_t *config =
        json_pack("{si sf}", "format_version", FORMAT_VERSION, "coordinate_scale", network->scale);
    bool failed = false;
    for (size_t i = 0; i < KEY_COUNT; i++) {
        failed |= json_object_set_new(config, keys[i].key, json_integer(*size_at(&sizes, i))) != 0;
    }
    for (int32_t kind = 0; kind < KIND_COUNT; kind++) {
        char key[32];
        failed |= json_object_set_new(config, key_of(kind, key),
                                      json_boolean(network->features >> kind & 1)) != 0;
    }
    if (failed) {
        json_decref(config);
    }
    return failed ? NULL : config;
}

static rt_status fill_network(const rt_load *request, rt_network *network, rt_error *error) {
    rt_checkpoint *checkpoint = network->weights.checkpoint = request->checkpoint;
    RT_TRY(read_config(checkpoint, network, error));
    RT_TRY(weights_keep_path(checkpoint, &network->path, error));
    RT_TRY(betarho_declare(network, error));
    RT_TRY(model_refuse_unused(checkpoint, "embedding_module.positional_encoding.pe", error,
                               "a model of its config"));
    RT_TRY(strcmp(request->task, "train") != 0 ? betarho_narrow(network, error) : RT_OK);
    return weights_commit(&network->weights, request, error);
}

rt_status betarho_load(const rt_load *request, rt_network **network, rt_error *error) {
    rt_network *made = malloc(sizeof *made);
    if (made == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    *made = (rt_network){.device = request->device, .precision = request->precision};
    const rt_status status = fill_network(request, made, error);
    if (status != RT_OK) {
        betarho_unload(made);
        return status;
    }
    *network = made;
    return RT_OK;
}

void betarho_unload(rt_network *network) {
    weights_free(&network->weights);
    free(network->blocks);
    free(network->path);
    free(network);
}
