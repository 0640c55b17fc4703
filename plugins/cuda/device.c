/* Finding, opening and closing a GPU. */
#include "backend.h"
#include "common/self_test.h"

#include <stdlib.h>

const rt_option option_kernels =
    RT_OPTION("kernels", .type = RT_OPTION_WORD, .fallback = "tuned", .words = "tuned|plain",
              .help = "plain is slow, and uses neither tensor cores nor cuBLASLt");
const rt_option option_cublas = RT_OPTION("cublas", .placeholder = "FILE",
                                          .help = "libcublasLt.so, if it is in no usual place");

enum { OLDEST_MAJOR = 8 };

static rt_status read_card(const driver_library *driver, int32_t index, card *found,
                           rt_error *error) {
    int count = 0;
    RT_TRY(DRIVER_CALL(driver, error, cuDeviceGetCount, &count));
    if (index >= count) {
        return RT_FAIL(error, RT_ERROR_UNAVAILABLE,
                       "there is no GPU %d; the driver finds %d, numbered from 0", index, count);
    }
    RT_TRY(DRIVER_CALL(driver, error, cuDeviceGet, &found->handle, index));
    RT_TRY(DRIVER_CALL(driver, error, cuDeviceGetName, found->name, (int)sizeof found->name,
                       found->handle));
    const struct {
        CUdevice_attribute attribute;
        int *value;
    } facts[] = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &found->major},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &found->minor},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &found->multiprocessors},
        {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, &found->cache_bytes},
    };
    for (size_t i = 0; i < sizeof facts / sizeof facts[0]; i++) {
        RT_TRY(DRIVER_CALL(driver, error, cuDeviceGetAttribute, facts[i].value, facts[i].attribute,
                           found->handle));
    }
    if (found->major < OLDEST_MAJOR) {
        return RT_FAIL(
            error, RT_ERROR_UNAVAILABLE,
            "%s has the architecture sm_%d%d, and rt's kernels need sm_80 (Ampere) or later",
            found->name, found->major, found->minor);
    }
    return RT_OK;
}

rt_status cuda_describe(const rt_device_request *request, rt_device_info *info, rt_error *error) {
    driver_library driver;
    card found;
    size_t total = 0;
    RT_TRY(driver_open(&driver, error));
    RT_TRY(read_card(&driver, request->index, &found, error));
    RT_TRY(DRIVER_CALL(&driver, error, cuDeviceTotalMem, &total, found.handle));
    snprintf(info->name, sizeof info->name, "%s", found.name);
    snprintf(info->detail, sizeof info->detail, "sm_%d%d, %d multiprocessors, CUDA %d.%d",
             found.major, found.minor, found.multiprocessors, driver.version / 1000,
             driver.version % 1000 / 10);
    info->rank = RT_RANK_NATIVE;
    info->precisions = 1U << RT_PRECISION_BF16 | 1U << RT_PRECISION_INT8;
    info->cache_precisions = 1U << RT_PRECISION_INT8;
    info->free_bytes = total;
    /* 4,096 on an H100: launches and the products' last waves are then a small part of a step. */
    info->best_rows =
        round_up(28 * (int64_t)found.multiprocessors, found.multiprocessors < 32 ? 16 : 1024);
    info->queue_depth = 8;
    info->joins_steps = true;
    info->widens_inputs = true;
    return RT_OK;
}

rt_status cuda_enter(rt_context *context, rt_error *error) {
    return CALL(context, error, cuCtxPushCurrent, context->context);
}

void cuda_leave(rt_context *context) {
    CUcontext left;
    context->driver.cuCtxPopCurrent(&left);
}

static rt_status load_kernels(rt_context *context, rt_error *error) {
    const card *device = &context->device;
    CUmodule module;
    const CUresult result = context->driver.cuModuleLoadData(&module, cuda_kernel_image);
    if (result == CUDA_ERROR_NO_BINARY_FOR_GPU || result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION ||
        result == CUDA_ERROR_JIT_COMPILER_NOT_FOUND ||
        result == CUDA_ERROR_JIT_COMPILATION_DISABLED) {
        return RT_FAIL(
            error, RT_ERROR_UNAVAILABLE,
            "%s has the architecture sm_%d%d, which this build does not know, and the driver "
            "cannot compile for it; that takes a driver for CUDA %d.%d with its PTX compiler",
            device->name, device->major, device->minor, CUDA_VERSION / 1000,
            CUDA_VERSION % 1000 / 10);
    }
    RT_TRY(driver_check(&context->driver, result, "cuModuleLoadData", error));
    context->kernels = module;
    return RT_OK;
}

static rt_status start_blas(rt_context *context, const rt_config *config, rt_error *error) {
    RT_TRY(blas_open(&context->blas, rt_config_get(config, "cuda", &option_cublas), error));
    cublasLtHandle_t handle;
    const cublasStatus_t status = context->blas.cublasLtCreate(&handle);
    if (status != CUBLAS_STATUS_SUCCESS) {
        return RT_FAIL(error, RT_ERROR_UNAVAILABLE, "cuBLASLt cannot start: %s",
                       context->blas.cublasLtGetStatusString(status));
    }
    context->products = handle;
    return RT_OK;
}

static rt_status equip(rt_context *context, const rt_config *config, rt_error *error) {
    RT_TRY(load_kernels(context, error));
    RT_TRY(CALL(context, error, cuStreamCreate, &context->stream, CU_STREAM_NON_BLOCKING));
    RT_TRY(cuda_allocate(context, WORKSPACE_BYTES, &context->workspace, error));
    for (size_t i = 0; i < 2; i++) {
        void *memory;
        RT_TRY(cuda_host_allocate(context, STAGING_BYTES, &context->staging[i], &memory, error));
    }
    if (rt_config_get(config, "cuda", &option_kernels).word != 0) {
        return RT_OK;
    }
    RT_TRY(start_blas(context, config, error));
    bool *tuned = context->tuned;
    const tuned_kernels parts[] = {
        {"norm, GLU and RoPE kernels", TRIALS_OF_ROWS, &tuned[TUNED_ROWS]},
        {"cuBLASLt products", TRIALS_OF_PRODUCTS, &tuned[TUNED_PRODUCTS]},
        {"decode attention kernels", TRIALS_OF_DECODE, &tuned[TUNED_DECODE]},
        {"flash attention kernels", TRIALS_OF_ATTENTION, &tuned[TUNED_FLASH]},
    };
    const tested_device device = {&cuda_backend,        context,           "cuda",
                                  context->device.name, context->observer, config};
    return self_test(&device, parts, TUNED_COUNT, error);
}

static rt_status start(rt_context *context, const rt_device_request *request, rt_error *error) {
    RT_TRY(driver_open(&context->driver, error));
    RT_TRY(read_card(&context->driver, request->index, &context->device, error));
    CUcontext retained;
    RT_TRY(CALL(context, error, cuDevicePrimaryCtxRetain, &retained, context->device.handle));
    context->context = retained;
    RT_TRY(cuda_enter(context, error));
    const rt_status status = equip(context, request->config, error);
    cuda_leave(context);
    return status;
}

rt_status cuda_open(const rt_device_request *request, rt_context **context, rt_error *error) {
    rt_context *made = calloc(1, sizeof *made);
    if (made == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    made->observer = request->observer;
    const rt_status status = start(made, request, error);
    if (status != RT_OK) {
        cuda_close(made);
        return status;
    }
    *context = made;
    return RT_OK;
}

static void unequip(rt_context *context) {
    cuda_host_release(context, context->staging[0]);
    cuda_host_release(context, context->staging[1]);
    cuda_release(context, context->workspace);
    if (context->products != NULL) {
        context->blas.cublasLtDestroy(context->products);
    }
    if (context->stream != NULL) {
        context->driver.cuStreamDestroy(context->stream);
    }
    if (context->kernels != NULL) {
        context->driver.cuModuleUnload(context->kernels);
    }
}

void cuda_close(rt_context *context) {
    rt_error ignored;
    if (context->context != NULL) {
        if (cuda_enter(context, &ignored) == RT_OK) {
            unequip(context);
            cuda_leave(context);
        }
        context->driver.cuDevicePrimaryCtxRelease(context->device.handle);
    }
    free(context);
}
