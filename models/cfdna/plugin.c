#include "rt/kit/plugin.h"

#include "model.h"
#include "reads/sequencing.h"

static const rt_known_model *const models[] = {
    RT_KNOWN_MODEL("cfDNA-Gen", NULL, 870144, "Apache-2.0",
                   .example = "rt generate -n 100 -o reads.fastq.gz"),
    RT_KNOWN_MODEL("cfDNA-Gen", "eabhaseq/cfdna-gen", 132490752,
                   .licence = "noncommercial (unconfirmed)"),
    NULL,
};

static const rt_family family = {
    .size = sizeof family,
    .tasks =
        (const rt_task *const[]){&cfdna_generate, &cfdna_logits, &cfdna_score, &cfdna_train, NULL},
    .recognise = cfdna_recognise,
    .load = cfdna_load,
    .unload = kit_unload,
    .bundled_model = "../../../share/rt/cfdna-demo",
    .bundled_notice =
        "using the bundled demo model, not cfDNA-Gen's weights; --model PATH loads others",
    .merge = sequencing_merge,
    .files = (const char *const[]){SIZE_COUNTS_FILE, NULL},
    .models = models,
};

KIT_PLUGIN("cfdna", "cfDNA-Gen, a generator of cell-free DNA", &family)
