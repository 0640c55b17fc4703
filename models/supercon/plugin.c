#include "rt/kit/plugin.h"
#include "driver/merge.h"

#include "context.h"

static const rt_known_model *const models[] = {
    RT_KNOWN_MODEL("a superconductor VAE", "random:supercon", 108e6, .tasks = "train"),
    NULL,
};

static const rt_family family = {
    .size = sizeof family,
    .tasks = (const rt_task *const[]){&supercon_embed, &supercon_generate, &supercon_logits,
                                      &supercon_score, &supercon_train, NULL},
    .recognise = supercon_recognise,
    .load = supercon_load,
    .unload = kit_unload,
    .merge = merge_plain,
    .models = models,
};

KIT_PLUGIN("supercon", "a VAE of superconductors' formulas", &family)
