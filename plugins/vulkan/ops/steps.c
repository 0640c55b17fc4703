/* Which composites the backend takes, and what runs each step. */
#include "common/layouts.h"
#include "ops/emit.h"

#include <math.h>

bool vulkan_accepts(rt_context *context, const rt_step *step) {
    (void)context;
    if (!has_row_inputs(step)) {
        return false;
    }
    switch (step->op) {
    case RT_OP_LINEAR:
        return step->inputs[RT_LINEAR_WEIGHT].layout == RT_LAYOUT_BACKEND;
    case RT_OP_CACHED_ATTENTION:
        return step->inputs[RT_CACHED_CACHE].layout == RT_LAYOUT_BACKEND;
    default:
        return step->op >= RT_OP_LINEAR && step->op <= RT_OP_SAMPLE;
    }
}

void emit_piece(emitter *to, const piece *part) {
    const rt_step *step = &part->step;
    if (step->op == RT_OP_LINEAR) {
        emit_linear(to, step);
    } else if (step->op == RT_OP_ATTENTION) {
        emit_attention(to, step);
    } else if (step->op == RT_OP_CACHED_ATTENTION) {
        emit_cached_attention(to, step);
    } else if (step->op > RT_OP_LINEAR) {
        emit_rows(to, step);
    } else {
        emit_primitive(to, part);
    }
}

static void emit_copy(emitter *to, const rt_tensor *from, const rt_tensor *result) {
    emit_cut(to, &(piece){.step = {.op = RT_OP_COPY, .inputs = {*from}, .outputs = {*result}}});
}

/* Shaders have no f64, so the host works out one line, and the device repeats it. */
static void emit_iota(emitter *to, const rt_step *step) {
    const rt_tensor *result = &step->outputs[0];
    const int32_t axis = step->attributes.iota.axis;
    rt_tensor line;
    void *values = emit_constant(to, result->dtype, result->shape.extent[axis], &line);
    if (values == NULL) {
        return;
    }
    for (int64_t i = 0; i < result->shape.extent[axis]; i++) {
        const double value = step->attributes.iota.start + step->attributes.iota.step * (double)i;
        if (result->dtype == RT_I32) {
            ((int32_t *)values)[i] =
                isnan(value) ? 0 : (int32_t)fmax(INT32_MIN, fmin(value, INT32_MAX));
        } else {
            ((float *)values)[i] = (float)value;
        }
    }
    line.shape = result->shape;
    line.stride[0] = 0;
    line.stride[axis] = 1;
    emit_copy(to, &line, result);
}

void emit_step(emitter *to, const rt_step *step) {
    piece whole = {.step = *step};
    if (step->op == RT_OP_IOTA) {
        emit_iota(to, step);
        return;
    }
    /* A scatter works in place, on its output. */
    if (step->op == RT_OP_SCATTER) {
        const rt_tensor *from = &step->inputs[0];
        if (from->buffer != step->outputs[0].buffer || from->offset != step->outputs[0].offset) {
            emit_copy(to, from, &step->outputs[0]);
        }
        whole.step.inputs[0] = (rt_tensor){.dtype = from->dtype};
    }
    emit_cut(to, &whole);
}
