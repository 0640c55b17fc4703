/* What only running something can tell about a device. */
#include "ops/emit.h"

#include <math.h>

enum { SMALL_BYTES = 1 << 15, ROUNDS = 16, LOOP_TURNS = 70000 };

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

/* Of a square product in bf16, in the first 8 × side² bytes of the data. */
static rt_status time_product(rt_context *context, probe at, int64_t side, double *seconds,
                              rt_error *error) {
    const uint64_t bytes = (uint64_t)(side * side) * sizeof(uint16_t);
    const rt_tensor square = {
        RT_LAYOUT_STRIDED, RT_BF16, RT_SHAPE(side, side), {side, 1}, at.buffer,
        RT_ALIGNMENT,      bytes};
    rt_step step = {.op = RT_OP_LINEAR,
                    .attributes.linear.scale = 1,
                    .inputs = {square, square},
                    .outputs = {square}};
    step.inputs[RT_LINEAR_WEIGHT].layout = RT_LAYOUT_BACKEND;
    step.inputs[RT_LINEAR_WEIGHT].offset += bytes;
    step.outputs[0].offset += 3 * bytes;
    return time_work(context, emit_one_step, &step, 4, seconds, error);
}

/* Data of at most these bytes, a power of two. It is filled, since memory that was never written
 * may all be one page. Release its buffer, if it has one, even after a failure. */
static rt_status make_data(rt_context *context, uint64_t bytes, probe *at, rt_error *error) {
    const card *device = &context->card;
    *at = (probe){.mode = PROBE_MEMORY, .bytes = bytes};
    while (at->bytes > device->window || at->bytes >= device->largest ||
           at->bytes > device->free_bytes / 4 + SMALL_BYTES) {
        at->bytes /= 2;
    }
    RT_TRY(vulkan_allocate(context, RT_ALIGNMENT + at->bytes, &at->buffer, error));
    uint32_t filler[4096];
    memset(filler, 0x3F, sizeof filler);
    for (uint64_t done = 0; done < at->bytes; done += sizeof filler) {
        RT_TRY(
            vulkan_write(context, at->buffer, RT_ALIGNMENT + done, filler, sizeof filler, error));
    }
    return RT_OK;
}

static int64_t largest_side(probe at) { return (int64_t)sqrt((double)at.bytes / 8) / TILE * TILE; }

static rt_status time_peaks(rt_context *context, probe at, rt_precision precision,
                            rt_ceilings *ceilings, rt_error *error) {
    double groups;
    RT_TRY(find_rate(context, at, 0.05, &groups, error));
    ceilings->bytes_per_second = groups * 8 * ROUNDS * THREADS * PIECE_BYTES;
    at.mode = PROBE_ARITHMETIC;
    RT_TRY(find_rate(context, at, 0.05, &groups, error));
    ceilings->flops_per_second = groups * 192 * ROUNDS * THREADS;
    if (precision == RT_PRECISION_F32 ||
        !may_use(&(emitter){.context = context}, TUNED_MATRIX_PRODUCTS)) {
        return RT_OK;
    }
    /* Matrix units have no simple peak, so a large product stands for it. */
    const int64_t side = smaller(
        round_up((int64_t)cbrt(ceilings->flops_per_second / 100) / 2, TILE), largest_side(at));
    double seconds;
    RT_TRY(time_product(context, at, side, &seconds, error));
    ceilings->flops_per_second =
        fmax(ceilings->flops_per_second, 2 * pow((double)side, 3) / seconds);
    return RT_OK;
}

rt_status vulkan_measure(rt_context *context, rt_precision precision, rt_ceilings *ceilings,
                         rt_error *error) {
    probe at;
    rt_status status = make_data(context, 512 << 20, &at, error);
    status = status == RT_OK ? time_peaks(context, at, precision, ceilings, error) : status;
    vulkan_release(context, at.buffer);
    return status;
}

/* Matrix units that a driver only imitates */

#define MATRICES "matrix units" /* the choice's key */

/* seconds: with them and without, for a product that takes milliseconds or is the largest. */
static rt_status time_both_ways(rt_context *context, probe at, double seconds[2], rt_error *error) {
    for (int64_t side = TILE; side <= largest_side(at) && fmax(seconds[0], seconds[1]) < 0.005;
         side *= 2) {
        for (int32_t i = 0; i < 2; i++) {
            context->matrices_lose = i == 1;
            RT_TRY(time_product(context, at, side, &seconds[i], error));
        }
    }
    return RT_OK;
}

/* Noise must not decide between equals, or from a time that is mostly the submission's. */
static bool are_slower(const double seconds[2]) {
    return seconds[0] > fmax(1.1 * seconds[1], 0.001);
}

static bool are_chosen_off(rt_context *context) {
    const char *chosen = choices_find(&context->timings, MATRICES);
    return chosen != NULL && strcmp(chosen, "off") == 0;
}

rt_status time_matrix_units(rt_context *context, const rt_config *config, rt_error *error) {
    const VkPhysicalDeviceProperties *facts = &context->card.properties;
    char identity[320];
    snprintf(identity, sizeof identity, "%s, driver %x, shader %zu", facts->deviceName,
             facts->driverVersion, find_shader("linear_matrix")->bytes);
    choices_open(&context->timings, "vulkan", identity,
                 rt_config_get(config, "vulkan", &option_pipeline_cache));
    if (choices_find(&context->timings, MATRICES) == NULL) {
        probe at;
        double seconds[2] = {0};
        rt_status status = make_data(context, 32 << 20, &at, error);
        status = status == RT_OK ? time_both_ways(context, at, seconds, error) : status;
        vulkan_release(context, at.buffer);
        RT_TRY(status);
        char notes[64];
        snprintf(notes, sizeof notes, "%.3g s with them, %.3g s without", seconds[0], seconds[1]);
        /* After a failed self-test, both timings are without them. */
        choices_set(&context->timings, MATRICES, are_slower(seconds) ? "off" : "on",
                    context->tuned[TUNED_MATRIX_PRODUCTS] ? notes : NULL);
    }
    context->matrices_lose = are_chosen_off(context);
    return RT_OK;
}

void vulkan_choices(rt_context *context, char *text, size_t size) {
    choices_list(&context->timings, text, size);
}

bool vulkan_adopt_choices(rt_context *context, const char *text) {
    const bool has_changed = context->timings.count > 0 && choices_adopt(&context->timings, text);
    context->matrices_lose = are_chosen_off(context);
    return has_changed;
}
