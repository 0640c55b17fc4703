#include "rt/kit/plugin.h"

#include "profile.h"
#include "qc.h"
#include "reads/sequencing.h"

static const rt_known_model *const models[] = {
    RT_KNOWN_MODEL("plasma profiles", BUILTIN_PLASMA, .tasks = "generate|train"),
    NULL,
};

static const rt_family family = {
    .size = sizeof family,
    .tasks = (const rt_task *const[]){&plasma_generate, &plasma_train, &plasma_qc, NULL},
    .recognise = plasma_recognise,
    .load = plasma_load,
    .unload = plasma_unload,
    .bundled_model = BUILTIN_PLASMA,
    .merge = sequencing_merge,
    .models = models,
};

KIT_PLUGIN("plasma", "cell-free DNA, drawn from a reference by a profile", &family)
