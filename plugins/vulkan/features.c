/* What a device has beyond the baseline, and asking for it: subgroups of a size that it keeps to,
 * and VK_KHR_cooperative_matrix. */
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

static void *chain(features *all, bool with_matrices) {
    all->matrices.type = FEATURES_TYPE;
    all->matrices.next = &all->older;
    all->older.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES;
    all->older.pNext = &all->newer;
    all->newer.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES;
    return with_matrices ? (void *)&all->matrices : &all->newer;
}

static void get_properties(const library *vk, const card *device, void *first) {
    vk->GetPhysicalDeviceProperties2(
        device->handle,
        &(VkPhysicalDeviceProperties2){.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                       .pNext = first});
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

/* Only two makers' extensions say. */
int64_t count_units(const library *vk, const card *device) {
    VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
    VkPhysicalDeviceShaderCorePropertiesAMD amd = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_AMD};
    if (has_extension(vk, device, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME)) {
        get_properties(vk, device, &nvidia);
    } else if (has_extension(vk, device, VK_AMD_SHADER_CORE_PROPERTIES_EXTENSION_NAME)) {
        get_properties(vk, device, &amd);
    }
    const int64_t told = nvidia.shaderSMCount + amd.shaderEngineCount *
                                                    amd.shaderArraysPerEngineCount *
                                                    amd.computeUnitsPerShaderArray;
    const VkPhysicalDeviceType type = device->properties.deviceType;
    return told > 0                                       ? told
           : type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 32
           : type == VK_PHYSICAL_DEVICE_TYPE_CPU          ? 0
                                                          : 8;
}

/* Drivers misreport the size, so only one that they must keep to will do. */
static uint32_t find_subgroup(const library *vk, const card *device, const features *has) {
    VkPhysicalDeviceVulkan13Properties sizes = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES};
    VkPhysicalDeviceVulkan11Properties usual = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES, .pNext = &sizes};
    get_properties(vk, device, &usual);
    const uint32_t size = usual.subgroupSize;
    const bool will_do =
        has->newer.subgroupSizeControl && has->newer.computeFullSubgroups &&
        (sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0 &&
        (usual.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT) != 0 &&
        size <= THREADS && sizes.maxComputeWorkgroupSubgroups >= 4 &&
        sizes.maxComputeWorkgroupSubgroups * (uint64_t)size >= THREADS;
    return will_do ? size : 0;
}

static bool suits_matrix_shaders(const card *device, const features *has) {
    enum { SHARED_BYTES = 21 << 10 }; /* for the smallest tiles */
    const VkPhysicalDeviceLimits *limits = &device->properties.limits;
    /* Mesa 26.2's software driver offers them at a size of 16 too, and then crashes compiling them.
     */
    const bool is_unsafe =
        device->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU && device->subgroup != 8;
    return device->subgroup > 0 && !is_unsafe && has->matrices.has_matrices &&
           has->older.shaderFloat16 && has->older.vulkanMemoryModel &&
           has->older.vulkanMemoryModelDeviceScope && has->newer.maintenance4 &&
           limits->maxComputeSharedMemorySize >= SHARED_BYTES &&
           limits->maxComputeWorkGroupSize[0] >= 4 * device->subgroup &&
           limits->maxComputeWorkGroupInvocations >= 4 * device->subgroup;
}

static bool is_side(uint32_t side) { return side == 8 || side == 16 || side == 32; }

static bool multiplies_halves(const matrix_shape *shape, uint32_t sums) {
    return shape->a == FLOAT16 && shape->b == FLOAT16 && shape->c == sums &&
           shape->result == sums && !shape->saturates && shape->scope == SUBGROUP_SCOPE;
}

static matrix_units find_matrix_units(const library *vk, const card *device) {
    enum { MOST = 256 };
    matrix_units best = {0};
    list_shapes *list = (list_shapes *)vk->GetInstanceProcAddr(
        vk->instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    matrix_shape shapes[MOST];
    for (size_t i = 0; i < MOST; i++) {
        shapes[i] = (matrix_shape){.type = SHAPE_TYPE};
    }
    uint32_t count = MOST;
    if (list == NULL || list(device->handle, &count, shapes) < 0) {
        return best;
    }
    for (const matrix_shape *at = shapes; at < shapes + count; at++) {
        if (multiplies_halves(at, FLOAT32) && is_side(at->m) && at->m <= 16 && is_side(at->n) &&
            is_side(at->k) && at->m * at->n * at->k > best.m * best.n * best.k) {
            best = (matrix_units){at->m, at->n, at->k, false};
        }
    }
    for (const matrix_shape *at = shapes; at < shapes + count; at++) {
        best.has_half_sums |= multiplies_halves(at, FLOAT16) && at->m == best.m && at->n == best.n;
    }
    return best;
}

void find_features(const library *vk, card *device) {
    if (device->properties.apiVersion < VK_API_VERSION_1_3) {
        return;
    }
    const bool offers_matrices =
        find_shader("linear_matrix") != NULL && has_extension(vk, device, EXTENSION);
    features has = {.matrices.next = NULL};
    vk->GetPhysicalDeviceFeatures2(
        device->handle,
        &(VkPhysicalDeviceFeatures2){.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                     .pNext = chain(&has, offers_matrices)});
    device->subgroup = find_subgroup(vk, device, &has);
    if (suits_matrix_shaders(device, &has)) {
        device->matrices = find_matrix_units(vk, device);
    }
}

/* Without subgroups, it asks for no feature and no extension. */
rt_status create_device(rt_context *context, rt_error *error) {
    const VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                           .queueFamilyIndex = context->card.queue_family,
                                           .queueCount = 1,
                                           .pQueuePriorities = &(const float){0.5F}};
    const bool has_matrices = context->card.matrices.m > 0;
    features needed = {.matrices = {.has_matrices = VK_TRUE},
                       .older = {.shaderFloat16 = VK_TRUE,
                                 .vulkanMemoryModel = VK_TRUE,
                                 .vulkanMemoryModelDeviceScope = VK_TRUE},
                       .newer = {.subgroupSizeControl = VK_TRUE,
                                 .computeFullSubgroups = VK_TRUE,
                                 .maintenance4 = has_matrices}};
    const VkDeviceCreateInfo wanted = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
        .pNext = context->card.subgroup > 0 ? chain(&needed, has_matrices) : NULL,
        .queueCreateInfoCount = 1,
        .pQueueCreateInfos = &queue,
        .enabledExtensionCount = has_matrices ? 1 : 0,
        .ppEnabledExtensionNames = (const char *const[]){EXTENSION}};
    VkDevice device;
    RT_TRY(CALL(context, error, CreateDevice, context->card.handle, &wanted, NULL, &device));
    context->device = device;
    return RT_OK;
}
