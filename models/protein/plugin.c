#include "network.h"
#include "tokens/tasks.h"

static const rt_task embed = {EMBED_TASK, .benchmark_model = "random:esm2-150m"};

static const rt_family family = {
    .size = sizeof family,
    .tasks = (const rt_task *const[]){&embed, &kit_score_masked, &kit_logits, NULL},
    .recognise = protein_recognise,
    .load = protein_load,
    .unload = protein_unload,
    .merge = kit_merge,
    .files =
        (const char *const[]){"vocab.txt", "added_tokens.json", "tokenizer.json", "spiece.model",
                              "*-contact-regression.pt", "data/weights/", NULL},
};

KIT_PLUGIN("protein", "ESM-2, ESM-C and the ProtT5 encoder", &family)
