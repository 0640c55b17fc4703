/* VK_KHR_cooperative_matrix: whether a device has what linear needs, and asking for it. */
#include "backend.h"

#include <stdlib.h>

#define EXTENSION "VK_KHR_cooperative_matrix"

/* The extension's own structs and numbers, since the headers may be older than it. */
enum { FEATURES_TYPE = 1000506000, SHAPE_TYPE = 1000506001 };
enum { FLOAT16 = 0, FLOAT32 = 1, SUBGROUP_SCOPE = 3 };

typedef struct matrix_features {
    uint32_t type;
    void *next;
    VkBool32 has_matrices, has_robust_access;
} matrix_features;

typedef struct matrix_shape { /* NOLINT(clang-analyzer-optin.performance.Padding) */
    uint32_t type;
    void *next;
    uint32_t m, n, k;
    uint32_t a, b, c, result;
    VkBool32 saturates;
    uint32_t scope;
} matrix_shape;

typedef VkResult list_shapes(VkPhysicalDevice device, uint32_t *count, matrix_shape *shapes);

typedef struct features {
    matrix_features matrices;
    VkPhysicalDeviceVulkan12Features older;
    VkPhysicalDeviceVulkan13Features newer;
} features;

static void *chain(features *all) {
    all->matrices.type = FEATURES_TYPE;
    all->matrices.next = &all->older;
    all->older.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES;
    all->older.pNext = &all->newer;
    all->newer.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES;
    return &all->matrices;
}

bool has_extension(const library *vk, const card *device, const char *name) {
    enum { MOST = 1024 };
    uint32_t count = MOST;
    VkExtensionProperties *all = malloc(MOST * sizeof *all);
    const bool is_listed = all != NULL && vk->EnumerateDeviceExtensionProperties(
                                              device->handle, NULL, &count, all) >= 0;
    bool has = false;
    for (uint32_t i = 0; is_listed && i < count; i++) {
        has = has || strcmp(all[i].extensionName, name) == 0;
    }
    free(all);
    return has;
}

/* The size that the shader's four subgroups will be held to, or 0. */
static uint32_t subgroup_size(const library *vk, const card *device) {
    enum { SHARED_BYTES = 19 << 10, WIDEST_SUBGROUP = 64 };
    features has = {.matrices.next = NULL};
    vk->GetPhysicalDeviceFeatures2(
        device->handle,
        &(VkPhysicalDeviceFeatures2){.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                     .pNext = chain(&has)});
    VkPhysicalDeviceVulkan13Properties sizes = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES};
    VkPhysicalDeviceVulkan11Properties usual = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES, .pNext = &sizes};
    vk->GetPhysicalDeviceProperties2(
        device->handle,
        &(VkPhysicalDeviceProperties2){.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                       .pNext = &usual});
    const VkPhysicalDeviceLimits *limits = &device->properties.limits;
    const bool will_do =
        has.matrices.has_matrices && has.older.shaderFloat16 && has.older.vulkanMemoryModel &&
        has.older.vulkanMemoryModelDeviceScope && has.newer.subgroupSizeControl &&
        has.newer.computeFullSubgroups && has.newer.maintenance4 &&
        (sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0 &&
        sizes.maxComputeWorkgroupSubgroups >= 4 && usual.subgroupSize <= WIDEST_SUBGROUP &&
        limits->maxComputeSharedMemorySize >= SHARED_BYTES &&
        limits->maxComputeWorkGroupSize[0] >= 4 * usual.subgroupSize &&
        limits->maxComputeWorkGroupInvocations >= 4 * usual.subgroupSize;
    /* Mesa 26.2's software driver offers them at a size of 16 too, and then crashes compiling them.
     */
    const bool is_unsafe =
        device->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU && usual.subgroupSize != 8;
    return will_do && !is_unsafe ? usual.subgroupSize : 0;
}

static bool is_side(uint32_t side) { return side == 8 || side == 16 || side == 32; }

matrix_units find_matrix_units(const library *vk, const card *device) {
    enum { MOST = 256 };
    matrix_units best = {0};
    if (find_shader("linear_matrix") == NULL ||
        device->properties.apiVersion < VK_API_VERSION_1_3 ||
        !has_extension(vk, device, EXTENSION)) {
        return best;
    }
    list_shapes *list = (list_shapes *)vk->GetInstanceProcAddr(
        vk->instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    const uint32_t subgroup = subgroup_size(vk, device);
    matrix_shape shapes[MOST];
    for (size_t i = 0; i < MOST; i++) {
        shapes[i] = (matrix_shape){.type = SHAPE_TYPE};
    }
    uint32_t count = MOST;
    if (list == NULL || subgroup == 0 || list(device->handle, &count, shapes) < 0) {
        return best;
    }
    for (const matrix_shape *at = shapes; at < shapes + count; at++) {
        if (at->a == FLOAT16 && at->b == FLOAT16 && at->c == FLOAT32 && at->result == FLOAT32 &&
            !at->saturates && at->scope == SUBGROUP_SCOPE && is_side(at->m) && at->m <= 16 &&
            is_side(at->n) && is_side(at->k) && at->m * at->n * at->k > best.m * best.n * best.k) {
            best = (matrix_units){at->m, at->n, at->k, subgroup};
        }
    }
    return best;
}

/* Without matrix units, it asks for no feature and no extension. */
rt_status create_device(rt_context *context, rt_error *error) {
    const VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                           .queueFamilyIndex = context->card.queue_family,
                                           .queueCount = 1,
                                           .pQueuePriorities = &(const float){0.5F}};
    features needed = {.matrices = {.has_matrices = VK_TRUE},
                       .older = {.shaderFloat16 = VK_TRUE,
                                 .vulkanMemoryModel = VK_TRUE,
                                 .vulkanMemoryModelDeviceScope = VK_TRUE},
                       .newer = {.subgroupSizeControl = VK_TRUE,
                                 .computeFullSubgroups = VK_TRUE,
                                 .maintenance4 = VK_TRUE}};
    const bool has_matrices = context->card.matrices.m > 0;
    const VkDeviceCreateInfo wanted = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                       .pNext = has_matrices ? chain(&needed) : NULL,
                                       .queueCreateInfoCount = 1,
                                       .pQueueCreateInfos = &queue,
                                       .enabledExtensionCount = has_matrices ? 1 : 0,
                                       .ppEnabledExtensionNames = (const char *const[]){EXTENSION}};
    VkDevice device;
    RT_TRY(CALL(context, error, CreateDevice, context->card.handle, &wanted, NULL, &device));
    context->device = device;
    return RT_OK;
}
