/* Memory on the device, and memory that the host sees too. */
#include "backend.h"

#include <stdlib.h>

static rt_status make_block(rt_context *context, uint64_t bytes, bool for_host, block *made,
                            rt_error *error) {
    const VkBufferUsageFlags by_shaders =
        VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT;
    const VkBufferCreateInfo wanted = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                       .size = (uint64_t)round_up((int64_t)bytes, RT_ALIGNMENT),
                                       .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                                VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                                                (for_host ? 0 : by_shaders)};
    VkBuffer buffer;
    RT_TRY(CALL(context, error, CreateBuffer, context->device, &wanted, NULL, &buffer));
    made->buffer = buffer;
    VkMemoryRequirements needs;
    context->vk.GetBufferMemoryRequirements(context->device, buffer, &needs);
    /* Vulkan promises every buffer a type of each kind. */
    const VkMemoryAllocateInfo allocation = {
        VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, NULL, needs.size,
        (uint32_t)choose_memory(&context->card, needs.memoryTypeBits, for_host)};
    VkDeviceMemory memory;
    RT_TRY(CALL(context, error, AllocateMemory, context->device, &allocation, NULL, &memory));
    made->memory = memory;
    return CALL(context, error, BindBufferMemory, context->device, buffer, memory, 0);
}

static void free_block(rt_context *context, const block *used) {
    if (queue_drain(context)) {
        context->vk.DestroyBuffer(context->device, used->buffer, NULL);
        context->vk.FreeMemory(context->device, used->memory, NULL);
    }
}

rt_status buffer_make(rt_context *context, uint64_t bytes, rt_buffer *buffer, rt_error *error) {
    const int64_t largest = (int64_t)context->card.largest;
    const size_t count = (size_t)divide_up((int64_t)bytes, largest);
    *buffer = (rt_buffer){calloc(count, sizeof(block)), 0};
    if (buffer->blocks == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    for (int64_t left = (int64_t)bytes; left > 0; left -= largest) {
        RT_TRY(make_block(context, (uint64_t)smaller(left, largest), false,
                          &buffer->blocks[buffer->count++], error));
    }
    return RT_OK;
}

void buffer_free(rt_context *context, rt_buffer *buffer) {
    for (size_t i = 0; i < buffer->count; i++) {
        free_block(context, &buffer->blocks[i]);
    }
    free(buffer->blocks);
}

/* It stops at the end of a block. */
region region_of(const rt_context *context, const rt_buffer *buffer, uint64_t offset,
                 uint64_t bytes) {
    const uint64_t largest = context->card.largest;
    const uint64_t left = largest - offset % largest;
    return (region){buffer->blocks[offset / largest].buffer, offset % largest,
                    bytes < left ? bytes : left};
}

rt_status vulkan_allocate(rt_context *context, uint64_t bytes, rt_buffer **buffer,
                          rt_error *error) {
    rt_buffer *made = malloc(sizeof *made);
    if (made == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    const rt_status status = buffer_make(context, bytes, made, error);
    if (status != RT_OK) {
        vulkan_release(context, made);
        return status;
    }
    *buffer = made;
    return RT_OK;
}

void vulkan_release(rt_context *context, rt_buffer *buffer) {
    if (buffer != NULL) {
        buffer_free(context, buffer);
        free(buffer);
    }
}

rt_status vulkan_host_allocate(rt_context *context, size_t bytes, rt_host_buffer **buffer,
                               void **memory, rt_error *error) {
    rt_host_buffer *made = calloc(1, sizeof *made);
    if (made == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    rt_status status = make_block(context, bytes, true, &made->block, error);
    if (status == RT_OK) {
        status = CALL(context, error, MapMemory, context->device, made->block.memory, 0,
                      VK_WHOLE_SIZE, 0, memory);
    }
    if (status != RT_OK) {
        vulkan_host_release(context, made);
        return status;
    }
    made->memory = *memory;
    *buffer = made;
    return RT_OK;
}

void vulkan_host_release(rt_context *context, rt_host_buffer *buffer) {
    if (buffer != NULL) {
        free_block(context, &buffer->block);
        free(buffer);
    }
}
