/* What only running something can tell about a device. */
#include "ops/emit.h"

#include <math.h>

enum { SMALL_BYTES = 1 << 15, PIECE_BYTES = 16, ROUNDS = 16, LOOP_TURNS = 70000 };

typedef struct probe {
    uint32_t mode;
    rt_buffer *buffer; /* the result, and then the data */
    uint64_t bytes;    /* of data */
    int64_t groups;
} probe;

static void emit_probe(emitter *to, const void *subject) {
    const probe *at = subject;
    const bool is_loop = at->mode == PROBE_LOOP;
    dispatch work = {
        .kernel = {"probe", {at->mode}}, .groups = at->groups, .loads = 8.0 * ROUNDS * THREADS};
    work.arguments.probe = (struct probe_arguments){
        is_loop ? LOOP_TURNS : ROUNDS, is_loop ? 1 : (uint32_t)(at->bytes / PIECE_BYTES)};
    work.spans[0] = (span){at->buffer, RT_ALIGNMENT, at->bytes};
    work.spans[OUTPUT] = (span){at->buffer, 0, RT_ALIGNMENT};
    emit(to, &work);
}

/* The least of several times. */
static rt_status time_work(rt_context *context, emitting *emit_work, const void *subject,
                           int32_t trials, double *seconds, rt_error *error) {
    rt_executable *work;
    RT_TRY(compile_with(context, emit_work, subject, &work, error));
    rt_status status = RT_OK;
    *seconds = INFINITY;
    for (int32_t trial = 0; trial < trials && status == RT_OK; trial++) {
        const double start = rt_clock_seconds();
        status = vulkan_run(context, work, error);
        status = status == RT_OK ? queue_wait(context, context->submitted, error) : status;
        *seconds = fmin(*seconds, rt_clock_seconds() - start);
    }
    vulkan_discard(context, work);
    return status;
}

/* Workgroups a second, with ever more of them until they take long enough to time. */
static rt_status find_rate(rt_context *context, probe at, double least_seconds, double *rate,
                           rt_error *error) {
    for (at.groups = 16;; at.groups *= 4) {
        double seconds;
        RT_TRY(time_work(context, emit_probe, &at, 2, &seconds, error));
        *rate = (double)at.groups / seconds;
        if (seconds >= least_seconds || at.groups >= 1 << 22) {
            return RT_OK;
        }
    }
}

/* Old versions of Mesa's software driver end a thread's loops, silently, after 65,535 turns in all.
 */
static rt_status learn(rt_context *context, rt_buffer *buffer, rt_error *error) {
    double seconds;
    uint32_t turns;
    context->loads_per_second = 1e15; /* so that nothing is cut yet */
    RT_TRY(time_work(context, emit_probe, &(probe){PROBE_LOOP, buffer, SMALL_BYTES, 1}, 1, &seconds,
                     error));
    RT_TRY(vulkan_read(context, buffer, 0, &turns, sizeof turns, error));
    context->loop_limit = turns < LOOP_TURNS ? turns : INT64_MAX;
    double groups;
    RT_TRY(
        find_rate(context, (probe){PROBE_MEMORY, buffer, SMALL_BYTES, 0}, 0.002, &groups, error));
    context->loads_per_second = groups * 8 * ROUNDS * THREADS;
    return RT_OK;
}

rt_status probe_device(rt_context *context, rt_error *error) {
    rt_buffer *buffer;
    RT_TRY(vulkan_allocate(context, RT_ALIGNMENT + SMALL_BYTES, &buffer, error));
    const rt_status status = learn(context, buffer, error);
    vulkan_release(context, buffer);
    return status;
}

/* Ceilings */

static void emit_one_step(emitter *to, const void *step) { emit_step(to, step); }

/* Matrix units have no simple peak, so a large product stands for it. */
static rt_status time_product(rt_context *context, probe at, rt_ceilings *ceilings,
                              rt_error *error) {
    const double wanted = fmin(cbrt(ceilings->flops_per_second / 100), sqrt((double)at.bytes / 16));
    const int64_t side = round_up((int64_t)wanted / 2, TILE);
    const uint64_t bytes = (uint64_t)(side * side) * sizeof(float);
    const rt_tensor square = {
        RT_LAYOUT_STRIDED, RT_F32, RT_SHAPE(side, side), {side, 1}, at.buffer, 0, bytes};
    rt_step step = {.op = RT_OP_LINEAR,
                    .attributes.linear.scale = 1,
                    .inputs = {square, square},
                    .outputs = {square},
                    .workspace = square};
    step.inputs[RT_LINEAR_WEIGHT].layout = RT_LAYOUT_BACKEND;
    step.inputs[RT_LINEAR_WEIGHT].dtype = RT_BF16;
    step.inputs[RT_LINEAR_WEIGHT].offset = bytes;
    step.outputs[0].offset = 2 * bytes;
    step.workspace.offset = 3 * bytes;
    double seconds;
    RT_TRY(time_work(context, emit_one_step, &step, 4, &seconds, error));
    ceilings->flops_per_second =
        fmax(ceilings->flops_per_second, 2 * pow((double)side, 3) / seconds);
    return RT_OK;
}

static rt_status time_peaks(rt_context *context, probe at, rt_precision precision,
                            rt_ceilings *ceilings, rt_error *error) {
    /* It is filled, since memory that was never written may all be one page. */
    uint32_t filler[4096];
    memset(filler, 0x3F, sizeof filler);
    for (uint64_t done = 0; done < at.bytes; done += sizeof filler) {
        RT_TRY(vulkan_write(context, at.buffer, RT_ALIGNMENT + done, filler, sizeof filler, error));
    }
    double groups;
    RT_TRY(find_rate(context, at, 0.05, &groups, error));
    ceilings->bytes_per_second = groups * 8 * ROUNDS * THREADS * PIECE_BYTES;
    at.mode = PROBE_ARITHMETIC;
    RT_TRY(find_rate(context, at, 0.05, &groups, error));
    ceilings->flops_per_second = groups * 192 * ROUNDS * THREADS;
    return precision != RT_PRECISION_F32 && context->tuned[TUNED_MATRIX_UNITS]
               ? time_product(context, at, ceilings, error)
               : RT_OK;
}

rt_status vulkan_measure(rt_context *context, rt_precision precision, rt_ceilings *ceilings,
                         rt_error *error) {
    const card *device = &context->card;
    probe at = {.mode = PROBE_MEMORY, .bytes = 512 << 20};
    while (at.bytes > device->window || at.bytes >= device->largest ||
           at.bytes > device->free_bytes / 4 + SMALL_BYTES) {
        at.bytes /= 2;
    }
    RT_TRY(vulkan_allocate(context, RT_ALIGNMENT + at.bytes, &at.buffer, error));
    const rt_status status = time_peaks(context, at, precision, ceilings, error);
    vulkan_release(context, at.buffer);
    return status;
}
