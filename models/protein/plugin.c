#include "rt/plugin.h"

#include "network.h"

static const rt_family family = {
    .size = sizeof family,
    .tasks = (const rt_task *const[]){&protein_embed, &protein_score, &protein_logits, NULL},
    .recognise = protein_recognise,
    .load = protein_load,
    .unload = protein_unload,
};

RT_PLUGIN(RT_PLUGIN_MODEL, "protein", "ESM-2, ESM-C and the ProtT5 encoder", &family)
