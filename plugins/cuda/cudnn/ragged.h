/* A packed batch as cuDNN takes it. */
#ifndef RT_CUDA_CUDNN_RAGGED_H
#define RT_CUDA_CUDNN_RAGGED_H

#include "../kernels/arguments.h"

enum { RAGGED_QUERY, RAGGED_KEY, RAGGED_VALUE, RAGGED_OUT, RAGGED_TENSORS };
enum { RAGGED_ROWS = 16 }; /* of the output, for a warp */

typedef struct ragged_arguments {
    attention_arguments of;
    int64_t *offsets[RAGGED_TENSORS]; /* [sequences + 1]: where each starts, in elements */
    int32_t *query_lengths, *key_lengths;
} ragged_arguments;

#endif
