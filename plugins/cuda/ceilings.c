/* The device's best rates: a large square product, and a read of far more than L2 holds. */
#include "ops/emit.h"

#include <math.h>

enum { TRIALS = 8, PIECE_BYTES = 16 };

typedef struct stopwatch {
    emitter to;
    rt_buffer *buffer;
    CUevent start, stop;
} stopwatch;

/* Matrix `index` in the buffer. It holds noise, since a GPU multiplies zeros at a higher clock. */
static rt_tensor noise(stopwatch *watch, rt_dtype dtype, int64_t rows, int64_t columns,
                       uint64_t index) {
    const uint64_t bytes = (uint64_t)(rows * columns) * rt_dtype_size(dtype);
    const rt_tensor made = {
        RT_LAYOUT_STRIDED, dtype, RT_SHAPE(rows, columns), {columns, 1}, watch->buffer,
        index * bytes,     bytes};
    sweep_arguments arguments = {data_of(&made), (int64_t)bytes / PIECE_BYTES, made.offset,
                                 dtype == RT_BF16};
    LAUNCH(&watch->to, "fill_noise", grid_of_threads(arguments.count), arguments);
    return made;
}

/* Runs the step, or if it has no op reads its first input, and gives the least time. */
static double best_seconds(stopwatch *watch, const rt_step *step) {
    emitter *to = &watch->to;
    sweep_arguments all = {.data = data_of(&step->inputs[0]),
                           .count = (int64_t)step->inputs[0].bytes / PIECE_BYTES};
    double best = INFINITY;
    for (int32_t trial = 0; trial < TRIALS && to->status == RT_OK; trial++) {
        /* The first of the two hides the time that the host takes to launch the second. */
        for (int32_t timed = 0; timed < 2; timed++) {
            EMIT_CALL(to, cuEventRecord, watch->start, to->context->stream);
            if (step->op == RT_OP_LINEAR) {
                emit_linear(to, step);
            } else {
                LAUNCH(to, "read_all", grid_of_threads(all.count / 8), all);
            }
        }
        float milliseconds = INFINITY;
        EMIT_CALL(to, cuEventRecord, watch->stop, to->context->stream);
        EMIT_CALL(to, cuEventSynchronize, watch->stop);
        EMIT_CALL(to, cuEventElapsedTime, &milliseconds, watch->start, watch->stop);
        best = fmin(best, milliseconds / 1e3);
    }
    return best;
}

static void time_both(stopwatch *watch, rt_dtype dtype, int64_t side, int64_t bytes,
                      rt_ceilings *ceilings) {
    rt_step step = {.op = RT_OP_LINEAR, .attributes.linear.scale = 1};
    step.inputs[RT_LINEAR_X] = noise(watch, dtype, side, side, 0);
    step.inputs[RT_LINEAR_WEIGHT] = noise(watch, dtype, side, side, 1);
    step.outputs[0] = noise(watch, dtype, side, side, 2);
    ceilings->flops_per_second = 2 * pow((double)side, 3) / best_seconds(watch, &step);

    step = (rt_step){.inputs = {noise(watch, RT_BF16, 1, bytes / 2, 0)}};
    ceilings->bytes_per_second = (double)bytes / best_seconds(watch, &step);
}

rt_status cuda_measure(rt_context *context, rt_precision precision, rt_ceilings *ceilings,
                       rt_error *error) {
    const rt_dtype dtype = precision == RT_PRECISION_F32 ? RT_F32 : RT_BF16;
    const int64_t side =
        smaller(64 * (int64_t)context->device.multiprocessors, 8192) / (dtype == RT_BF16 ? 1 : 2);
    const int64_t product_bytes = 3 * side * side * (int64_t)rt_dtype_size(dtype);
    const int64_t read_bytes = 32 * (int64_t)context->device.cache_bytes;
    const int64_t bytes = round_up(read_bytes > product_bytes ? read_bytes : product_bytes,
                                   (int64_t)8 * BLOCK * PIECE_BYTES);

    stopwatch watch = {.to = {context, error, RT_OK}};
    emitter *to = &watch.to;
    RT_TRY(cuda_allocate(context, (uint64_t)bytes, &watch.buffer, error));
    EMIT_CALL(to, cuEventCreate, &watch.start, CU_EVENT_DEFAULT);
    EMIT_CALL(to, cuEventCreate, &watch.stop, CU_EVENT_DEFAULT);
    time_both(&watch, dtype, side, bytes, ceilings);
    if (watch.start != NULL) {
        context->driver.cuEventDestroy(watch.start);
    }
    if (watch.stop != NULL) {
        context->driver.cuEventDestroy(watch.stop);
    }
    cuda_release(context, watch.buffer);
    return to->status;
}
