#include "rt/kit/plugin.h"
#include "embeddings/embeddings.h"
#include "heatmap.h"

#include "network.h"

static rt_status merge(const rt_merge_request *request, bool *is_own, rt_error *error) {
    const merge_format formats[] = {
        EMBEDDINGS_FORMATS, {HEATMAP_FORMAT, .combine = heatmap_combine}, {.name = NULL}};
    return merge_with(formats, request, is_own, error);
}

static const rt_family family = {
    .size = sizeof family,
    .tasks = (const rt_task *const[]){&protein_embed, &protein_score, &protein_logits, NULL},
    .recognise = protein_recognise,
    .load = protein_load,
    .unload = protein_unload,
    .merge = merge,
    .files =
        (const char *const[]){"vocab.txt", "added_tokens.json", "tokenizer.json", "spiece.model",
                              "*-contact-regression.pt", "data/weights/", NULL},
};

KIT_PLUGIN("protein", "ESM-2, ESM-C and the ProtT5 encoder", &family)
