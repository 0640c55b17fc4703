#ifndef RT_PROTEIN_EMBED_H
#define RT_PROTEIN_EMBED_H

#include "batcher.h"
#include "embeddings/embeddings.h"
#include "proteins.h"

/* The options of `rt embed`, checked against the model. */
typedef struct embed_settings {
    const char *input; /* NULL if there are tokens, or for the benchmark's proteins */
    rt_setting tokens;
    protein_rules rules;
    int32_t layers[MOST_LAYERS + 1];
    embeddings output;
    wanted asked;
} embed_settings;

/* embed_options.c */
extern const rt_option *const embed_options[];
rt_status embed_settings_from(const rt_network *network, const rt_job *job,
                              embed_settings *settings, rt_error *error);

#endif
