/* cuDNN's plan for attention at one shape: the descriptors, and the kernel that it compiles. */
#ifndef RT_CUDA_CUDNN_PLAN_H
#define RT_CUDA_CUDNN_PLAN_H

#include "cudnn/api.h"
#include "cudnn/ragged.h"

/* All that a plan depends on. It has no padding, so that it can be compared as bytes. */
typedef struct plan_shape {
    int64_t sequences, size;
    struct {
        int64_t rows, heads, stride;
    } tensors[RAGGED_TENSORS];
} plan_shape;

enum { MOST_DESCRIPTORS = 24 };

/* Descriptors refer to one another, so they are destroyed together. Errors are sticky. */
typedef struct descriptors {
    const cudnn_library *library;
    cudnn_handle *handle;
    int status;
    size_t count;
    cudnn_descriptor *items[MOST_DESCRIPTORS];
} descriptors;

void descriptors_destroy(descriptors *all);

/* The best plan by cuDNN's heuristics that keeps within the workspace, or NULL. It takes about half
 * a second, and must not be called during a capture. */
cudnn_descriptor *plan_make(descriptors *all, const plan_shape *shape, int64_t workspace_bytes);

/* Queues the plan on the handle's stream, and gives cuDNN's status. */
int plan_execute(const descriptors *all, cudnn_descriptor *plan, const ragged_arguments *batch,
                 void *workspace);

#endif
