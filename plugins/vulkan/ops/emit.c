#include "ops/emit.h"

#include <stdlib.h>

_Static_assert(sizeof((dispatch){0}.arguments) <= ARGUMENT_BYTES, "the arguments must fit");

void emit(emitter *to, const dispatch *work) {
    enum { SPARE_TURNS = 1000 }; /* for short loops that the estimates leave out */
    const int64_t limit = to->context->loop_limit;
    if (to->status != RT_OK || work->groups == 0) {
        return;
    }
    if (work->turns > 0 && work->turns > limit - SPARE_TURNS) {
        to->status = RT_FAIL(to->error, RT_ERROR_UNAVAILABLE,
                             "the shader '%s' may need %lld turns of its loops, and this driver "
                             "stops after %lld; it takes a newer one",
                             work->kernel.name, (long long)work->turns, (long long)limit);
        return;
    }
    if (to->count == to->capacity) {
        dispatch *more = realloc(to->dispatches, (2 * to->count + 16) * sizeof *more);
        if (more == NULL) {
            to->status = RT_FAIL_MEMORY(to->error);
            return;
        }
        to->dispatches = more;
        to->capacity = 2 * to->count + 16;
    }
    to->dispatches[to->count++] = *work;
}

void *emit_constant(emitter *to, rt_dtype dtype, int64_t count, rt_tensor *tensor) {
    const size_t bytes = (size_t)round_up(4 * count, RT_ALIGNMENT);
    const bool fits = to->constant_bytes + bytes <= to->context->card.largest;
    char *more =
        to->status == RT_OK && fits ? realloc(to->constants, to->constant_bytes + bytes) : NULL;
    if (more == NULL) {
        to->status = to->status == RT_OK ? RT_FAIL_MEMORY(to->error) : to->status;
        return NULL;
    }
    *tensor = (rt_tensor){
        RT_LAYOUT_STRIDED,  dtype, RT_SHAPE(count), {1}, to->constant_buffer, to->constant_bytes,
        4 * (uint64_t)count};
    to->constants = more;
    to->constant_bytes += bytes;
    return memset(more + tensor->offset, 0, bytes);
}

static span span_of(const rt_tensor *tensor) {
    const uint64_t before = tensor->offset % RT_ALIGNMENT;
    return (span){tensor->buffer, tensor->offset - before,
                  (uint64_t)round_up((int64_t)(before + tensor->bytes), 16)};
}

void bind_tensor(dispatch *work, uint32_t slot, const rt_tensor *tensor) {
    if (is_present(tensor) && tensor->bytes > 0) {
        work->spans[slot] = span_of(tensor);
        work->arguments.starts[slot] =
            (uint32_t)(tensor->offset % RT_ALIGNMENT / rt_dtype_size(tensor->dtype));
        work->arguments.narrow &= ~(1U << slot);
        work->arguments.narrow |= (uint32_t)(tensor->dtype == RT_BF16) << slot;
    }
}

void bind_inputs(dispatch *work, const rt_step *step) {
    for (uint32_t i = 0; i < OUTPUT; i++) {
        if (step->inputs[i].layout == RT_LAYOUT_STRIDED) {
            bind_tensor(work, i, &step->inputs[i]);
        }
    }
}

void make_dense(rt_tensor *tensor) {
    int64_t count = 1;
    for (int32_t axis = tensor->shape.rank - 1; axis >= 0; axis--) {
        tensor->stride[axis] = count;
        count *= tensor->shape.extent[axis];
    }
    tensor->bytes = (uint64_t)(count * bytes_of_number(tensor->dtype));
}

rt_tensor workspace_as(const rt_step *step, rt_shape shape) {
    rt_tensor made = {RT_LAYOUT_STRIDED,      RT_F32, shape, {0}, step->workspace.buffer,
                      step->workspace.offset, 0};
    make_dense(&made);
    return made;
}

bool has_aligned_runs(const rt_tensor *tensor, int32_t axis, int64_t count) {
    const int64_t size = bytes_of_number(tensor->dtype);
    const int64_t unit = smaller(count * size, PIECE_BYTES);
    bool has = tensor->stride[axis] == 1 && tensor->shape.extent[axis] % count == 0 &&
               (int64_t)tensor->offset % unit == 0;
    for (int32_t other = 0; other < tensor->shape.rank; other++) {
        has = has && (other == axis || stride_of(tensor, other) * size % unit == 0);
    }
    return has;
}

uint32_t choose_lanes(const emitter *to, dispatch *work, int64_t length, int64_t longest_alone) {
    const bool is_shared = length > longest_alone && may_use(to, TUNED_ROWS);
    work->part = is_shared ? TUNED_ROWS : TUNED_NONE;
    work->kernel.constants[0] = is_shared ? THREADS : 1;
    return work->kernel.constants[0];
}

/* Shaders count the elements in 32 bits too, and a broadcast tensor has more than its bytes show.
 */
bool is_within_reach(const rt_context *context, const rt_tensor *tensor) {
    return tensor->layout != RT_LAYOUT_STRIDED || (span_of(tensor).bytes <= context->card.window &&
                                                   rt_shape_count(&tensor->shape) <= INT32_MAX);
}

void spread(dispatch *work, int64_t lines, uint32_t lanes, int64_t steps) {
    work->groups = divide_up(lines * lanes, THREADS);
    work->turns = divide_up(steps, lanes);
    work->loads = (double)(work->turns + 1) * THREADS * 2 * STREAMED;
}

shelving shelve(const rt_context *context, int64_t unit_bytes, int64_t units) {
    const int64_t window = (int64_t)context->card.window;
    return (shelving){unit_bytes, units, window / unit_bytes, window};
}

uint64_t unit_offset(shelving layout, int64_t unit) {
    return (uint64_t)(unit / layout.per_window * layout.window +
                      unit % layout.per_window * layout.unit_bytes);
}

uint64_t shelved_bytes(shelving layout) {
    return layout.per_window > 0
               ? unit_offset(layout, layout.units - 1) + (uint64_t)layout.unit_bytes
               : 0;
}

span window_at(shelving layout, const rt_tensor *tensor, int64_t first) {
    return (span){tensor->buffer, tensor->offset + unit_offset(layout, first),
                  (uint64_t)(smaller(layout.per_window, layout.units - first) * layout.unit_bytes)};
}
