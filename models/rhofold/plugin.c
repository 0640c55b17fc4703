#include "rt/kit/plugin.h"

#include "driver/merge.h"
#include "model.h"

static const rt_known_model *const models[] = {
    RT_KNOWN_MODEL("RhoFold+", "cuhkaih/rhofold", 126.9e6, .licence = "Apache-2.0"),
    NULL,
};

static const rt_family family = {
    .size = sizeof family,
    .tasks = (const rt_task *const[]){&rhofold_fold, NULL},
    .recognise = rhofold_recognise,
    .load = rhofold_load,
    .unload = kit_unload,
    .merge = merge_plain,
    .models = models,
};

KIT_PLUGIN("rhofold", "RNA structure with all atoms, from a sequence or an alignment", &family)
