/* The self-test's steps, on made-up tensors. */
#ifndef RT_VULKAN_TRIALS_H
#define RT_VULKAN_TRIALS_H

#include "self_test.h"

enum { MOST_SAMPLE_BYTES = 1 << 16 }; /* of one tensor */

/* Errors are sticky. Each tensor has a buffer of its own, since a device's may be small. */
typedef struct samples {
    const tested_device *device;
    rt_error *error;
    rt_status status;
    rt_buffer *buffers[RT_MAX_INPUTS];
    int32_t used;
    uint32_t noise;
    float *host; /* MOST_SAMPLE_BYTES */
} samples;

typedef struct trial {
    rt_step step;
    float tolerance; /* of the largest difference, as a share of the largest result */
} trial;

/* Makes trial `index` of a kind, the same each time, or returns false after the last. Its output
 * holds noise. */
bool make_trial(samples *from, trials kind, int32_t index, trial *made);

#endif
