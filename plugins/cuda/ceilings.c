/* The device's best rates: a large square product, and a read of far more than L2 holds. */
#include "ops/emit.h"

#include <math.h>

enum { TRIALS = 8, PIECE_BYTES = 16 };

typedef struct stopwatch {
    emitter to;
    rt_buffer *buffer;
    CUevent start, stop;
} stopwatch;

/* Runs the product, or if there is none reads all of `sweep`, and gives the least time. */
static double best_seconds(stopwatch *watch, const product *wanted, sweep_arguments sweep) {
    emitter *to = &watch->to;
    double best = INFINITY;
    for (int32_t trial = 0; trial < TRIALS && to->status == RT_OK; trial++) {
        /* The first of the two hides the time that the host takes to launch the second. */
        for (int32_t timed = 0; timed < 2; timed++) {
            EMIT_CALL(to, cuEventRecord, watch->start, to->context->stream);
            if (wanted == NULL) {
                LAUNCH(to, "read_all", grid_of_threads(sweep.count / 8), sweep);
            } else if (to->context->tuner.is_plain || !emit_product(to, wanted, 0)) {
                emit_plain_product(to, wanted);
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

/* The buffer holds noise, since a GPU multiplies zeros at a higher clock. */
static void time_both(stopwatch *watch, rt_dtype dtype, int64_t side, int64_t bytes,
                      rt_ceilings *ceilings) {
    const sweep_arguments all = {.data = address_of(watch->buffer, 0),
                                 .count = bytes / PIECE_BYTES};
    const uint64_t matrix_bytes = (uint64_t)(side * side) * sizeof(float);
    const product square = {
        .x = {all.data, side, 1, dtype},
        .weight = {address_of(watch->buffer, matrix_bytes), side, 1, dtype},
        .out = {address_of(watch->buffer, 2 * matrix_bytes), side, dtype == RT_BF16},
        .scale = 1,
        .rows = side,
        .columns = side,
        .depth = side};
    emit_noise(&watch->to, all.data, (uint64_t)bytes, dtype, -1, 1, 0);
    ceilings->flops_per_second = 2 * pow((double)side, 3) / best_seconds(watch, &square, all);
    ceilings->bytes_per_second = (double)bytes / best_seconds(watch, NULL, all);
}

rt_status cuda_measure(rt_context *context, rt_precision precision, rt_ceilings *ceilings,
                       rt_error *error) {
    const rt_dtype dtype =
        rt_precision_is_quantised(precision) ? RT_R8 : rt_precision_dtype(precision);
    const int64_t side =
        smaller(64 * (int64_t)context->device.multiprocessors, 8192) / (dtype == RT_F32 ? 2 : 1);
    const int64_t product_bytes = 3 * side * side * (int64_t)sizeof(float);
    const int64_t read_bytes = 32 * (int64_t)context->device.cache_bytes;
    const int64_t bytes = round_up(read_bytes > product_bytes ? read_bytes : product_bytes,
                                   (int64_t)8 * BLOCK * PIECE_BYTES);

    stopwatch watch = {.to = {context, error, .status = RT_OK}};
    emitter *to = &watch.to;
    RT_TRY(cuda_allocate(context, (uint64_t)bytes, &watch.buffer, error));
    EMIT_CALL(to, cuEventCreate, &watch.start, CU_EVENT_DEFAULT);
    EMIT_CALL(to, cuEventCreate, &watch.stop, CU_EVENT_DEFAULT);
    time_both(&watch, dtype, side, bytes, ceilings);
    cuda_destroy_event(context, watch.start);
    cuda_destroy_event(context, watch.stop);
    cuda_release(context, watch.buffer);
    return to->status;
}
