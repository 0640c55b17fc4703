#include "rt/kit/plugin.h"
#include "driver/merge.h"

#include "model.h"

static const rt_known_model *const models[] = {
    RT_KNOWN_MODEL("GenoLeWM", "abdelstark/geno-lewm", 2139008 + 30608896, .licence = "Apache-2.0"),
    NULL,
};

static const rt_family family = {
    .size = sizeof family,
    .tasks = (const rt_task *const[]){&genolewm_score, &genolewm_plan, &genolewm_rollout,
                                      &genolewm_train, NULL},
    .recognise = genolewm_recognise,
    .load = genolewm_load,
    .unload = genolewm_unload,
    .merge = merge_plain,
    .models = models,
};

KIT_PLUGIN("genolewm", "GenoLeWM, a predictor of Carbon's states", &family)
