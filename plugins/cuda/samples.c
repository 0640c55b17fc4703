#include "samples.h"

rt_tensor sample_blank(samples *from, rt_dtype dtype, rt_shape shape) {
    rt_tensor made = {.layout = RT_LAYOUT_STRIDED,
                      .dtype = dtype,
                      .shape = shape,
                      .buffer = from->buffer,
                      .offset = from->used};
    int64_t count = 1;
    for (int32_t axis = shape.rank - 1; axis >= 0; axis--) {
        made.stride[axis] = count;
        count *= shape.extent[axis];
    }
    made.bytes = (uint64_t)count * rt_dtype_size(dtype);
    from->used += (uint64_t)round_up((int64_t)made.bytes, RT_ALIGNMENT);
    return made;
}

/* Each tensor's place seeds its noise, so no two are alike. */
rt_tensor sample_noise(samples *from, rt_dtype dtype, rt_shape shape) {
    const rt_tensor made = sample_blank(from, dtype, shape);
    sweep_arguments arguments = {data_of(&made), divide_up((int64_t)made.bytes, 16), made.offset,
                                 dtype == RT_BF16};
    LAUNCH(&from->to, "fill_noise", grid_of_threads(arguments.count), arguments);
    return made;
}

rt_tensor sample_integers(samples *from, const int32_t *values, int64_t count) {
    const rt_tensor made = sample_blank(from, RT_I32, RT_SHAPE(count));
    emitter *to = &from->to;
    if (to->status == RT_OK) {
        to->status =
            cuda_write(to->context, made.buffer, made.offset, values, made.bytes, to->error);
    }
    return made;
}
