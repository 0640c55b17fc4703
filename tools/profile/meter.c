#include "profile/meter.h"

#include "device/device.h"
#include "profile/labels.h"
#include "program/plan.h"

#include <math.h>
#include <stdlib.h>

/* Offsets, slots or positions. The planner keeps them to the end of a profiled run. */
typedef struct reach_input {
    rt_tensor tensor;
    int32_t *values;
} reach_input;

typedef struct metered_step {
    uint32_t row;
    uint32_t joined_row; /* once it has ended a run of steps that were timed as one */
    op_cost cost;
    op_use *attention; /* whose cost each run decides; else NULL */
    size_t reach_inputs[2];
} metered_step;

/* Reading the start of its last output waits for it. */
typedef struct piece {
    rt_executable *executable;
    rt_buffer *buffer;
    uint64_t offset;
    size_t bytes;
} piece;

struct meter {
    rt_device *device;
    recorder *profile;
    step_timing timing;
    size_t count;
    metered_step *steps;
    double *seconds; /* as rt_backend's step_seconds gives them */
    LIST(piece) pieces;
    LIST(reach_input) reach_inputs;
    double launching, launched; /* when the last run's call began and returned */
};

/* Compiling */

static rt_status add_reach_input(meter *program, const rt_tensor *tensor, size_t *index,
                                 rt_error *error) {
    for (*index = 0; *index < program->reach_inputs.count; ++*index) {
        const rt_tensor *known = &program->reach_inputs.items[*index].tensor;
        if (known->buffer == tensor->buffer && known->offset == tensor->offset &&
            known->stride[0] == tensor->stride[0] &&
            rt_shape_equal(&known->shape, &tensor->shape)) {
            return RT_OK;
        }
    }
    reach_input *vector = LIST_PUSH(&program->reach_inputs);
    if (vector != NULL) {
        vector->tensor = *tensor;
        vector->values = calloc(
            (size_t)tensor->shape.extent[0] + tensor->bytes / sizeof(int32_t) + 1, sizeof(int32_t));
    }
    return vector != NULL && vector->values != NULL ? RT_OK : RT_FAIL_MEMORY(error);
}

static rt_status describe_step(meter *program, const op_use *use, metered_step *step,
                               rt_error *error) {
    step->cost = op_cost_of(use, &(op_reach){0});
    const row_label label = label_step(&use->step, &step->cost);
    RT_TRY(recorder_row(program->profile, &label, &step->row, error));
    if (step->cost.category != OP_ATTENTION) {
        return RT_OK;
    }
    step->attention = malloc(sizeof *use);
    if (step->attention == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    *step->attention = *use;
    RT_TRY(
        add_reach_input(program, &use->step.inputs[OP_REACH_INPUT], &step->reach_inputs[0], error));
    return add_reach_input(program, &use->step.inputs[OP_REACH_INPUT + 1], &step->reach_inputs[1],
                           error);
}

/* Where cached attention runs as primitives, only the graph shows that a tensor is a KV cache. */
static void mark_caches(const rt_graph *graph, const rt_value *values, op_home *homes,
                        size_t count) {
    for (size_t i = 0; i < count; i++) {
        const rt_stored *stored =
            values[i] != RT_NONE
                ? graph->storages.items[graph_value_of(graph, values[i])->storage].stored
                : NULL;
        homes[i] = stored != NULL && stored->role == ROLE_CACHE ? HOME_CACHE : homes[i];
    }
}

static rt_status describe_steps(meter *program, const plan *planned, const rt_step *const *steps,
                                rt_error *error) {
    for (size_t i = 0; i < program->count; i++) {
        const graph_node *node = &planned->graph.nodes.items[planned->steps.items[i].node];
        op_use use = op_use_of(steps[i]);
        mark_caches(&planned->graph, node->inputs, use.inputs, RT_MAX_INPUTS);
        mark_caches(&planned->graph, node->outputs, use.outputs, RT_MAX_OUTPUTS);
        RT_TRY(describe_step(program, &use, &program->steps[i], error));
        program->seconds[i] = RT_TIMED_WITH_NEXT;
    }
    return RT_OK;
}

static rt_status add_piece(meter *program, const rt_step *const *steps, size_t count,
                           rt_error *error) {
    rt_device *device = program->device;
    const rt_tensor *last = &steps[count - 1]->outputs[0];
    piece *part = LIST_PUSH(&program->pieces);
    if (part == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    *part = (piece){NULL, last->buffer, last->offset, rt_dtype_size(last->dtype)};
    rt_status status;
    WITH_DEVICE(device, status = (program->timing == TIMED_BY_BACKEND
                                      ? device->backend->compile_timed
                                      : device->backend->compile)(device->context, steps, count,
                                                                  &part->executable, error));
    program->pieces.count -= status != RT_OK;
    return status;
}

static rt_status compile_pieces(meter *program, const rt_step *const *steps, rt_error *error) {
    const rt_device *device = program->device;
    if (device->backend->compile_timed != NULL && device->backend->step_seconds != NULL) {
        const rt_status status = add_piece(program, steps, program->count, error);
        if (status != RT_ERROR_UNAVAILABLE) {
            return status;
        }
    }
    /* Steps that it would have joined might round differently on their own. */
    program->timing = device->info.joins_steps ? TIMED_AS_GRAPHS : TIMED_ONE_BY_ONE;
    program->profile->timing = program->timing;
    const size_t each = program->timing == TIMED_AS_GRAPHS ? program->count : 1;
    for (size_t first = 0; first < program->count; first += each) {
        RT_TRY(add_piece(program, steps + first, each, error));
    }
    return RT_OK;
}

static void discard(meter *program) {
    rt_device *device = program->device;
    /* A device that has failed says so again at the next call that can report it. */
    rt_error ignored;
    device->profile->settle(device->profile, &ignored);
    for (size_t i = 0; i < program->pieces.count; i++) {
        WITH_DEVICE(device,
                    device->backend->discard(device->context, program->pieces.items[i].executable));
    }
    for (size_t i = 0; i < program->reach_inputs.count; i++) {
        free(program->reach_inputs.items[i].values);
    }
    for (size_t i = 0; i < program->count; i++) {
        free(program->steps[i].attention);
    }
    free(program->pieces.items);
    free(program->reach_inputs.items);
    free(program->steps);
    free(program->seconds);
    free(program);
}

static rt_status compile(rt_device *device, const plan *planned, const rt_step *const *steps,
                         meter **result, rt_error *error) {
    const size_t count = planned->steps.count;
    meter *program = calloc(1, sizeof *program);
    if (program == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    program->device = device;
    program->profile = recorder_of(device->profile);
    program->steps = calloc(count + 1, sizeof *program->steps);
    program->seconds = calloc(count + 1, sizeof *program->seconds);
    rt_status status =
        program->steps != NULL && program->seconds != NULL ? RT_OK : RT_FAIL_MEMORY(error);
    program->count = status == RT_OK ? count : 0;
    if (program->count > 0) {
        pthread_mutex_lock(&program->profile->lock);
        PROFILED(device->profile, HOST_PROFILE,
                 status = describe_steps(program, planned, steps, error));
        status = status == RT_OK ? compile_pieces(program, steps, error) : status;
        pthread_mutex_unlock(&program->profile->lock);
    }
    if (status != RT_OK) {
        discard(program);
        return status;
    }
    *result = program;
    return RT_OK;
}

/* Counting a run that has finished */

static rt_status read_reach_input(rt_device *device, const reach_input *vector, rt_error *error) {
    const rt_tensor *tensor = &vector->tensor;
    int32_t *strided = vector->values + tensor->shape.extent[0];
    rt_status status = RT_OK;
    if (tensor->bytes > 0) {
        WITH_DEVICE(device,
                    status = device->backend->read(device->context, tensor->buffer, tensor->offset,
                                                   strided, tensor->bytes, error));
    }
    for (int64_t i = 0; i < tensor->shape.extent[0]; i++) {
        vector->values[i] = strided[i * tensor->stride[0]];
    }
    return status;
}

static op_cost cost_of_step(const meter *program, const metered_step *step) {
    if (step->attention == NULL) {
        return step->cost;
    }
    const reach_input *known = program->reach_inputs.items;
    const op_reach reach = op_reach_of(&step->attention->step, known[step->reach_inputs[0]].values,
                                       known[step->reach_inputs[1]].values);
    return op_cost_of(step->attention, &reach);
}

/* Steps that were timed as one are labelled after the one with the most arithmetic. */
static rt_status find_joined_row(meter *program, size_t first, size_t last, rt_error *error) {
    recorder *profile = program->profile;
    const metered_step *chief = &program->steps[last];
    for (const metered_step *step = &program->steps[first]; step < &program->steps[last]; step++) {
        chief = step->cost.flops > chief->cost.flops ? step : chief;
    }
    const profile_row *rows = profile->rows.items;
    row_label label = rows[chief->row].label;
    if (last <= first + 2) {
        label.op[0] = '\0';
        for (size_t at = first; at <= last; at++) {
            text_append(label.op, sizeof label.op, "%s%s", at > first ? "+" : "",
                        rows[program->steps[at].row].label.op);
        }
    } else {
        snprintf(label.op, sizeof label.op, "graph");
        snprintf(label.shape, sizeof label.shape, "%zu steps", last + 1 - first);
    }
    uint32_t row;
    RT_TRY(recorder_row(profile, &label, &row, error));
    program->steps[last].joined_row = row;
    return RT_OK;
}

static rt_status count_steps(meter *program, double time, rt_error *error) {
    op_cost sum = {0};
    for (size_t first = 0, at = 0; at < program->count; at++) {
        const metered_step *step = &program->steps[at];
        const op_cost cost = cost_of_step(program, step);
        sum.flops += cost.flops;
        for (int32_t home = 0; home < HOME_COUNT; home++) {
            sum.bytes[home] += cost.bytes[home];
        }
        if (program->seconds[at] < 0) {
            continue;
        }
        if (at > first && step->joined_row == 0) {
            RT_TRY(find_joined_row(program, first, at, error));
        }
        recorder_count_step(program->profile, at > first ? step->joined_row : step->row, &sum, time,
                            program->seconds[at]);
        time += program->seconds[at];
        sum = (op_cost){0};
        first = at + 1;
    }
    program->profile->device_busy_until = time;
    return RT_OK;
}

/* The device's clock gives lengths alone. A run is taken to begin when its launch returned, or as
 * much sooner as it must have to be over by `known_over`. */
static rt_status count_run(meter *program, double known_over, rt_error *error) {
    rt_device *device = program->device;
    recorder *profile = program->profile;
    rt_status status = RT_OK;
    if (program->timing == TIMED_BY_BACKEND) {
        WITH_DEVICE(device, status = device->backend->step_seconds(
                                device->context, program->pieces.items[0].executable,
                                program->seconds, error));
    }
    RT_TRY(status);
    for (size_t i = 0; i < program->reach_inputs.count; i++) {
        RT_TRY(read_reach_input(device, &program->reach_inputs.items[i], error));
    }
    double total = 0;
    for (size_t i = 0; i < program->count; i++) {
        program->seconds[i] = isfinite(program->seconds[i]) ? program->seconds[i] : 0;
        total += fmax(0, program->seconds[i]);
    }
    const double begin = fmax(program->launching, fmin(program->launched, known_over - total));
    recorder_hide(profile, begin, begin + total);
    return count_steps(program, fmax(begin, profile->device_busy_until), error);
}

/* Running */

static rt_status launch(rt_device *device, const piece *part, rt_error *error) {
    rt_status status;
    WITH_DEVICE(device, status = device->backend->run(device->context, part->executable, error));
    return status;
}

static rt_status wait_for(rt_device *device, const piece *part, rt_error *error) {
    uint32_t number;
    rt_status status;
    WITH_DEVICE(device, status = device->backend->read(device->context, part->buffer, part->offset,
                                                       &number, part->bytes, error));
    return status;
}

static rt_status settle(profiler *hook, rt_error *error) {
    recorder *profile = recorder_of(hook);
    pthread_mutex_lock(&profile->lock);
    meter *program = profile->pending;
    rt_status status = RT_OK;
    if (program != NULL) {
        PROFILED(&profile->hook, HOST_WAIT,
                 status = wait_for(program->device, &program->pieces.items[0], error));
        profile->pending = NULL;
        const double known_over = profile->changed;
        if (status == RT_OK) {
            PROFILED(&profile->hook, HOST_PROFILE, status = count_run(program, known_over, error));
        }
        profile->meanwhile.count = 0;
    }
    pthread_mutex_unlock(&profile->lock);
    return status;
}

/* The host's clock times each piece, which stands unless the backend has times of its own. */
static rt_status run_and_wait(meter *program, rt_error *error) {
    double time = program->launching = program->launched = rt_clock_seconds();
    for (size_t i = 0; i < program->pieces.count; i++) {
        RT_TRY(launch(program->device, &program->pieces.items[i], error));
        RT_TRY(wait_for(program->device, &program->pieces.items[i], error));
        const double begin = time;
        time = rt_clock_seconds();
        program->seconds[program->count - program->pieces.count + i] = time - begin;
    }
    return RT_OK;
}

static rt_status run_held(meter *program, rt_error *error) {
    recorder *profile = program->profile;
    RT_TRY(settle(&profile->hook, error));
    rt_status status;
    if (program->timing != TIMED_BY_BACKEND || rt_device_queue_depth(program->device) == 0 ||
        profile->is_stopped) {
        PROFILED(&profile->hook, HOST_WAIT, status = run_and_wait(program, error));
        if (status == RT_OK && !profile->is_stopped) {
            PROFILED(&profile->hook, HOST_PROFILE,
                     status = count_run(program, profile->changed, error));
        }
        return status;
    }
    profile->hook.enter(&profile->hook, HOST_LAUNCH);
    program->launching = profile->changed;
    status = launch(program->device, &program->pieces.items[0], error);
    profile->pending = status == RT_OK ? program : NULL;
    profile->hook.leave(&profile->hook, HOST_LAUNCH);
    program->launched = profile->changed;
    return status;
}

static rt_status run(meter *program, rt_error *error) {
    recorder *profile = program->profile;
    pthread_mutex_lock(&profile->lock);
    const rt_status status = program->count > 0 ? run_held(program, error) : RT_OK;
    pthread_mutex_unlock(&profile->lock);
    return status;
}

void meter_attach(profiler *hook) {
    hook->compile = compile;
    hook->discard = discard;
    hook->run = run;
    hook->settle = settle;
}
