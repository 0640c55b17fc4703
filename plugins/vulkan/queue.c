/* Submitting work and waiting for it. Every submission has a fence and is short, so a wait that
 * lasts means that the device hangs. */
#include "backend.h"

rt_status queue_open(rt_context *context, rt_error *error) {
    const uint32_t family = context->card.queue_family;
    context->vk.GetDeviceQueue(context->device, family, 0, &context->queue);
    const VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, NULL,
                                          VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT, family};
    RT_TRY(CALL(context, error, CreateCommandPool, context->device, &pool, NULL, &context->pool));
    const VkCommandBufferAllocateInfo one = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, NULL,
                                             context->pool, VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
    const VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    for (submit_slot *at = context->submit_slots; at < context->submit_slots + SUBMIT_SLOTS; at++) {
        RT_TRY(CALL(context, error, AllocateCommandBuffers, context->device, &one, &at->copies));
        RT_TRY(CALL(context, error, CreateFence, context->device, &fence, NULL, &at->fence));
    }
    return RT_OK;
}

void queue_close(rt_context *context) {
    for (size_t i = 0; i < SUBMIT_SLOTS; i++) {
        context->vk.DestroyFence(context->device, context->submit_slots[i].fence, NULL);
    }
    context->vk.DestroyCommandPool(context->device, context->pool, NULL);
}

static rt_status remember(rt_context *context, rt_status status, const rt_error *error) {
    if (status != RT_OK && context->broken.status == RT_OK) {
        context->broken = *error;
        /* The core answers a lack of memory with a smaller batch, which cannot help now. */
        context->broken.status = status == RT_ERROR_MEMORY ? RT_ERROR_UNAVAILABLE : status;
    }
    return status;
}

static rt_status check_whole(const rt_context *context, rt_error *error) {
    if (context->broken.status != RT_OK) {
        *error = context->broken;
    }
    return context->broken.status;
}

static rt_status finish_next(rt_context *context, rt_error *error) {
    VkFence fence = context->submit_slots[(context->finished + 1) % SUBMIT_SLOTS].fence;
    const VkResult result = context->vk.WaitForFences(context->device, 1, &fence, VK_TRUE,
                                                      (uint64_t)(context->patience * 1e9));
    if (result == VK_TIMEOUT) {
        context->is_hung = true;
        return RT_FAIL(error, RT_ERROR_UNAVAILABLE,
                       "the GPU has not answered for %g seconds; if it is only slow, raise timeout "
                       "in [vulkan]",
                       context->patience);
    }
    /* After any other failure but a loss, the work may still be running. */
    context->is_hung = result != VK_SUCCESS && result != VK_ERROR_DEVICE_LOST;
    context->finished++;
    RT_TRY(vulkan_check(result, "vkWaitForFences", error));
    return CALL(context, error, ResetFences, context->device, 1, &fence);
}

static rt_status finish_through(rt_context *context, uint64_t serial, rt_error *error) {
    RT_TRY(check_whole(context, error));
    while (context->finished < serial) {
        RT_TRY(remember(context, finish_next(context, error), error));
    }
    return RT_OK;
}

/* The next submission's slot, once the last to use it has finished. */
static rt_status next_slot(rt_context *context, const submit_slot **next, rt_error *error) {
    const uint64_t serial = context->submitted + 1;
    *next = &context->submit_slots[serial % SUBMIT_SLOTS];
    return finish_through(context, serial > SUBMIT_SLOTS ? serial - SUBMIT_SLOTS : 0, error);
}

rt_status begin_commands(rt_context *context, VkCommandBuffer commands,
                         VkCommandBufferUsageFlags usage, rt_error *error) {
    const VkCommandBufferBeginInfo how = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, NULL, usage,
                                          NULL};
    return CALL(context, error, BeginCommandBuffer, commands, &how);
}

rt_status queue_copy(rt_context *context, region from, region to, rt_error *error) {
    const submit_slot *next;
    RT_TRY(next_slot(context, &next, error));
    if (!context->is_copying) {
        RT_TRY(begin_commands(context, next->copies, VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT,
                              error));
        barrier(&context->vk, next->copies, &context->copy_hazards);
        context->is_copying = true;
    }
    barrier_if_needed(&context->vk, next->copies, &context->copy_hazards, (region[]){from, to}, 2,
                      1U << 1);
    context->vk.CmdCopyBuffer(next->copies, from.buffer, to.buffer, 1,
                              &(VkBufferCopy){from.offset, to.offset, from.bytes});
    return RT_OK;
}

static rt_status submit(rt_context *context, VkCommandBuffer commands, rt_error *error) {
    const submit_slot *next;
    RT_TRY(next_slot(context, &next, error));
    VkCommandBuffer list[2];
    VkSubmitInfo work = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .pCommandBuffers = list};
    if (context->is_copying) {
        context->is_copying = context->is_downloading = false;
        barrier_for_host(&context->vk, next->copies);
        RT_TRY(CALL(context, error, EndCommandBuffer, next->copies));
        list[work.commandBufferCount++] = next->copies;
    }
    if (commands != NULL) {
        list[work.commandBufferCount++] = commands;
    }
    RT_TRY(CALL(context, error, QueueSubmit, context->queue, 1, &work, next->fence));
    context->submitted++;
    return RT_OK;
}

/* A download is submitted apart, or a wait for it would be a wait for the next run too. */
rt_status queue_submit(rt_context *context, VkCommandBuffer commands, rt_error *error) {
    if (commands != NULL && context->is_downloading) {
        RT_TRY(remember(context, submit(context, NULL, error), error));
    }
    return remember(context, submit(context, commands, error), error);
}

rt_status queue_wait(rt_context *context, uint64_t serial, rt_error *error) {
    if (serial > context->submitted) {
        RT_TRY(queue_submit(context, NULL, error));
    }
    return finish_through(context, serial, error);
}

bool queue_drain(rt_context *context) {
    rt_error ignored;
    if (context->is_copying) {
        queue_submit(context, NULL, &ignored);
    }
    while (!context->is_hung && context->finished < context->submitted) {
        remember(context, finish_next(context, &ignored), &ignored);
    }
    return !context->is_hung;
}

void queue_linger(rt_context *context) {
    const uint64_t two_seconds = 2000000000;
    context->vk.WaitForFences(context->device, 1,
                              &context->submit_slots[context->submitted % SUBMIT_SLOTS].fence,
                              VK_TRUE, two_seconds);
}
