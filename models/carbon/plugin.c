#include "rt/kit/plugin.h"

#include "scoring.h"
#include "tasks.h"

static void unload(rt_network *network) {
    llama_unload(&network->model);
    free(network);
}

static rt_status load(const rt_load *request, rt_network **network, rt_error *error) {
    rt_network *made = malloc(sizeof *made);
    if (made == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    const bool may_cache =
        strcmp(request->task, "score") == 0 || strcmp(request->task, "embed") == 0;
    const llama_needs needs = {
        .digest = may_cache && rt_config_get(request->config, request->task, &scoring_cache).given};
    const rt_status status = llama_load(request, needs, &made->model, error);
    if (status != RT_OK) {
        unload(made);
        return status;
    }
    *network = made;
    return RT_OK;
}

static const rt_known_model *const models[] = {
    RT_KNOWN_MODEL("Carbon", "HuggingFaceBio/Carbon-500M", 500e6, .licence = "Apache-2.0"),
    NULL,
};

static const rt_family family = {
    .size = sizeof family,
    .tasks = (const rt_task *const[]){&carbon_score, &carbon_embed, &carbon_generate,
                                      &carbon_logits, NULL},
    .recognise = llama_recognise,
    .load = load,
    .unload = unload,
    .files = (const char *const[]){"dna_config.json", NULL},
    .merge = kit_merge,
    .models = models,
};

KIT_PLUGIN("carbon", "Carbon, a Llama model of DNA", &family)
