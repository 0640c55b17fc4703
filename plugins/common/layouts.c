#include "common/layouts.h"

bool is_rows(const rt_tensor *tensor) {
    rt_tensor row = *tensor;
    row.shape.extent[0] = 1;
    const int64_t width = rt_shape_count(&row.shape);
    return tensor->shape.extent[0] <= 1 ? rt_tensor_is_dense(&row)
           : tensor->shape.rank == 1    ? rt_tensor_is_dense(tensor)
                                        : rt_tensor_is_dense(&row) && tensor->stride[0] >= width;
}

bool is_transposed(const rt_tensor *tensor) {
    return tensor->layout == RT_LAYOUT_STRIDED && tensor->shape.rank == 2 && !is_rows(tensor);
}

rt_tensor as_rows(const rt_tensor *tensor) {
    rt_tensor turned = *tensor;
    for (int32_t axis = 0; axis < 2 && is_transposed(tensor); axis++) {
        turned.shape.extent[axis] = tensor->shape.extent[1 - axis];
        turned.stride[axis] = tensor->stride[1 - axis];
    }
    return turned;
}

/* Kernels count rows and columns in 32 bits, with room to round up. */
static bool is_small(const rt_tensor *tensor) {
    enum { MOST = 1 << 30 };
    rt_shape row = tensor->shape;
    row.extent[0] = 1;
    return tensor->shape.extent[0] <= MOST && rt_shape_count(&row) <= MOST;
}

bool has_row_inputs(const rt_step *step) {
    for (int32_t i = 0; i < RT_MAX_INPUTS; i++) {
        const rt_tensor *in = &step->inputs[i];
        if (in->layout == RT_LAYOUT_STRIDED &&
            !(is_small(in) && (in->dtype == RT_I32 || is_rows(in)))) {
            return false;
        }
    }
    return true;
}
