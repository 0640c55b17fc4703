/* The settings by which tokens are drawn, and their options. */
#ifndef RT_KIT_SAMPLER_H
#define RT_KIT_SAMPLER_H

#include "rt/family.h"

/* Each is an entry for a task's list of options. A family keeps its own default, limit and help. */
#define SAMPLER_TEMPERATURE(usual, limit, text)                                                    \
    &(const rt_option)RT_OPTION("temperature", .type = RT_OPTION_NUMBER, .placeholder = "T",       \
                                .fallback = (usual), .most = (limit), .help = (text))
#define SAMPLER_TOP_P(usual, text)                                                                 \
    &(const rt_option)RT_OPTION("top_p", .type = RT_OPTION_NUMBER, .placeholder = "P",             \
                                .fallback = (usual), .most = 1, .help = (text))
#define SAMPLER_TOP_K(vocabulary)                                                                  \
    &(const rt_option)RT_OPTION("top_k", .type = RT_OPTION_INTEGER, .placeholder = "K",            \
                                .fallback = "0", .most = (vocabulary),                             \
                                .help = "keep this many of the likeliest tokens; 0 keeps all")

typedef struct sampler {
    float temperature, top_p;
    int64_t top_k; /* 0 keeps all */
    uint64_t seed;
} sampler;

/* From those of the three options that the job's task has. The seed is left 0. */
static inline sampler sampler_of(const rt_job *job) {
    sampler found = {.temperature = 1, .top_p = 1};
    for (const rt_option *const *option = job->task->options; *option != NULL; option++) {
        const rt_setting setting = rt_config_get(job->config, job->task->name, *option);
        if (strcmp((*option)->key, "temperature") == 0) {
            found.temperature = (float)setting.number;
        } else if (strcmp((*option)->key, "top_p") == 0) {
            found.top_p = (float)setting.number;
        } else if (strcmp((*option)->key, "top_k") == 0) {
            found.top_k = setting.integer;
        }
    }
    return found;
}

#endif
