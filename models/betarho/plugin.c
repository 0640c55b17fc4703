#include "rt/kit/plugin.h"

#include "driver/merge.h"
#include "model.h"

static const rt_known_model *const models[] = {
    RT_KNOWN_MODEL("BetaRho", "random:betarho", .tasks = "train"),
    NULL,
};

static const rt_family family = {
    .size = sizeof family,
    .tasks = (const rt_task *const[]){&betarho_fold, &betarho_score, &betarho_train, NULL},
    .recognise = betarho_recognise,
    .load = betarho_load,
    .unload = kit_unload,
    .merge = merge_plain,
    .models = models,
};

KIT_PLUGIN("betarho", "RNA structure from sequence", &family)
