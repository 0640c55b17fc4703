/* An executable is a list of command buffers, recorded once, each a submission of its own. */
#include "ops/emit.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_GROUPS = 65535 }; /* in one dispatch, on any device */

struct rt_executable {
    rt_buffer constants; /* what the steps add, and then each dispatch's arguments */
    VkDescriptorPool descriptors;
    VkCommandBuffer *parts;
    size_t count;
    stopwatch watch;
};

typedef struct recorder {
    rt_context *context;
    rt_executable *made;
    hazards pending;
    double room; /* the loads that the last part may still take */
} recorder;

static double budget(const rt_context *context) {
    return context->loads_per_second * context->submission_seconds;
}

static rt_status end_part(const recorder *state, rt_error *error) {
    const rt_executable *made = state->made;
    return made->count > 0
               ? CALL(state->context, error, EndCommandBuffer, made->parts[made->count - 1])
               : RT_OK;
}

static rt_status begin_part(recorder *state, rt_error *error) {
    rt_context *context = state->context;
    rt_executable *made = state->made;
    RT_TRY(end_part(state, error));
    VkCommandBuffer *parts = realloc(made->parts, (made->count + 1) * sizeof(VkCommandBuffer));
    if (parts == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    made->parts = parts;
    const VkCommandBufferAllocateInfo one = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, NULL,
                                             context->pool, VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
    RT_TRY(
        CALL(context, error, AllocateCommandBuffers, context->device, &one, &parts[made->count]));
    VkCommandBuffer part = parts[made->count++];
    /* Several runs may be queued at once. */
    RT_TRY(begin_commands(context, part, VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT, error));
    barrier(&context->vk, part, &state->pending);
    stopwatch_record(context, &made->watch, part, 0);
    state->room = budget(context);
    return RT_OK;
}

/* An absent tensor gets the arguments, which nothing writes. */
static rt_status bind(const recorder *state, const dispatch *work, uint64_t arguments,
                      region regions[1 + BINDINGS], VkDescriptorSet *set, rt_error *error) {
    rt_context *context = state->context;
    const VkDescriptorSetAllocateInfo one = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, NULL,
                                             state->made->descriptors, 1, &context->bindings};
    RT_TRY(CALL(context, error, AllocateDescriptorSets, context->device, &one, set));
    VkDescriptorBufferInfo ranges[1 + BINDINGS];
    VkWriteDescriptorSet writes[1 + BINDINGS];
    for (uint32_t i = 0; i <= context->card.bindings; i++) {
        const span *used = i > 0 && work->spans[i - 1].bytes > 0 ? &work->spans[i - 1] : NULL;
        regions[i] = used != NULL
                         ? region_of(context, used->buffer, used->offset, used->bytes)
                         : region_of(context, &state->made->constants, arguments, ARGUMENT_BYTES);
        ranges[i] =
            (VkDescriptorBufferInfo){regions[i].buffer, regions[i].offset, regions[i].bytes};
        writes[i] =
            (VkWriteDescriptorSet){.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                   .dstSet = *set,
                                   .dstBinding = i,
                                   .descriptorCount = 1,
                                   .descriptorType = i == 0 ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER
                                                            : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                   .pBufferInfo = &ranges[i]};
    }
    context->vk.UpdateDescriptorSets(context->device, 1 + context->card.bindings, writes, 0, NULL);
    return RT_OK;
}

/* A dispatch that would fit in a part of its own is not cut, since a few workgroups at the end of
 * one would leave the device idle. */
static rt_status record(recorder *state, const dispatch *work, uint64_t arguments,
                        rt_error *error) {
    rt_context *context = state->context;
    const library *vk = &context->vk;
    region regions[1 + BINDINGS];
    VkDescriptorSet set;
    VkPipeline handle;
    RT_TRY(pipeline_for(context, &work->kernel, &handle, error));
    RT_TRY(bind(state, work, arguments, regions, &set, error));
    const int64_t most = (int64_t)fmax(1, fmin(MOST_GROUPS, budget(context) / work->loads));
    const int64_t each = divide_up(work->groups, divide_up(work->groups, most));
    /* However few threads there are, each turn of a loop may wait a microsecond for memory. */
    const double waits = (double)work->turns * 1e-6 * context->loads_per_second;
    for (int64_t first = 0; first < work->groups; first += each) {
        const uint32_t groups = (uint32_t)smaller(each, work->groups - first);
        const double cost = fmax(groups * work->loads, waits);
        if (state->made->count == 0 || cost > state->room) {
            RT_TRY(begin_part(state, error));
        }
        state->room -= cost;
        VkCommandBuffer part = state->made->parts[state->made->count - 1];
        barrier_if_needed(vk, part, &state->pending, regions, 1 + context->card.bindings,
                          (work->also_written | 1U << OUTPUT) << 1);
        vk->CmdBindPipeline(part, VK_PIPELINE_BIND_POINT_COMPUTE, handle);
        vk->CmdBindDescriptorSets(part, VK_PIPELINE_BIND_POINT_COMPUTE, context->layout, 0, 1, &set,
                                  0, NULL);
        vk->CmdPushConstants(part, context->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                             sizeof(uint32_t), &(uint32_t){(uint32_t)first});
        vk->CmdDispatch(part, groups, 1, 1);
    }
    return RT_OK;
}

static rt_status assemble(const emitter *from, rt_executable *made, rt_error *error) {
    rt_context *context = from->context;
    if (from->count == 0) {
        return RT_OK;
    }
    const uint64_t first = (uint64_t)round_up((int64_t)from->constant_bytes, ARGUMENT_BYTES);
    RT_TRY(buffer_make(context, first + from->count * ARGUMENT_BYTES, &made->constants, error));
    RT_TRY(
        vulkan_write(context, &made->constants, 0, from->constants, from->constant_bytes, error));
    const uint32_t count = (uint32_t)from->count;
    const VkDescriptorPoolSize sizes[] = {
        {VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, count},
        {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, context->card.bindings * count}};
    const VkDescriptorPoolCreateInfo pool = {
        VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, NULL, 0, count, 2, sizes};
    RT_TRY(CALL(context, error, CreateDescriptorPool, context->device, &pool, NULL,
                &made->descriptors));
    recorder state = {.context = context, .made = made};
    for (size_t i = 0; i < from->count; i++) {
        const dispatch *work = &from->dispatches[i];
        const uint64_t place = first + i * ARGUMENT_BYTES;
        RT_TRY(vulkan_write(context, &made->constants, place, &work->arguments,
                            sizeof work->arguments, error));
        RT_TRY(record(&state, work, place, error));
        if (made->count > 0) {
            stopwatch_record(context, &made->watch, made->parts[made->count - 1], i + 1);
        }
    }
    return end_part(&state, error);
}

/* Takes the stopwatch. */
static rt_status compile(rt_context *context, emitting *emit_work, const void *subject,
                         stopwatch watch, rt_executable **executable, rt_error *error) {
    rt_executable *made = calloc(1, sizeof *made);
    if (made == NULL) {
        stopwatch_free(context, &watch);
        return RT_FAIL_MEMORY(error);
    }
    made->watch = watch;
    emitter to = {.context = context, .error = error, .constant_buffer = &made->constants};
    emit_work(&to, subject);
    const rt_status status = to.status == RT_OK ? assemble(&to, made, error) : to.status;
    free(to.dispatches);
    free(to.constants);
    if (status != RT_OK) {
        vulkan_discard(context, made);
        return status;
    }
    *executable = made;
    return RT_OK;
}

rt_status compile_with(rt_context *context, emitting *emit_work, const void *subject,
                       rt_executable **executable, rt_error *error) {
    return compile(context, emit_work, subject, (stopwatch){0}, executable, error);
}

typedef struct step_list {
    const rt_step *const *steps;
    size_t count;
    size_t *dispatches_before; /* each step, and the end; or NULL */
} step_list;

static void emit_list(emitter *to, const void *subject) {
    const step_list *list = subject;
    for (size_t i = 0; i < list->count; i++) {
        emit_step(to, list->steps[i]);
        if (list->dispatches_before != NULL) {
            list->dispatches_before[i + 1] = to->count;
        }
    }
}

rt_status vulkan_compile(rt_context *context, const rt_step *const *steps, size_t count,
                         rt_executable **executable, rt_error *error) {
    return compile_with(context, emit_list, &(step_list){steps, count, NULL}, executable, error);
}

rt_status vulkan_compile_timed(rt_context *context, const rt_step *const *steps, size_t count,
                               rt_executable **executable, rt_error *error) {
    stopwatch watch = {0};
    const rt_status status = stopwatch_make(context, count, &watch, error);
    if (status != RT_OK) {
        stopwatch_free(context, &watch);
        return status;
    }
    return compile(context, emit_list, &(step_list){steps, count, watch.dispatches_before}, watch,
                   executable, error);
}

rt_status vulkan_step_seconds(rt_context *context, rt_executable *executable, double *seconds,
                              rt_error *error) {
    return stopwatch_read(context, &executable->watch, seconds, error);
}

rt_status vulkan_run(rt_context *context, rt_executable *executable, rt_error *error) {
    for (size_t i = 0; i < executable->count; i++) {
        RT_TRY(queue_submit(context, executable->parts[i], error));
    }
    return RT_OK;
}

void vulkan_discard(rt_context *context, rt_executable *executable) {
    if (queue_drain(context)) {
        if (executable->count > 0) {
            context->vk.FreeCommandBuffers(context->device, context->pool,
                                           (uint32_t)executable->count, executable->parts);
        }
        context->vk.DestroyDescriptorPool(context->device, executable->descriptors, NULL);
    }
    stopwatch_free(context, &executable->watch);
    buffer_free(context, &executable->constants);
    free(executable->parts);
    free(executable);
}
