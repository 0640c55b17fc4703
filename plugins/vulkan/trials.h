/* The self-test's steps: a real step in miniature, on made-up tensors. It keeps the types, the head
 * sizes and which operands are turned, and has ragged edges. */
#ifndef RT_VULKAN_TRIALS_H
#define RT_VULKAN_TRIALS_H

#include "ops/emit.h"

/* Each tensor has a buffer of its own, since a device's may be small. */
typedef struct trial {
    rt_context *context;
    rt_step step;
    rt_buffer *buffers[OPERANDS + 1];
    const int32_t *integers[RT_MAX_INPUTS]; /* where noise will not do */
    int32_t lists[2][16];
    uint32_t noise;
} trial;

/* Free it whether or not this succeeds. */
rt_status trial_make(rt_context *context, const rt_step *real, trial *made, rt_error *error);
void trial_free(trial *made);

/* Fills every tensor, the same each time. The outputs get noise too. */
rt_status trial_fill(trial *made, rt_error *error);

#endif
