#include "hazards.h"

void barrier(const library *vk, VkCommandBuffer commands, hazards *pending) {
    const VkPipelineStageFlags stages =
        VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
    const VkAccessFlags writes = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
    const VkAccessFlags reads =
        VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_UNIFORM_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;
    const VkMemoryBarrier all = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, writes, writes | reads};
    vk->CmdPipelineBarrier(commands, stages, stages, 0, 1, &all, 0, NULL, 0, NULL);
    pending->count = 0;
}

static bool overlap(const region *a, const region *b) {
    return a->buffer == b->buffer && a->offset < b->offset + b->bytes &&
           b->offset < a->offset + a->bytes;
}

void barrier_if_needed(const library *vk, VkCommandBuffer commands, hazards *pending,
                       const region *regions, size_t count, uint32_t written) {
    bool is_needed = pending->count + count > MOST_HAZARDS;
    for (size_t old = 0; old < pending->count && !is_needed; old++) {
        for (size_t i = 0; i < count; i++) {
            const bool either_writes = pending->written[old] || (written >> i & 1U) != 0;
            is_needed =
                is_needed || (either_writes && overlap(&pending->regions[old], &regions[i]));
        }
    }
    if (is_needed) {
        barrier(vk, commands, pending);
    }
    for (size_t i = 0; i < count; i++) {
        pending->regions[pending->count] = regions[i];
        pending->written[pending->count++] = (written >> i & 1U) != 0;
    }
}

void barrier_for_host(const library *vk, VkCommandBuffer commands) {
    const VkMemoryBarrier copied = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL,
                                    VK_ACCESS_TRANSFER_WRITE_BIT, VK_ACCESS_HOST_READ_BIT};
    vk->CmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_HOST_BIT, 0,
                           1, &copied, 0, NULL, 0, NULL);
}
