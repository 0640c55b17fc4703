#include "layers/weights.h"
#include "network.h"
#include "tokens/tasks.h"

static const rt_task embed = {EMBED_TASK, .benchmark_model = "random:esm2-150m"};

struct rt_network {
    kit_network tokens;
    kit_weights *weights;
};

static void protein_unload(rt_network *network) {
    network_free(&network->tokens);
    weights_destroy(network->weights);
    free(network);
}

static rt_status protein_load(const rt_load *request, rt_network **loaded, rt_error *error) {
    rt_network *network = calloc(1, sizeof *network);
    if (network == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    network_start(&network->tokens, &protein_model, NULL, request);
    rt_status status = weights_open(request, &network->weights, error);
    if (status == RT_OK) {
        protein_declare(network->weights, &network->tokens);
        status = weights_finish(network->weights, error);
    }
    if (status != RT_OK) {
        protein_unload(network);
        return status;
    }
    *loaded = network;
    return RT_OK;
}

static const rt_family family = {
    .size = sizeof family,
    .tasks = (const rt_task *const[]){&embed, &kit_score_masked, &kit_logits, NULL},
    .recognise = protein_recognise,
    .load = protein_load,
    .unload = protein_unload,
    .merge = kit_merge,
    .files =
        (const char *const[]){"vocab.txt", "added_tokens.json", "tokenizer.json", "spiece.model",
                              "*-contact-regression.pt", "data/weights/", NULL},
};

KIT_PLUGIN("protein", "ESM-2, ESM-C and the ProtT5 encoder", &family)
