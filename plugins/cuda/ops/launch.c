/* Launching a kernel, and describing tensors to it. */
#include "ops/emit.h"

enum { MOST_LAYERS = 65535, DEFAULT_SHARED_BYTES = 48 << 10 };

void launch(emitter *to, const char *kernel, grid shape, void *arguments, size_t bytes) {
    if (to->status != RT_OK || shape.blocks == 0) {
        return;
    }
    if (shape.blocks > INT32_MAX || shape.layers > MOST_LAYERS) {
        to->status = RT_FAIL(to->error, RT_ERROR_MEMORY,
                             "a tensor is too large for the kernel '%s'", kernel);
        return;
    }
    /* The compiler may read a run's last numbers as a whole 16 bytes. */
    shape.shared_bytes = round_up(shape.shared_bytes, 16);
    CUfunction function = NULL;
    EMIT_CALL(to, cuModuleGetFunction, &function, to->context->kernels, kernel);
    /* The limit belongs to the kernel, so it must hold for every graph that has been captured. */
    if (shape.shared_bytes > DEFAULT_SHARED_BYTES) {
        EMIT_CALL(to, cuFuncSetAttribute, function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                  MOST_SHARED_BYTES);
    }
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, arguments, CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes,
                     CU_LAUNCH_PARAM_END};
    EMIT_CALL(to, cuLaunchKernel, function, (unsigned)shape.blocks, (unsigned)shape.layers, 1,
              (unsigned)shape.threads, 1, 1, (unsigned)shape.shared_bytes, to->context->stream,
              NULL, extra);
}

void *data_of(const rt_tensor *tensor) {
    return tensor->layout == RT_LAYOUT_ABSENT ? NULL : address_of(tensor->buffer, tensor->offset);
}

matrix matrix_of(const rt_tensor *tensor) {
    const bool is_one_row = tensor->shape.extent[0] == 1;
    return (matrix){data_of(tensor),
                    is_one_row ? rt_shape_count(&tensor->shape) : tensor->stride[0],
                    tensor->dtype == RT_BF16};
}

integers integers_of(const rt_tensor *tensor) {
    return (integers){data_of(tensor), tensor->stride[0]};
}

bool is_aligned(matrix rows, int64_t count) {
    const int64_t size = rows.narrow ? 2 : 4;
    const uint64_t bytes = (uint64_t)smaller(count * size, 16);
    return ((uintptr_t)rows.data | (uint64_t)(rows.stride * size)) % bytes == 0;
}
