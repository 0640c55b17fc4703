#include "profile/meter.h"

#include "device/device.h"
#include "profile/labels.h"
#include "program/plan.h"

#include <math.h>
#include <stdlib.h>

/* Offsets, slots or positions. The planner keeps them to the end of a profiled run. */
typedef struct witness {
    rt_tensor tensor;
    int32_t *values;
} witness;

typedef struct metered_step {
    uint32_t row;
    uint32_t joined_row; /* once it has ended a run of steps that were timed as one */
    op_cost cost;
    op_use *attention; /* whose cost each run decides; else NULL */
    size_t witnesses[2];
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
    LIST(witness) witnesses;
    double launching, launched; /* when the last run's call began and returned */
};

/* Compiling */

static rt_status add_witness(meter *own, const rt_tensor *tensor, size_t *index, rt_error *error) {
    for (*index = 0; *index < own->witnesses.count; ++*index) {
        const rt_tensor *known = &own->witnesses.items[*index].tensor;
        if (known->buffer == tensor->buffer && known->offset == tensor->offset &&
            known->stride[0] == tensor->stride[0] &&
            rt_shape_equal(&known->shape, &tensor->shape)) {
            return RT_OK;
        }
    }
    witness *made = LIST_PUSH(&own->witnesses);
    if (made != NULL) {
        made->tensor = *tensor;
        made->values = calloc((size_t)tensor->shape.extent[0] + tensor->bytes / sizeof(int32_t) + 1,
                              sizeof(int32_t));
    }
    return made != NULL && made->values != NULL ? RT_OK : RT_FAIL_MEMORY(error);
}

static rt_status describe_step(meter *own, const op_use *use, metered_step *step, rt_error *error) {
    step->cost = op_cost_of(use, &(op_reach){0});
    const row_label label = label_step(&use->step, &step->cost);
    RT_TRY(recorder_row(own->profile, &label, &step->row, error));
    if (step->cost.category != OP_ATTENTION) {
        return RT_OK;
    }
    step->attention = malloc(sizeof *use);
    if (step->attention == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    *step->attention = *use;
    RT_TRY(add_witness(own, &use->step.inputs[OP_REACH_INPUT], &step->witnesses[0], error));
    return add_witness(own, &use->step.inputs[OP_REACH_INPUT + 1], &step->witnesses[1], error);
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

static rt_status describe_steps(meter *own, const plan *planned, const rt_step *const *steps,
                                rt_error *error) {
    for (size_t i = 0; i < own->count; i++) {
        const graph_node *node = &planned->graph.nodes.items[planned->steps.items[i].node];
        op_use use = op_use_of(steps[i]);
        mark_caches(&planned->graph, node->inputs, use.inputs, RT_MAX_INPUTS);
        mark_caches(&planned->graph, node->outputs, use.outputs, RT_MAX_OUTPUTS);
        RT_TRY(describe_step(own, &use, &own->steps[i], error));
        own->seconds[i] = RT_TIMED_WITH_NEXT;
    }
    return RT_OK;
}

static rt_status add_piece(meter *own, const rt_step *const *steps, size_t count, rt_error *error) {
    rt_device *device = own->device;
    const rt_tensor *last = &steps[count - 1]->outputs[0];
    piece *made = LIST_PUSH(&own->pieces);
    if (made == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    *made = (piece){NULL, last->buffer, last->offset, rt_dtype_size(last->dtype)};
    rt_status status;
    WITH_DEVICE(device, status = (own->timing == TIMED_BY_BACKEND ? device->backend->compile_timed
                                                                  : device->backend->compile)(
                            device->context, steps, count, &made->executable, error));
    own->pieces.count -= status != RT_OK;
    return status;
}

static rt_status compile_pieces(meter *own, const rt_step *const *steps, rt_error *error) {
    const rt_device *device = own->device;
    if (device->backend->compile_timed != NULL && device->backend->step_seconds != NULL) {
        const rt_status status = add_piece(own, steps, own->count, error);
        if (status != RT_ERROR_UNAVAILABLE) {
            return status;
        }
    }
    /* Steps that it would have joined might round differently on their own. */
    own->timing = device->info.joins_steps ? TIMED_AS_GRAPHS : TIMED_ONE_BY_ONE;
    own->profile->timing = own->timing;
    const size_t each = own->timing == TIMED_AS_GRAPHS ? own->count : 1;
    for (size_t first = 0; first < own->count; first += each) {
        RT_TRY(add_piece(own, steps + first, each, error));
    }
    return RT_OK;
}

static void discard(meter *own) {
    rt_device *device = own->device;
    /* A device that has failed says so again at the next call that can report it. */
    rt_error ignored;
    device->profile->settle(device->profile, &ignored);
    for (size_t i = 0; i < own->pieces.count; i++) {
        WITH_DEVICE(device,
                    device->backend->discard(device->context, own->pieces.items[i].executable));
    }
    for (size_t i = 0; i < own->witnesses.count; i++) {
        free(own->witnesses.items[i].values);
    }
    for (size_t i = 0; i < own->count; i++) {
        free(own->steps[i].attention);
    }
    free(own->pieces.items);
    free(own->witnesses.items);
    free(own->steps);
    free(own->seconds);
    free(own);
}

static rt_status compile(rt_device *device, const plan *planned, const rt_step *const *steps,
                         meter **result, rt_error *error) {
    const size_t count = planned->steps.count;
    meter *own = calloc(1, sizeof *own);
    if (own == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    own->device = device;
    own->profile = recorder_of(device->profile);
    own->steps = calloc(count + 1, sizeof *own->steps);
    own->seconds = calloc(count + 1, sizeof *own->seconds);
    rt_status status = own->steps != NULL && own->seconds != NULL ? RT_OK : RT_FAIL_MEMORY(error);
    own->count = status == RT_OK ? count : 0;
    if (own->count > 0) {
        pthread_mutex_lock(&own->profile->lock);
        PROFILED(device->profile, HOST_PROFILE,
                 status = describe_steps(own, planned, steps, error));
        status = status == RT_OK ? compile_pieces(own, steps, error) : status;
        pthread_mutex_unlock(&own->profile->lock);
    }
    if (status != RT_OK) {
        discard(own);
        return status;
    }
    *result = own;
    return RT_OK;
}

/* Counting a run that has finished */

static rt_status read_witness(rt_device *device, const witness *own, rt_error *error) {
    const rt_tensor *tensor = &own->tensor;
    int32_t *strided = own->values + tensor->shape.extent[0];
    rt_status status = RT_OK;
    if (tensor->bytes > 0) {
        WITH_DEVICE(device,
                    status = device->backend->read(device->context, tensor->buffer, tensor->offset,
                                                   strided, tensor->bytes, error));
    }
    for (int64_t i = 0; i < tensor->shape.extent[0]; i++) {
        own->values[i] = strided[i * tensor->stride[0]];
    }
    return status;
}

static op_cost cost_of_step(const meter *own, const metered_step *step) {
    if (step->attention == NULL) {
        return step->cost;
    }
    const witness *known = own->witnesses.items;
    const op_reach reach = op_reach_of(&step->attention->step, known[step->witnesses[0]].values,
                                       known[step->witnesses[1]].values);
    return op_cost_of(step->attention, &reach);
}

/* Steps that were timed as one are labelled after the one with the most arithmetic. */
static rt_status find_joined_row(meter *own, size_t first, size_t last, rt_error *error) {
    recorder *profile = own->profile;
    const metered_step *chief = &own->steps[last];
    for (const metered_step *step = &own->steps[first]; step < &own->steps[last]; step++) {
        chief = step->cost.flops > chief->cost.flops ? step : chief;
    }
    const profile_row *rows = profile->rows.items;
    row_label label = rows[chief->row].label;
    if (last <= first + 2) {
        label.op[0] = '\0';
        for (size_t at = first; at <= last; at++) {
            text_append(label.op, sizeof label.op, "%s%s", at > first ? "+" : "",
                        rows[own->steps[at].row].label.op);
        }
    } else {
        snprintf(label.op, sizeof label.op, "graph");
        snprintf(label.shape, sizeof label.shape, "%zu steps", last + 1 - first);
    }
    uint32_t row;
    RT_TRY(recorder_row(profile, &label, &row, error));
    own->steps[last].joined_row = row;
    return RT_OK;
}

static rt_status count_steps(meter *own, double time, rt_error *error) {
    op_cost sum = {0};
    for (size_t first = 0, at = 0; at < own->count; at++) {
        const metered_step *step = &own->steps[at];
        const op_cost cost = cost_of_step(own, step);
        sum.flops += cost.flops;
        for (int32_t home = 0; home < HOME_COUNT; home++) {
            sum.bytes[home] += cost.bytes[home];
        }
        if (own->seconds[at] < 0) {
            continue;
        }
        if (at > first && step->joined_row == 0) {
            RT_TRY(find_joined_row(own, first, at, error));
        }
        recorder_count_step(own->profile, at > first ? step->joined_row : step->row, &sum, time,
                            own->seconds[at]);
        time += own->seconds[at];
        sum = (op_cost){0};
        first = at + 1;
    }
    own->profile->device_busy_until = time;
    return RT_OK;
}

/* The device's clock gives lengths alone. A run is taken to begin when its launch returned, or as
 * much sooner as it must have to be over by `known_over`. */
static rt_status count_run(meter *own, double known_over, rt_error *error) {
    rt_device *device = own->device;
    recorder *profile = own->profile;
    rt_status status = RT_OK;
    if (own->timing == TIMED_BY_BACKEND) {
        WITH_DEVICE(device, status = device->backend->step_seconds(device->context,
                                                                   own->pieces.items[0].executable,
                                                                   own->seconds, error));
    }
    RT_TRY(status);
    for (size_t i = 0; i < own->witnesses.count; i++) {
        RT_TRY(read_witness(device, &own->witnesses.items[i], error));
    }
    double total = 0;
    for (size_t i = 0; i < own->count; i++) {
        own->seconds[i] = isfinite(own->seconds[i]) ? own->seconds[i] : 0;
        total += fmax(0, own->seconds[i]);
    }
    const double begin = fmax(own->launching, fmin(own->launched, known_over - total));
    recorder_hide(profile, begin, begin + total);
    return count_steps(own, fmax(begin, profile->device_busy_until), error);
}

/* Running */

static rt_status launch(rt_device *device, const piece *own, rt_error *error) {
    rt_status status;
    WITH_DEVICE(device, status = device->backend->run(device->context, own->executable, error));
    return status;
}

static rt_status wait_for(rt_device *device, const piece *own, rt_error *error) {
    uint32_t number;
    rt_status status;
    WITH_DEVICE(device, status = device->backend->read(device->context, own->buffer, own->offset,
                                                       &number, own->bytes, error));
    return status;
}

static rt_status settle(profiler *hook, rt_error *error) {
    recorder *profile = recorder_of(hook);
    pthread_mutex_lock(&profile->lock);
    meter *own = profile->pending;
    rt_status status = RT_OK;
    if (own != NULL) {
        PROFILED(&profile->hook, HOST_WAIT,
                 status = wait_for(own->device, &own->pieces.items[0], error));
        profile->pending = NULL;
        const double known_over = profile->changed;
        if (status == RT_OK) {
            PROFILED(&profile->hook, HOST_PROFILE, status = count_run(own, known_over, error));
        }
        profile->meanwhile.count = 0;
    }
    pthread_mutex_unlock(&profile->lock);
    return status;
}

/* The host's clock times each piece, which stands unless the backend has times of its own. */
static rt_status run_and_wait(meter *own, rt_error *error) {
    double time = own->launching = own->launched = rt_clock_seconds();
    for (size_t i = 0; i < own->pieces.count; i++) {
        RT_TRY(launch(own->device, &own->pieces.items[i], error));
        RT_TRY(wait_for(own->device, &own->pieces.items[i], error));
        const double begin = time;
        time = rt_clock_seconds();
        own->seconds[own->count - own->pieces.count + i] = time - begin;
    }
    return RT_OK;
}

static rt_status run_held(meter *own, rt_error *error) {
    recorder *profile = own->profile;
    RT_TRY(settle(&profile->hook, error));
    rt_status status;
    if (own->timing != TIMED_BY_BACKEND || rt_device_queue_depth(own->device) == 0 ||
        profile->is_stopped) {
        PROFILED(&profile->hook, HOST_WAIT, status = run_and_wait(own, error));
        if (status == RT_OK && !profile->is_stopped) {
            PROFILED(&profile->hook, HOST_PROFILE,
                     status = count_run(own, profile->changed, error));
        }
        return status;
    }
    profile->hook.enter(&profile->hook, HOST_LAUNCH);
    own->launching = profile->changed;
    status = launch(own->device, &own->pieces.items[0], error);
    profile->pending = status == RT_OK ? own : NULL;
    profile->hook.leave(&profile->hook, HOST_LAUNCH);
    own->launched = profile->changed;
    return status;
}

static rt_status run(meter *own, rt_error *error) {
    recorder *profile = own->profile;
    pthread_mutex_lock(&profile->lock);
    const rt_status status = own->count > 0 ? run_held(own, error) : RT_OK;
    pthread_mutex_unlock(&profile->lock);
    return status;
}

void meter_attach(profiler *hook) {
    hook->compile = compile;
    hook->discard = discard;
    hook->run = run;
    hook->settle = settle;
}
