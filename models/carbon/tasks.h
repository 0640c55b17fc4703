/* Carbon as a family of its own. GenoLeWM builds on the other files here. */
#ifndef RT_CARBON_TASKS_H
#define RT_CARBON_TASKS_H

#include "llama.h"

struct rt_network {
    llama model;
};

extern const rt_task carbon_score, carbon_embed, carbon_generate, carbon_logits;

rt_benchmark_hook carbon_generate_input;

#endif
