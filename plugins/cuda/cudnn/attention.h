/* cuDNN's attention, as a candidate. The library is opened when an op could first gain from it. If
 * it is missing or too old, or has no plan for a shape, the candidate just does not suit. */
#ifndef RT_CUDA_CUDNN_ATTENTION_H
#define RT_CUDA_CUDNN_ATTENTION_H

#include "ops/emit.h"

/* The arguments are the step's, with query, key and value in bf16. A shape's first call must come
 * before any capture, as the choice of kernels does. */
bool emit_cudnn_attention(emitter *to, const rt_step *step, const attention_arguments *arguments);

/* Adds cuDNN's version to the key of a step that it might run, so that another version, or the
 * first to be installed, gets a trial. */
void cudnn_extend_key(rt_context *context, const rt_step *step, char key[CHOICE_KEY_SIZE]);

/* After the last graph has been discarded. */
void cudnn_close(rt_context *context);

#endif
