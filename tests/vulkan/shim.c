/* Stands in for libvulkan.so.1, passes calls on to the real one, and makes the device seem
 * otherwise. docs/testing.md lists its settings. */
#include "library.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static library real;

static const char *setting(const char *name) {
    const char *value = getenv(name);
    return value != NULL ? value : "";
}

static uint64_t number(const char *name) { return strtoull(setting(name), NULL, 10); }

static void trace(const char *name, uint64_t value) {
    static FILE *file;
    if (file == NULL && getenv("RT_SHIM_TRACE") != NULL) {
        file = fopen(setting("RT_SHIM_TRACE"), "we");
    }
    if (file != NULL) {
        fprintf(file, "%s %llu\n", name, (unsigned long long)value);
    }
}

static void require(bool condition, const char *fault) {
    if (!condition) {
        fprintf(stderr, "shim: %s\n", fault);
        _Exit(70);
    }
}

/* Made-up devices. RT_SHIM_DEVICES has a letter for each, and a handle points to its letter. */

static VkPhysicalDevice only;

static const char *device_kinds(void) {
    return getenv("RT_SHIM_DEVICES") != NULL ? setting("RT_SHIM_DEVICES") : "s";
}

static size_t place_of(VkPhysicalDevice device) {
    return (size_t)((const char *)device - device_kinds());
}

/* RT_SHIM_BUSES has a digit for each device, or a - if its driver gives no PCI address. */
static bool has_bus(VkPhysicalDevice device) {
    return getenv("RT_SHIM_BUSES") == NULL || setting("RT_SHIM_BUSES")[place_of(device)] != '-';
}

static uint32_t bus_of(VkPhysicalDevice device) {
    return getenv("RT_SHIM_BUSES") != NULL && has_bus(device)
               ? (uint32_t)(setting("RT_SHIM_BUSES")[place_of(device)] - '0')
               : (uint32_t)place_of(device);
}

static VkResult EnumeratePhysicalDevices(VkInstance instance, uint32_t *count,
                                         VkPhysicalDevice *devices) {
    const char *kinds = device_kinds();
    const VkResult result = real.EnumeratePhysicalDevices(instance, &(uint32_t){1}, &only);
    for (*count = 0; kinds[*count] != '\0'; ++*count) {
        devices[*count] = (VkPhysicalDevice)&kinds[*count];
    }
    return result;
}

static void GetPhysicalDeviceProperties(VkPhysicalDevice device,
                                        VkPhysicalDeviceProperties *facts) {
    const char kind = *(const char *)device;
    real.GetPhysicalDeviceProperties(only, facts);
    snprintf(facts->deviceName, sizeof facts->deviceName, "Card %c", kind);
    if (getenv("RT_SHIM_BUSES") != NULL) {
        snprintf(facts->deviceName, sizeof facts->deviceName, "Card %c%u", kind, bus_of(device));
    }
    if (kind != 's') {
        facts->vendorID = kind == 'a' ? 0x1002 : kind == 'i' ? 0x8086 : 0x10DE;
        facts->deviceType = kind == 'i' ? VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU
                                        : VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    }
    if (number("RT_SHIM_FEATURES") == 0) {
        facts->apiVersion = kind == 'o' ? VK_API_VERSION_1_0 : VK_API_VERSION_1_1;
    }
    if (getenv("RT_SHIM_TIMESTAMP_BITS") != NULL) {
        facts->limits.timestampPeriod = 250;
    }
    if (number("RT_SHIM_RANGE") > 0) {
        facts->limits.maxStorageBufferRange = (uint32_t)number("RT_SHIM_RANGE");
    }
}

static VkResult EnumerateDeviceExtensionProperties(VkPhysicalDevice device, const char *layer,
                                                   uint32_t *count, VkExtensionProperties *all) {
    const VkResult result = real.EnumerateDeviceExtensionProperties(only, layer, count, all);
    if (has_bus(device)) {
        all[(*count)++] = (VkExtensionProperties){VK_EXT_PCI_BUS_INFO_EXTENSION_NAME, 2};
    }
    if (number("RT_SHIM_UNITS") > 0) {
        all[(*count)++] = (VkExtensionProperties){VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME, 1};
    }
    return result;
}

/* The bytes of a UUID count up from 16 times the bus. */
static void identify(VkPhysicalDevice device, VkPhysicalDeviceIDProperties *ids) {
    for (uint32_t i = 0; i < VK_UUID_SIZE; i++) {
        ids->deviceUUID[i] = (uint8_t)(16 * bus_of(device) + i);
    }
    if (ids->pNext != NULL) {
        require(has_bus(device), "the driver gives no PCI address");
        ((VkPhysicalDevicePCIBusInfoPropertiesEXT *)ids->pNext)->pciBus = bus_of(device);
    }
}

static void GetPhysicalDeviceProperties2(VkPhysicalDevice device,
                                         VkPhysicalDeviceProperties2 *facts) {
    const VkStructureType asked = ((VkBaseOutStructure *)facts->pNext)->sType;
    if (asked == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES) {
        identify(device, facts->pNext);
        return;
    }
    if (asked == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV) {
        ((VkPhysicalDeviceShaderSMBuiltinsPropertiesNV *)facts->pNext)->shaderSMCount =
            (uint32_t)number("RT_SHIM_UNITS");
        return;
    }
    real.GetPhysicalDeviceProperties2(only, facts);
    if (asked == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES &&
        number("RT_SHIM_ALLOCATION") > 0) {
        ((VkPhysicalDeviceMaintenance3Properties *)facts->pNext)->maxMemoryAllocationSize =
            number("RT_SHIM_ALLOCATION");
    }
}

/* RT_SHIM_TIMESTAMP_BITS makes up a clock of that many bits, which wraps in every run and gives
 * each step 1000 ticks of 250 ns. */

static bool has_own_clock(void) { return getenv("RT_SHIM_TIMESTAMP_BITS") != NULL; }

static void GetPhysicalDeviceQueueFamilyProperties(VkPhysicalDevice device, uint32_t *count,
                                                   VkQueueFamilyProperties *families) {
    (void)device;
    real.GetPhysicalDeviceQueueFamilyProperties(only, count, families);
    for (uint32_t i = 0; families != NULL && has_own_clock() && i < *count; i++) {
        families[i].timestampValidBits = (uint32_t)number("RT_SHIM_TIMESTAMP_BITS");
    }
}

static VkResult GetQueryPoolResults(VkDevice device, VkQueryPool pool, uint32_t first,
                                    uint32_t count, size_t bytes, void *data, VkDeviceSize stride,
                                    VkQueryResultFlags flags) {
    const VkResult result =
        real.GetQueryPoolResults(device, pool, first, count, bytes, data, stride, flags);
    const uint64_t bits = number("RT_SHIM_TIMESTAMP_BITS");
    require(!has_own_clock() || bits > 0, "the queue has no timestamps");
    for (uint64_t i = 0; bits > 0 && i < count; i++) {
        ((uint64_t *)data)[i] = (1000 * i + (UINT64_MAX - 500)) & UINT64_MAX >> (64 - bits);
    }
    return result;
}

/* Limits and faults */

static VkResult AllocateMemory(VkDevice device, const VkMemoryAllocateInfo *wanted,
                               const VkAllocationCallbacks *callbacks, VkDeviceMemory *memory) {
    const uint64_t most = number("RT_SHIM_ALLOCATION");
    require(most == 0 || wanted->allocationSize <= most, "an allocation is too large");
    trace("allocated", wanted->allocationSize);
    return real.AllocateMemory(device, wanted, callbacks, memory);
}

static void UpdateDescriptorSets(VkDevice device, uint32_t count,
                                 const VkWriteDescriptorSet *writes, uint32_t copy_count,
                                 const VkCopyDescriptorSet *copies) {
    const uint64_t most = number("RT_SHIM_RANGE");
    for (uint32_t i = 0; i < count && most > 0; i++) {
        require(writes[i].pBufferInfo->range <= most, "a binding is too large");
    }
    real.UpdateDescriptorSets(device, count, writes, copy_count, copies);
}

static VkResult CreatePipelineCache(VkDevice device, const VkPipelineCacheCreateInfo *saved,
                                    const VkAllocationCallbacks *callbacks,
                                    VkPipelineCache *cache) {
    trace("cached", saved->initialDataSize);
    return real.CreatePipelineCache(device, saved, callbacks, cache);
}

static VkResult WaitForFences(VkDevice device, uint32_t count, const VkFence *fences, VkBool32 all,
                              uint64_t timeout) {
    require(timeout < UINT64_C(1000000000000), "a wait has no real limit");
    return real.WaitForFences(device, count, fences, all, timeout);
}

static void CmdPipelineBarrier(VkCommandBuffer commands, VkPipelineStageFlags from,
                               VkPipelineStageFlags to, VkDependencyFlags flags, uint32_t count,
                               const VkMemoryBarrier *barriers, uint32_t buffer_count,
                               const VkBufferMemoryBarrier *buffers, uint32_t image_count,
                               const VkImageMemoryBarrier *images) {
    trace("barrier", 0);
    if (number("RT_SHIM_NO_BARRIERS") == 0) {
        real.CmdPipelineBarrier(commands, from, to, flags, count, barriers, buffer_count, buffers,
                                image_count, images);
    }
}

/* The shader of RT_SHIM_IDLE bytes does nothing. */

enum { MOST_IDLE = 64 };
static VkPipeline idle[MOST_IDLE];
static size_t idle_count, last_bytes;
static bool is_idle;

static VkResult CreateShaderModule(VkDevice device, const VkShaderModuleCreateInfo *code,
                                   const VkAllocationCallbacks *callbacks, VkShaderModule *module) {
    last_bytes = code->codeSize;
    trace("shader", last_bytes);
    return real.CreateShaderModule(device, code, callbacks, module);
}

static VkResult CreateComputePipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                                       const VkComputePipelineCreateInfo *wanted,
                                       const VkAllocationCallbacks *callbacks, VkPipeline *made) {
    const VkResult result =
        real.CreateComputePipelines(device, cache, count, wanted, callbacks, made);
    if (last_bytes == number("RT_SHIM_IDLE") && idle_count < MOST_IDLE) {
        idle[idle_count++] = *made;
    }
    return result;
}

static void CmdBindPipeline(VkCommandBuffer commands, VkPipelineBindPoint point, VkPipeline used) {
    is_idle = false;
    for (size_t i = 0; i < idle_count; i++) {
        is_idle = is_idle || idle[i] == used;
    }
    real.CmdBindPipeline(commands, point, used);
}

static void CmdDispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
    trace("dispatch", x);
    real.CmdDispatch(commands, is_idle ? 0 : x, y, z);
}

/* The functions below take at most six integers or pointers, so one signature serves to pass them
 * on. */

typedef VkResult any_function(void *a, void *b, void *c, void *d, void *e, void *f);

static VkResult pass_on(const char *name, PFN_vkVoidFunction function, void *const given[6]) {
    static uint64_t calls;
    trace(name, 0);
    if (strcmp(name, setting("RT_SHIM_FAIL")) == 0 && ++calls == number("RT_SHIM_FAIL_AT")) {
        const VkResult result = (VkResult)strtol(setting("RT_SHIM_RESULT"), NULL, 10);
        if (strcmp(name, "vkWaitForFences") == 0) {
            /* A lost device has nothing running. */
            ((any_function *)function)(given[0], given[1], given[2], given[3], given[4], given[5]);
        }
        return result;
    }
    return ((any_function *)function)(given[0], given[1], given[2], given[3], given[4], given[5]);
}

/* clang-format off */
#define ON_THE_ONLY_DEVICE(X) \
    X(GetPhysicalDeviceMemoryProperties2) X(GetPhysicalDeviceFeatures2) X(CreateDevice)
#define MAY_FAIL(X) \
    X(QueueSubmit) X(CreateFence) X(ResetFences) X(CreateBuffer) X(BindBufferMemory) X(MapMemory) \
    X(CreateCommandPool) X(AllocateCommandBuffers) X(BeginCommandBuffer) X(EndCommandBuffer) \
    X(CreateDescriptorSetLayout) X(CreateDescriptorPool) X(AllocateDescriptorSets) X(CreatePipelineLayout) \
    X(CreateQueryPool)
#define CHANGED_AND_MAY_FAIL(X) \
    X(AllocateMemory) X(CreatePipelineCache) X(WaitForFences) X(CreateShaderModule) X(CreateComputePipelines)
#define CHANGED(X) \
    X(EnumeratePhysicalDevices) X(GetPhysicalDeviceProperties) X(GetPhysicalDeviceProperties2) \
    X(UpdateDescriptorSets) X(CmdPipelineBarrier) X(CmdBindPipeline) X(CmdDispatch) \
    X(GetPhysicalDeviceQueueFamilyProperties) X(GetQueryPoolResults) X(EnumerateDeviceExtensionProperties)
/* clang-format on */

#define WRAP(name, function, first)                                                                \
    static VkResult wrapped_##name(void *a, void *b, void *c, void *d, void *e, void *f) {         \
        (void)a;                                                                                   \
        return pass_on("vk" #name, (PFN_vkVoidFunction)(function),                                 \
                       (void *[]){first, b, c, d, e, f});                                          \
    }
#define WRAP_ON_THE_ONLY_DEVICE(name) WRAP(name, real.name, only)
#define WRAP_REAL(name) WRAP(name, real.name, a)
#define WRAP_CHANGED(name) WRAP(name, name, a)
ON_THE_ONLY_DEVICE(WRAP_ON_THE_ONLY_DEVICE)
MAY_FAIL(WRAP_REAL)
CHANGED_AND_MAY_FAIL(WRAP_CHANGED)

/* The headers may be older than this function. */
static PFN_vkVoidFunction list_matrices;
WRAP(ListMatrices, list_matrices, only)

__attribute__((visibility("default"))) PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance,
                                                                                const char *name);

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *name) {
    void *symbol = dlsym(dlopen(REAL_LOADER, RTLD_NOW | RTLD_LOCAL), "vkGetInstanceProcAddr");
    memcpy(&real.GetInstanceProcAddr, &symbol, sizeof symbol);
    const PFN_vkVoidFunction found = real.GetInstanceProcAddr(instance, name);
    if (strcmp(name, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR") == 0) {
        list_matrices = found;
        return (PFN_vkVoidFunction)wrapped_ListMatrices;
    }
#define REPLACE(own, with)                                                                         \
    if (strcmp(name, "vk" #own) == 0) {                                                            \
        real.own = (PFN_vk##own)found;                                                             \
        return (PFN_vkVoidFunction)(with);                                                         \
    }
#define BY_WRAPPED(own) REPLACE(own, wrapped_##own)
#define BY_CHANGED(own) REPLACE(own, own)
    ON_THE_ONLY_DEVICE(BY_WRAPPED)
    MAY_FAIL(BY_WRAPPED)
    CHANGED_AND_MAY_FAIL(BY_WRAPPED)
    CHANGED(BY_CHANGED)
    return found;
}
