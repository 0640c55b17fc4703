#include "library.h"

#include "common/missing.h"

#include <dlfcn.h>
#include <string.h>

rt_status vulkan_check(VkResult result, const char *name, rt_error *error) {
    switch (result) {
    case VK_SUCCESS:
    case VK_INCOMPLETE:
        return RT_OK;
    case VK_ERROR_OUT_OF_HOST_MEMORY:
        return RT_FAIL_MEMORY(error);
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
        return RT_FAIL(error, RT_ERROR_MEMORY, "the GPU is out of memory");
    case VK_ERROR_DEVICE_LOST:
        return RT_FAIL(error, RT_ERROR_UNAVAILABLE,
                       "the GPU was lost in %s; if its watchdog reset it, lower submission_ms in "
                       "[vulkan]",
                       name);
    default:
        return RT_FAIL(error, RT_ERROR_INTERNAL, "the GPU failed in %s with Vulkan's error %d",
                       name, (int)result);
    }
}

static rt_status make_instance(library *vk, rt_error *error) {
    const PFN_vkCreateInstance create =
        (PFN_vkCreateInstance)vk->GetInstanceProcAddr(NULL, "vkCreateInstance");
    /* The version is the highest that rt may use. A device of 1.1 will do. */
    const VkApplicationInfo about = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                     .pApplicationName = "rt",
                                     .apiVersion = VK_API_VERSION_1_3};
    const VkInstanceCreateInfo wanted = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                         .pApplicationInfo = &about};
    VkInstance instance;
    const VkResult result = create(&wanted, NULL, &instance);
    if (result == VK_ERROR_INCOMPATIBLE_DRIVER) {
        return RT_FAIL(error, RT_ERROR_UNAVAILABLE, "this machine has no Vulkan driver");
    }
    if (vulkan_check(result, "vkCreateInstance", error) != RT_OK) {
        return RT_FAIL(error, RT_ERROR_UNAVAILABLE, "Vulkan cannot start: %s", error->message);
    }
    vk->instance = instance;
    return RT_OK;
}

rt_status library_open(library *vk, rt_error *error) {
    *vk = (library){.instance = NULL};
    void *loader = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
    void *symbol = loader != NULL ? dlsym(loader, "vkGetInstanceProcAddr") : NULL;
    if (symbol == NULL) {
        return fail_missing("Vulkan loader", "libvulkan.so.1", error);
    }
    memcpy(&vk->GetInstanceProcAddr, &symbol, sizeof symbol);
    if (vk->GetInstanceProcAddr(NULL, "vkEnumerateInstanceVersion") == NULL) {
        return RT_FAIL(error, RT_ERROR_UNAVAILABLE, "the Vulkan loader is older than 1.1");
    }
    RT_TRY(make_instance(vk, error));
#define VULKAN_RESOLVE(name)                                                                       \
    vk->name = (PFN_vk##name)vk->GetInstanceProcAddr(vk->instance, "vk" #name);
    VULKAN_FUNCTIONS(VULKAN_RESOLVE)
    return RT_OK;
}

void library_close(library *vk) {
    if (vk->instance != NULL) {
        vk->DestroyInstance(vk->instance, NULL);
    }
}
