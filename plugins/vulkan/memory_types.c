#include "backend.h"

/* The host reads uncached memory very slowly. Beyond that, each kind keeps out of the small window
 * through which a discrete GPU shows the host its own memory. Among equals, the first has the
 * fewest other properties. */
int32_t choose_memory(const card *device, uint32_t allowed, bool for_host) {
    int32_t chosen = -1;
    int32_t best = 0;
    for (uint32_t i = 0; i < device->memory.memoryTypeCount; i++) {
        const VkMemoryPropertyFlags flags = device->memory.memoryTypes[i].propertyFlags;
        const bool is_local = (flags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT) != 0;
        const bool is_visible = (flags & VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT) != 0;
        const bool is_coherent = (flags & VK_MEMORY_PROPERTY_HOST_COHERENT_BIT) != 0;
        const bool is_cached = (flags & VK_MEMORY_PROPERTY_HOST_CACHED_BIT) != 0;
        const int32_t score = for_host
                                  ? (is_visible && is_coherent) * (1 + 2 * is_cached + !is_local)
                                  : is_local * (1 + !is_visible);
        if ((allowed >> i & 1U) != 0 && score > best) {
            chosen = (int32_t)i;
            best = score;
        }
    }
    return chosen;
}
