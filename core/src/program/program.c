#include "rt/program.h"

#include "device/device.h"
#include "program/plan.h"

#include <stdlib.h>

enum { MOST_COMPILED = 32 };

typedef struct compiled {
    rt_shape sizes;
    rt_executable *executable;
    meter *meter;     /* in its place, on a profiled device */
    rt_tensor *ports; /* the inputs, then the outputs; NULL if this entry is free */
    size_t input_count, output_count;
    double flops, weight_bytes; /* of its products */
    uint64_t last_used;
} compiled;

struct rt_program {
    rt_device *device;
    rt_graph_builder builder;
    const void *context;
    rt_buffer *scratch;
    uint64_t scratch_bytes;
    uint64_t clock;
    uint64_t adoptions; /* the device's, when the entries were compiled */
    compiled entries[MOST_COMPILED];
};

rt_status rt_program_create(rt_device *device, rt_graph_builder builder, const void *context,
                            rt_program **program, rt_error *error) {
    *program = malloc(sizeof **program);
    if (*program == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    **program = (rt_program){.device = device, .builder = builder, .context = context};
    return RT_OK;
}

static void evict(rt_device *device, compiled *entry) {
    if (entry->executable != NULL) {
        WITH_DEVICE(device, device->backend->discard(device->context, entry->executable));
    }
    if (entry->meter != NULL) {
        device->profile->discard(entry->meter);
    }
    free(entry->ports);
    *entry = (compiled){0};
}

static void evict_all(rt_program *program) {
    for (size_t i = 0; i < MOST_COMPILED; i++) {
        evict(program->device, &program->entries[i]);
    }
}

static void release_scratch(rt_program *program) {
    evict_all(program);
    device_release(program->device, program->scratch, program->scratch_bytes);
    program->scratch = NULL;
    program->scratch_bytes = 0;
}

void rt_program_destroy(rt_program *program) {
    if (program != NULL) {
        release_scratch(program);
        free(program);
    }
}

static rt_status make_plan(const rt_program *program, const rt_shape *sizes, plan *planned,
                           rt_error *error) {
    rt_graph graph = {0};
    program->builder(&graph, sizes, program->context);
    const rt_status status = plan_make(&graph, program->device, planned, error);
    graph_free(&graph);
    /* A backend is never asked for an empty buffer. */
    planned->bytes = planned->bytes > 0 ? planned->bytes : RT_ALIGNMENT;
    return status;
}

rt_status rt_program_measure(rt_program *program, rt_shape sizes, uint64_t *bytes,
                             rt_error *error) {
    plan planned = {0};
    rt_status status;
    PROFILED(program->device->profile, HOST_COMPILE,
             status = make_plan(program, &sizes, &planned, error));
    *bytes = planned.bytes;
    plan_free(&planned);
    return status;
}

static rt_status check_committed(const rt_graph *graph, rt_error *error) {
    for (size_t i = 0; i < graph->storages.count; i++) {
        const rt_stored *stored = graph->storages.items[i].stored;
        if (stored != NULL && stored->buffer == NULL) {
            return RT_FAIL(error, RT_ERROR_INTERNAL,
                           "a program uses a store that is not committed");
        }
    }
    return RT_OK;
}

static rt_status find_ports(const plan *planned, rt_buffer *scratch, compiled *entry,
                            rt_error *error) {
    const rt_graph *graph = &planned->graph;
    for (size_t at = 0; at < graph->nodes.count; at++) {
        entry->input_count += graph->nodes.items[at].kind == NODE_INPUT;
    }
    entry->output_count = graph->outputs.count;
    entry->ports = calloc(entry->input_count + entry->output_count + 1, sizeof *entry->ports);
    if (entry->ports == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    rt_tensor *port = entry->ports;
    for (size_t at = 0; at < graph->nodes.count; at++) {
        if (graph->nodes.items[at].kind == NODE_INPUT) {
            *port++ = plan_tensor(planned, graph->nodes.items[at].outputs[0], scratch);
        }
    }
    for (size_t i = 0; i < graph->outputs.count; i++) {
        *port++ = plan_tensor(planned, graph->outputs.items[i], scratch);
    }
    return RT_OK;
}

static void count_product(const rt_step *step, compiled *entry) {
    const op_definition *definition = op_find(step->op);
    if (definition->flops == NULL) {
        return;
    }
    entry->flops += definition->flops(step);
    for (int32_t i = 0; i < RT_MAX_INPUTS; i++) {
        const bool is_stored = step->inputs[i].buffer != step->workspace.buffer;
        entry->weight_bytes += is_stored ? (double)step->inputs[i].bytes : 0;
    }
}

static rt_status compile(rt_program *program, const plan *planned, compiled *entry,
                         rt_error *error) {
    rt_device *device = program->device;
    RT_TRY(check_committed(&planned->graph, error));
    if (planned->bytes > program->scratch_bytes) {
        RT_TRY(device_check_piece(device, planned->bytes, "the scratch memory", error));
        release_scratch(program);
        RT_TRY(device_allocate(device, planned->bytes, "the scratch memory", &program->scratch,
                               error));
        program->scratch_bytes = planned->bytes;
    }
    RT_TRY(find_ports(planned, program->scratch, entry, error));

    const size_t count = planned->steps.count;
    rt_step *steps = calloc(count + 1, sizeof(rt_step));
    const rt_step **list = calloc(count + 1, sizeof(rt_step *));
    rt_status status;
    if (steps == NULL || list == NULL) {
        status = RT_FAIL_MEMORY(error);
    } else {
        for (size_t i = 0; i < count; i++) {
            plan_bind(planned, &planned->steps.items[i], program->scratch, &steps[i]);
            list[i] = &steps[i];
            count_product(&steps[i], entry);
        }
        if (device->profile != NULL) {
            status = device->profile->compile(device, planned, list, &entry->meter, error);
        } else {
            WITH_DEVICE(device, status = device->backend->compile(device->context, list, count,
                                                                  &entry->executable, error));
        }
    }
    free(steps);
    free(list);
    return status;
}

static rt_status replace(rt_program *program, const rt_shape *sizes, compiled *entry,
                         rt_error *error) {
    plan planned = {0};
    compiled fresh = {.sizes = *sizes, .last_used = ++program->clock};
    rt_status status = make_plan(program, sizes, &planned, error);
    if (status == RT_OK) {
        status = compile(program, &planned, &fresh, error);
    }
    plan_free(&planned);
    if (status != RT_OK) {
        free(fresh.ports);
        return status;
    }
    evict(program->device, entry);
    *entry = fresh;
    return RT_OK;
}

/* Finds the entry for `sizes`, or compiles it in place of the one that has waited longest. */
static rt_status find_or_compile(rt_program *program, const rt_shape *sizes, compiled **found,
                                 rt_error *error) {
    uint64_t adoptions;
    WITH_DEVICE(program->device, adoptions = program->device->adoptions);
    if (adoptions != program->adoptions) {
        evict_all(program);
        program->adoptions = adoptions;
    }
    compiled *oldest = &program->entries[0];
    for (compiled *entry = oldest; entry < program->entries + MOST_COMPILED; entry++) {
        if (entry->ports != NULL && rt_shape_equal(&entry->sizes, sizes)) {
            entry->last_used = ++program->clock;
            *found = entry;
            return RT_OK;
        }
        oldest = entry->last_used < oldest->last_used ? entry : oldest;
    }
    rt_status status;
    PROFILED(program->device->profile, HOST_COMPILE,
             status = replace(program, sizes, oldest, error));
    *found = oldest;
    return status;
}

rt_status rt_program_prepare(rt_program *program, rt_shape sizes, rt_error *error) {
    compiled *entry;
    return find_or_compile(program, &sizes, &entry, error);
}

rt_status rt_program_add_cost(rt_program *program, rt_shape sizes, double *flops,
                              double *weight_bytes, rt_error *error) {
    compiled *entry;
    RT_TRY(find_or_compile(program, &sizes, &entry, error));
    *flops += entry->flops;
    *weight_bytes += entry->weight_bytes;
    return RT_OK;
}

static rt_status fail_ports(rt_error *error) {
    return RT_FAIL(error, RT_ERROR_INTERNAL,
                   "the memory given to a program does not match its inputs and outputs");
}

static rt_status check_inputs(const compiled *entry, const rt_source *inputs, size_t count,
                              rt_error *error) {
    bool fits = count == entry->input_count;
    for (size_t i = 0; fits && i < count; i++) {
        fits = inputs[i].bytes >= entry->ports[i].bytes;
    }
    return fits ? RT_OK : fail_ports(error);
}

static rt_status start(rt_device *device, const compiled *entry, const rt_source *inputs,
                       rt_error *error) {
    for (size_t i = 0; i < entry->input_count; i++) {
        const rt_tensor *port = &entry->ports[i];
        if (port->bytes > 0) {
            RT_TRY(device_write(device, port->buffer, port->offset, inputs[i].data, port->bytes,
                                error));
        }
    }
    if (entry->meter != NULL) {
        return device->profile->run(entry->meter, error);
    }
    rt_status status;
    WITH_DEVICE(device, status = device->backend->run(device->context, entry->executable, error));
    return status;
}

static rt_status execute(rt_device *device, const compiled *entry, const rt_source *inputs,
                         const rt_target *outputs, size_t output_count, rt_error *error) {
    RT_TRY(start(device, entry, inputs, error));
    for (size_t i = 0; i < output_count; i++) {
        const rt_tensor *port = &entry->ports[entry->input_count + i];
        if (port->bytes > 0) {
            RT_TRY(device_read(device, port->buffer, port->offset, outputs[i].data, port->bytes,
                               error));
        }
    }
    return RT_OK;
}

rt_status rt_program_run(rt_program *program, rt_shape sizes, const rt_source *inputs,
                         size_t input_count, const rt_target *outputs, size_t output_count,
                         rt_error *error) {
    compiled *entry;
    RT_TRY(find_or_compile(program, &sizes, &entry, error));
    RT_TRY(check_inputs(entry, inputs, input_count, error));
    for (size_t i = 0; i < output_count; i++) {
        if (i >= entry->output_count || outputs[i].bytes < entry->ports[input_count + i].bytes) {
            return fail_ports(error);
        }
    }
    return execute(program->device, entry, inputs, outputs, output_count, error);
}

static rt_status post(rt_device *device, const compiled *entry, const rt_source *inputs,
                      rt_inbox *inbox, size_t place, rt_error *error) {
    RT_TRY(start(device, entry, inputs, error));
    for (size_t i = 0; i < entry->output_count; i++) {
        const rt_tensor *port = &entry->ports[entry->input_count + i];
        RT_TRY(inbox_receive(inbox, place, port, error));
        place += port->bytes;
    }
    return RT_OK;
}

rt_status rt_program_post(rt_program *program, rt_shape sizes, const rt_source *inputs,
                          size_t input_count, rt_inbox *inbox, size_t place, rt_error *error) {
    compiled *entry;
    RT_TRY(find_or_compile(program, &sizes, &entry, error));
    RT_TRY(check_inputs(entry, inputs, input_count, error));
    uint64_t bytes = 0;
    for (size_t i = 0; i < entry->output_count; i++) {
        bytes += entry->ports[input_count + i].bytes;
    }
    if (entry->output_count == 0 || inbox->device != program->device || place > inbox->bytes ||
        bytes > inbox->bytes - place) {
        return fail_ports(error);
    }
    return post(program->device, entry, inputs, inbox, place, error);
}
