/* Barriers, only where a command touches bytes that one since the last barrier wrote, or writes
 * bytes that one read. */
#ifndef RT_VULKAN_HAZARDS_H
#define RT_VULKAN_HAZARDS_H

#include "library.h"

#include <stdbool.h>

typedef struct region {
    VkBuffer buffer;
    uint64_t offset, bytes;
} region;

enum { MOST_HAZARDS = 128 };

typedef struct hazards {
    region regions[MOST_HAZARDS];
    bool written[MOST_HAZARDS];
    size_t count;
} hazards;

/* Orders all earlier copies and dispatches, in any submission, before all later ones. */
void barrier(const library *vk, VkCommandBuffer commands, hazards *pending);

/* Call it before a command that uses these regions, and writes those whose bits are in `written`.
 */
void barrier_if_needed(const library *vk, VkCommandBuffer commands, hazards *pending,
                       const region *regions, size_t count, uint32_t written);

/* Lets the host see what earlier copies wrote. */
void barrier_for_host(const library *vk, VkCommandBuffer commands);

#endif
