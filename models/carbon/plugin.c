#include "rt/plugin.h"

#include "network.h"

static const rt_family family = {
    .size = sizeof family,
    .tasks = (const rt_task *const[]){&carbon_score, &carbon_logits, NULL},
    .recognise = carbon_recognise,
    .load = carbon_load,
    .unload = carbon_unload,
};

RT_PLUGIN(RT_PLUGIN_MODEL, "carbon", "Carbon, a Llama model of DNA", &family)
