/* Made-up tensors, for the self-test and for timing the device. */
#ifndef RT_CUDA_SAMPLES_H
#define RT_CUDA_SAMPLES_H

#include "ops/emit.h"

/* Hands out one buffer, piece by piece. */
typedef struct samples {
    emitter to;
    rt_buffer *buffer;
    uint64_t used;
} samples;

/* Dense tensors. The caller has made the buffer large enough. */
rt_tensor sample_blank(samples *from, rt_dtype dtype, rt_shape shape);
rt_tensor sample_noise(samples *from, rt_dtype dtype, rt_shape shape);
rt_tensor sample_integers(samples *from, const int32_t *values, int64_t count);

#endif
