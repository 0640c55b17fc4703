#include "rt/kit/plugin.h"

#include "driver/merge.h"
#include "model.h"

static const rt_known_model *const models[] = {
    RT_KNOWN_MODEL("ESMFold", "facebook/esmfold_v1", 3.5e9, .licence = "MIT"),
    NULL,
};

static const rt_family family = {
    .size = sizeof family,
    .tasks = (const rt_task *const[]){&esmfold_fold, NULL},
    .recognise = esmfold_recognise,
    .load = esmfold_load,
    .unload = esmfold_unload,
    .merge = merge_plain,
    .models = models,
};

KIT_PLUGIN("esmfold", "protein structure from sequence", &family)
