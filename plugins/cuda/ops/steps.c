/* Which composites the backend takes, and what they need. */
#include "common/layouts.h"
#include "ops/emit.h"

/* Plain attention keeps a query in shared memory. */
enum { LARGEST_HEAD = 8192 };

/* A product takes either operand transposed too, unless it must round x's rows to bytes. */
static bool has_suited_strides(const rt_step *step) {
    rt_step turned = *step;
    if (step->op == RT_OP_LINEAR && step->inputs[RT_LINEAR_WEIGHT].dtype != RT_R8) {
        turned.inputs[RT_LINEAR_X] = as_rows(&step->inputs[RT_LINEAR_X]);
        turned.inputs[RT_LINEAR_WEIGHT] = as_rows(&step->inputs[RT_LINEAR_WEIGHT]);
    }
    return has_row_inputs(&turned);
}

bool cuda_accepts(rt_context *context, const rt_step *step) {
    (void)context;
    if (!has_suited_strides(step)) {
        return false;
    }
    switch (step->op) {
    case RT_OP_ATTENTION:
        return step->inputs[RT_ATTENTION_QUERY].shape.extent[2] <= LARGEST_HEAD;
    case RT_OP_CACHED_ATTENTION:
        return step->inputs[RT_CACHED_CACHE].layout == RT_LAYOUT_BACKEND;
    case RT_OP_LOG_PROBABILITY:
    case RT_OP_GET_ROWS:
    case RT_OP_JOIN:
        return true;
    default:
        return step->op >= RT_OP_LINEAR && step->op <= RT_OP_BIASED_ATTENTION_GRADIENT;
    }
}

/* cuBLASLt makes no bf16 from f32 matrices. */
bool cuda_narrows(rt_context *context, const rt_step *step) {
    (void)context;
    return step->op == RT_OP_LINEAR ? step->inputs[RT_LINEAR_WEIGHT].dtype != RT_F32
                                    : step->op <= RT_OP_ACTIVATE_GRADIENT ||
                                          step->op == RT_OP_GET_ROWS || step->op == RT_OP_JOIN;
}

uint64_t cuda_workspace_bytes(rt_context *context, const rt_step *step) {
    return step->op == RT_OP_LINEAR ? linear_workspace(step)
           : is_attention(step)     ? attention_workspace(&context->device, step)
                                    : 0;
}

uint64_t cuda_cache_bytes(rt_context *context, const rt_shape *shape, rt_dtype dtype) {
    (void)context;
    return shape->extent[4] <= LARGEST_HEAD ? cache_bytes(shape, dtype) : 0;
}

bool emit_only_kernel(emitter *to, const span *what, int32_t variant) {
    (void)variant;
    const rt_step *step = what->steps[0];
    (step->op == RT_OP_SOFTMAX  ? emit_softmax
     : step->op == RT_OP_SAMPLE ? emit_sample
                                : emit_primitive)(to, step);
    return true;
}
