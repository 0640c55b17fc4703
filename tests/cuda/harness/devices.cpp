/* The driver's functions for devices, contexts, modules and launches. */
#include "api.hpp"

#include <cstdio>
#include <cstring>
#include <dlfcn.h>
#include <map>
#include <vector>

using namespace harness;

namespace {

bool is_initialised;
int retained, objects;
thread_local int pushed;

int architecture() {
    static const int number = (int)setting("ARCHITECTURE", 90);
    return number;
}

/* For a block, by the table of compute capabilities in the CUDA programming guide */
int most_shared_bytes() {
    static const std::map<int, int> kilobytes = {{70, 96}, {75, 64}, {80, 163}, {90, 227}};
    const auto found = kilobytes.find(architecture());
    return (int)setting("SHARED_BYTES", (found != kilobytes.end() ? found->second : 99) << 10);
}

template <typename T> T field(const char *bytes, size_t offset) {
    T value;
    memcpy(&value, bytes + offset, sizeof value);
    return value;
}

/* Machine code runs within its major version, and PTX on anything later. */
CUresult check_image(const char *image) {
    enum { PTX = 1, MACHINE_CODE = 2 };
    if (field<uint32_t>(image, 0) != 0xBA55ED50) {
        return CUDA_ERROR_INVALID_IMAGE;
    }
    CUresult result = CUDA_ERROR_NO_BINARY_FOR_GPU;
    const char *entry = image + field<uint16_t>(image, 6);
    for (const char *end = entry + field<uint64_t>(image, 8); entry < end;
         entry += field<uint32_t>(entry, 4) + field<uint64_t>(entry, 8)) {
        const int kind = field<uint16_t>(entry, 0);
        const int built_for = field<int>(entry, 28);
        if (kind == MACHINE_CODE && built_for / 10 == architecture() / 10 &&
            built_for <= architecture()) {
            return CUDA_SUCCESS;
        }
        if (kind == PTX && built_for <= architecture()) {
            result = getenv("CUDA_DISABLE_PTX_JIT") != nullptr ? CUDA_ERROR_JIT_COMPILATION_DISABLED
                                                               : CUDA_SUCCESS;
        }
    }
    return result;
}

} // namespace

void harness::require_context(const char *function) {
    if (pushed == 0) {
        fault("%s with no context current", function);
    }
}

void harness::require_ampere(const char *feature) {
    if (architecture() < 80) {
        fault("%s needs Ampere, and this is sm_%d", feature, architecture());
    }
}

void harness::count_object(int change) { objects += change; }

CUresult cuDriverGetVersion(int *version) {
    *version = (int)setting("DRIVER", CUDA_VERSION);
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult, const char **name) {
    *name = "CUDA_ERROR_PLANTED";
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult, const char **words) {
    *words = "a failure in the harness";
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned) {
    MAY_FAIL();
    is_initialised = setting("DEVICES", 1) > 0;
    return is_initialised ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDeviceGetCount(int *count) {
    MAY_FAIL();
    *count = (int)setting("DEVICES", 1);
    return is_initialised ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    MAY_FAIL();
    *device = ordinal;
    return ordinal < setting("DEVICES", 1) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice) {
    MAY_FAIL();
    snprintf(name, (size_t)size, "%s",
             setting("NAME").empty() ? "rt's test harness" : setting("NAME").c_str());
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice) {
    MAY_FAIL();
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        *value = architecture() / 10;
        break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        *value = architecture() % 10;
        break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        *value = (int)setting("MULTIPROCESSORS", 2);
        break;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE:
        *value = 8 << 10;
        break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
        *value = most_shared_bytes();
        break;
    default:
        fault("the harness has no attribute %d", attribute);
    }
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice) {
    MAY_FAIL();
    retained++;
    *context = (CUcontext)&retained;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice) {
    /* Whoever could not make the context current could not free anything either. */
    if (--retained == 0 && (objects != 0 || pushed != 0) && !has_crashed() &&
        setting("FAIL").find("cuCtxPush") != 0) {
        fault("the context ends with %d objects not freed, and pushed %d times", objects, pushed);
    }
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    MAY_FAIL();
    if (context != (CUcontext)&retained || retained == 0) {
        fault("%s of a context that is not retained", __func__);
    }
    pushed++;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    require_context(__func__);
    pushed--;
    *context = (CUcontext)&retained;
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    IN_CONTEXT();
    const std::string replacements = setting("KERNELS");
    if (!replacements.empty() && dlopen(replacements.c_str(), RTLD_NOW | RTLD_LOCAL) == nullptr) {
        fault("%s", dlerror());
    }
    const CUresult result = check_image((const char *)image);
    count_object(result == CUDA_SUCCESS ? 1 : 0);
    *module = (CUmodule)image;
    return result;
}

CUresult cuModuleUnload(CUmodule) {
    begin_freeing(__func__);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule, const char *name) {
    IN_CONTEXT();
    kernel *code = find_kernel(name);
    if (code == nullptr || code->oldest_architecture > architecture()) {
        return CUDA_ERROR_NOT_FOUND;
    }
    *function = (CUfunction)code;
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    IN_CONTEXT();
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES ||
        value > most_shared_bytes()) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    ((kernel *)function)->most_shared_bytes = (unsigned)value;
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned threads, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **extra) {
    IN_CONTEXT();
    const kernel *code = (const kernel *)function;
    if (grid_x == 0 || grid_x > INT32_MAX || grid_y == 0 || grid_y > 65535 || threads == 0 ||
        threads > code->most_threads || shared_bytes > code->most_shared_bytes) {
        fault("%s is launched past its limits: (%u, %u) blocks of %u threads and %u bytes",
              code->name, grid_x, grid_y, threads, shared_bytes);
    }
    if (grid_z != 1 || block_y != 1 || block_z != 1 || threads % LANES != 0 ||
        parameters != nullptr || extra[0] != CU_LAUNCH_PARAM_BUFFER_POINTER ||
        extra[2] != CU_LAUNCH_PARAM_BUFFER_SIZE || extra[4] != CU_LAUNCH_PARAM_END) {
        fault("%s is launched in a form that the harness lacks", code->name);
    }
    if (*(size_t *)extra[3] != code->argument_bytes) {
        fault("%s is launched with another kernel's arguments", code->name);
    }
    const std::vector<char> arguments((char *)extra[1], (char *)extra[1] + code->argument_bytes);
    enqueue(stream, code->name, [=] {
        run_grid(*code, {grid_x, grid_y, 1}, threads, shared_bytes, arguments.data());
    });
    return CUDA_SUCCESS;
}
