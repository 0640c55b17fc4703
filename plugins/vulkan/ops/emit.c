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
    }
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
