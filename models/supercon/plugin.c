#include "rt/kit/plugin.h"
#include "driver/merge.h"

#include "context.h"

static const rt_family family = {
    .size = sizeof family,
    .tasks = (const rt_task *const[]){&supercon_embed, &supercon_generate, &supercon_logits,
                                      &supercon_score, &supercon_train, NULL},
    .recognise = supercon_recognise,
    .load = supercon_load,
    .unload = kit_unload,
    .merge = merge_plain,
};

KIT_PLUGIN("supercon", "a VAE of superconductors' formulas", &family)
