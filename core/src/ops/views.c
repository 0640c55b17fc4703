/* Views: another shape, other strides or another offset on the same memory. */
#include "ops/ops.h"

static bool yield_view(op_call *call, rt_tensor view) {
    int64_t last = 0;
    for (int32_t axis = 0; axis < view.shape.rank; axis++) {
        last += (view.shape.extent[axis] - 1) * view.stride[axis];
    }
    const bool is_empty = rt_shape_count(&view.shape) == 0;
    view.bytes = is_empty ? 0 : (uint64_t)(last + 1) * rt_dtype_size(view.dtype);
    view.offset = is_empty ? 0 : view.offset;
    call->results[0].tensor = view;
    call->results[0].shares = 0;
    return true;
}

static bool has_axis(const op_call *call, int32_t axis) {
    return axis >= 0 && axis < call->in[0].shape.rank;
}

/* Works from the last axis, splitting each run of evenly spaced elements among the new axes. */
static bool find_strides(const rt_tensor *from, rt_tensor *to) {
    int32_t old_axis = from->shape.rank - 1;
    int64_t left = 1; /* of the current run, in steps of `stride` */
    int64_t stride = 1;
    for (int32_t axis = to->shape.rank - 1; axis >= 0; axis--) {
        const int64_t extent = to->shape.extent[axis];
        for (; left % extent != 0; old_axis--) {
            if (from->shape.extent[old_axis] == 1) {
                continue;
            }
            if (left == 1) {
                stride = from->stride[old_axis];
            } else if (from->stride[old_axis] != stride * left) {
                return false;
            }
            left *= from->shape.extent[old_axis];
        }
        to->stride[axis] = stride;
        stride *= extent;
        left /= extent;
    }
    return true;
}

static bool check_reshape(op_call *call) {
    const rt_shape *shape = &call->node.attributes.view.shape;
    if (!shape_is_valid(shape) || rt_shape_count(shape) != rt_shape_count(&call->in[0].shape)) {
        return op_fail(call, "the number of elements would change");
    }
    const rt_tensor dense = tensor_dense(call->in[0].dtype, *shape);
    rt_tensor view = dense;
    view.offset = call->in[0].offset;
    if (dense.bytes == 0 || find_strides(&call->in[0], &view)) {
        return yield_view(call, view);
    }
    return op_replace(call, 0, rt_copy(call->graph, call->node.inputs[0], dense.dtype)) &&
           yield_view(call, dense);
}

static bool check_broadcast(op_call *call) {
    const rt_tensor *from = &call->in[0];
    rt_tensor view = *from;
    view.shape = call->node.attributes.view.shape;
    bool fits = shape_is_valid(&view.shape) && view.shape.rank >= from->shape.rank;
    for (int32_t axis = 0; fits && axis < view.shape.rank; axis++) {
        const int32_t old_axis = axis - (view.shape.rank - from->shape.rank);
        const bool repeats = old_axis < 0 || from->shape.extent[old_axis] == 1;
        fits = repeats || from->shape.extent[old_axis] == view.shape.extent[axis];
        view.stride[axis] = repeats ? 0 : from->stride[old_axis];
    }
    if (!fits) {
        char texts[2][SHAPE_TEXT];
        GRAPH_FAIL(call->graph, "cannot broadcast %s to %s", shape_text(&from->shape, texts[0]),
                   shape_text(&view.shape, texts[1]));
        return false;
    }
    return yield_view(call, view);
}

static bool check_transpose(op_call *call) {
    const int32_t a = call->node.attributes.view.axis;
    const int32_t b = call->node.attributes.view.other_axis;
    if (!has_axis(call, a) || !has_axis(call, b)) {
        return op_fail(call, "no such axis");
    }
    const rt_tensor *from = &call->in[0];
    rt_tensor view = *from;
    view.shape.extent[a] = from->shape.extent[b];
    view.shape.extent[b] = from->shape.extent[a];
    view.stride[a] = from->stride[b];
    view.stride[b] = from->stride[a];
    return yield_view(call, view);
}

static bool check_slice(op_call *call) {
    const int32_t axis = call->node.attributes.view.axis;
    const int64_t start = call->node.attributes.view.start;
    const int64_t count = call->node.attributes.view.count;
    if (!has_axis(call, axis) || start < 0 || count < 0 ||
        count > op_extent(call, 0, axis) - start) {
        return op_fail(call, "the range is outside the tensor");
    }
    rt_tensor view = call->in[0];
    view.shape.extent[axis] = count;
    view.offset += (uint64_t)(start * view.stride[axis]) * rt_dtype_size(view.dtype);
    return yield_view(call, view);
}

static bool check_detach(op_call *call) { return yield_view(call, call->in[0]); }

static OP_GRADIENT(differentiate_reshape) {
    of_inputs[0] = rt_reshape(graph, gradient, rt_graph_shape(graph, node->inputs[0]));
}

static OP_GRADIENT(differentiate_broadcast) {
    of_inputs[0] = sum_to(graph, gradient, rt_graph_shape(graph, node->inputs[0]));
}

static OP_GRADIENT(differentiate_transpose) {
    of_inputs[0] =
        rt_transpose(graph, gradient, node->attributes.view.axis, node->attributes.view.other_axis);
}

#define VIEW(op)                                                                                   \
    const op_definition op_##op = {                                                                \
        .name = #op, .inputs = {"x"}, .check = check_##op, .differentiate = differentiate_##op}

VIEW(reshape);
VIEW(broadcast);
VIEW(transpose);

/* rt_graph_gradients takes a value's slices together. */
const op_definition op_slice = {.name = "slice", .inputs = {"x"}, .check = check_slice};
const op_definition op_detach = {.name = "detach", .inputs = {"x"}, .check = check_detach};
