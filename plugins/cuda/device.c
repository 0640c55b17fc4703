/* Finding, opening and closing a GPU. */
#include "backend.h"
#include "cudnn/attention.h"

#include <stdlib.h>

static const rt_option option_kernels =
    RT_OPTION("kernels", .type = RT_OPTION_WORD, .fallback = "tuned", .words = "tuned|plain",
              .help = "plain is slow, and uses neither tensor cores nor cuBLASLt");
static const rt_option option_without = RT_OPTION(
    "without", .placeholder = "NAME,...", .help = "leave out the kernels whose names start so");
static const rt_option option_self_test =
    RT_OPTION("self_test", .type = RT_OPTION_FLAG, .placeholder = "yes|no", .fallback = "yes",
              .help = "test and time each kernel on first use; no takes the first that suits");
static const rt_option option_trial_seconds = RT_OPTION(
    "trial_seconds", .type = RT_OPTION_NUMBER, .placeholder = "S", .fallback = "30", .most = 1e6,
    .help = "how long a kernel may run in its self-test before it counts as hung");
static const rt_option option_choice_cache =
    RT_OPTION("choice_cache", .placeholder = "DIR|none", .fallback = "auto", .words = "auto|none",
              .help = "where to keep the kernels chosen; auto is rt in the user's cache folder");
static const rt_option option_cublas = RT_OPTION(
    "cublas", .placeholder = "FILE", .help = "libcublasLt.so, if it is in no usual place");

const rt_option *const cuda_options[] = {&option_kernels,
                                         &option_without,
                                         &option_self_test,
                                         &option_trial_seconds,
                                         &option_choice_cache,
                                         &option_cublas,
                                         NULL};

static rt_status check_architecture(const card *device, rt_error *error) {
    enum { VOLTA = 70 };
    const int architecture = 10 * device->major + device->minor;
    if (architecture >= OLDEST_ARCHITECTURE) {
        return RT_OK;
    }
    return RT_FAIL(error, RT_ERROR_UNAVAILABLE,
                   "%s has the architecture sm_%d, and this build's kernels need sm_%d or later; "
                   "%suse --backend vulkan",
                   device->name, architecture, OLDEST_ARCHITECTURE,
                   architecture >= VOLTA ? "build rt with CUDA 12, or " : "");
}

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
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, &found->shared_bytes},
    };
    for (size_t i = 0; i < sizeof facts / sizeof facts[0]; i++) {
        RT_TRY(DRIVER_CALL(driver, error, cuDeviceGetAttribute, facts[i].value, facts[i].attribute,
                           found->handle));
    }
    return check_architecture(found, error);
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
    info->free_bytes = total;
    cuda_describe_policy(found.multiprocessors, info);
    return RT_OK;
}

rt_status cuda_enter(rt_context *context, rt_error *error) {
    return context->is_lost ? RT_FAIL(error, RT_ERROR_INTERNAL, "the GPU is hung")
                            : CALL(context, error, cuCtxPushCurrent, context->context);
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

static void open_choices(rt_context *context, rt_setting folder) {
    const card *device = &context->device;
    char identity[640];
    snprintf(identity, sizeof identity,
             "%s, %d multiprocessors, CUDA %d, cuBLASLt %zu, %s, build %08lx-%08lx%s%s",
             device->name, device->multiprocessors, context->driver.version,
             context->blas.cublasLtGetVersion(),
             context->fused != NULL ? context->fused->version : "no CUTLASS",
             library_checksum(cuda_kernel_image), library_checksum(context->fused),
             context->tuner.without[0] != '\0' ? ", without " : "", context->tuner.without);
    choices_open(&context->tuner.made, "cuda", identity, folder);
}

static rt_status start_tuning(rt_context *context, const rt_device_request *request,
                              rt_error *error) {
    const rt_config *config = request->config;
    tuning *tuner = &context->tuner;
    const rt_setting without = rt_config_get(config, "cuda", &option_without);
    if (without.given && (size_t)snprintf(tuner->without, sizeof tuner->without, "%s",
                                          without.text) >= sizeof tuner->without) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: the list is too long", without.origin);
    }
    RT_TRY(cuda_check_names(tuner->without, without.origin, error));
    tuner->tests = rt_config_get(config, "cuda", &option_self_test).integer != 0;
    tuner->times = !request->is_checked;
    tuner->most_seconds = rt_config_get(config, "cuda", &option_trial_seconds).number;
    if (request->memory_limit > 0) {
        size_t free_bytes;
        RT_TRY(CALL(context, error, cuMemGetInfo, &free_bytes, &(size_t){0}));
        tuner->kept_free =
            free_bytes > request->memory_limit ? free_bytes - request->memory_limit : 0;
    }
    RT_TRY(start_blas(context, config, error));
    context->fused = context->device.major == 9 ? fused_open() : NULL;
    if (tuner->times) {
        open_choices(context, rt_config_get(config, "cuda", &option_choice_cache));
    }
    return RT_OK;
}

static rt_status equip(rt_context *context, const rt_device_request *request, rt_error *error) {
    RT_TRY(load_kernels(context, error));
    RT_TRY(CALL(context, error, cuStreamCreate, &context->stream, CU_STREAM_NON_BLOCKING));
    RT_TRY(cuda_allocate(context, WORKSPACE_BYTES + panel_bytes(&context->device),
                         &context->workspace, error));
    for (size_t i = 0; i < 2; i++) {
        void *memory;
        RT_TRY(cuda_host_allocate(context, STAGING_BYTES, &context->staging[i], &memory, error));
    }
    context->tuner.is_plain = rt_config_get(request->config, "cuda", &option_kernels).word != 0;
    return context->tuner.is_plain ? RT_OK : start_tuning(context, request, error);
}

static rt_status start(rt_context *context, const rt_device_request *request, rt_error *error) {
    RT_TRY(driver_open(&context->driver, error));
    RT_TRY(read_card(&context->driver, request->index, &context->device, error));
    CUcontext retained;
    RT_TRY(CALL(context, error, cuDevicePrimaryCtxRetain, &retained, context->device.handle));
    context->context = retained;
    RT_TRY(cuda_enter(context, error));
    const rt_status status = equip(context, request, error);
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
    cudnn_close(context);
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
    if (context->context != NULL && !context->is_lost) {
        if (cuda_enter(context, &ignored) == RT_OK) {
            unequip(context);
            cuda_leave(context);
        }
        context->driver.cuDevicePrimaryCtxRelease(context->device.handle);
    }
    choices_close(&context->tuner.made);
    free(context);
}
