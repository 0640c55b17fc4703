/* Uses the driver directly, the real one or the harness.
 *
 *   probe wrappers [N]   prints what each wrapper of instructions.cuh gives on GPU N, a line a lane
 *   probe FAULT          commits that fault, which only the harness should ever see
 */
#include "backend.h"

#include <stdlib.h>

enum { GIVEN = 64, RESULTS = 8, PIECES = GIVEN + RESULTS * WARP, BYTES = 16 * PIECES };

enum { SKIPPED = 77 }; /* the exit status on a card before Ampere */

static driver_library driver;
static rt_error error;

static void require(rt_status status) {
    if (status != RT_OK) {
        fprintf(stderr, "probe: %s\n", error.message);
        exit(1);
    }
}

#define MUST(name, ...) require(driver_check(&driver, driver.name(__VA_ARGS__), #name, &error))

static void launch(const char *name, unsigned blocks, unsigned threads, CUdeviceptr buffer,
                   CUstream stream) {
    CUmodule module;
    CUfunction function;
    MUST(cuModuleLoadData, &module, cuda_kernel_image);
    const CUresult found = driver.cuModuleGetFunction(&function, module, name);
    if (found == CUDA_ERROR_NOT_FOUND) {
        fprintf(stderr, "probe: there is no kernel '%s' for this card\n", name);
        exit(SKIPPED);
    }
    require(driver_check(&driver, found, "cuModuleGetFunction", &error));
    sweep_arguments arguments = {.count = PIECES};
    memcpy(&arguments.data, &buffer, sizeof buffer);
    size_t bytes = sizeof arguments;
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &arguments, CU_LAUNCH_PARAM_BUFFER_SIZE,
                     &bytes, CU_LAUNCH_PARAM_END};
    MUST(cuLaunchKernel, function, blocks, 1, 1, threads, 1, 1, 16 * GIVEN, stream, NULL, extra);
}

static void print_results(CUdeviceptr buffer, uint32_t *host, CUstream stream) {
    MUST(cuMemcpyDtoHAsync, host, buffer, BYTES, stream);
    MUST(cuStreamSynchronize, stream);
    for (int32_t i = 0; i < 4 * RESULTS * WARP; i++) {
        printf("%08x%c", host[4 * GIVEN + i], (i + 1) % (4 * RESULTS) == 0 ? '\n' : ' ');
    }
}

static void commit_fault(const char *name, CUdeviceptr buffer, uint16_t *host, CUstream stream) {
    if (strcmp(name, "host_read") == 0) {
        const volatile char *address;
        memcpy(&address, &buffer, sizeof buffer);
        printf("%d\n", *address);
    } else if (strcmp(name, "sync_in_capture") == 0) {
        MUST(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_RELAXED);
    } else if (strcmp(name, "reuse_before_copy") == 0) {
        host[0]++;
    } else if (strcmp(name, "unpinned_copy") == 0) {
        MUST(cuMemcpyDtoHAsync, error.message, buffer, 16, stream);
    } else if (strcmp(name, "free_before_use") == 0) {
        MUST(cuMemFree, buffer);
    } else if (strcmp(name, "too_many_threads") == 0) {
        launch("wrappers", 1, 2 * WARP, buffer, stream);
    } else {
        launch(name, 2, 2 * WARP, buffer, stream);
    }
    MUST(cuStreamSynchronize, stream);
}

int main(int count, char **arguments) {
    if (count < 2) {
        fputs("Usage: probe wrappers|FAULT [DEVICE]\n", stderr);
        return 2;
    }
    CUdevice device;
    CUcontext context;
    static CUstream stream;
    CUdeviceptr buffer;
    void *host;
    require(driver_open(&driver, &error));
    MUST(cuDeviceGet, &device, count > 2 ? (int)strtol(arguments[2], NULL, 10) : 0);
    MUST(cuDevicePrimaryCtxRetain, &context, device);
    MUST(cuCtxPushCurrent, context);
    MUST(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    MUST(cuMemAlloc, &buffer, BYTES);
    MUST(cuMemHostAlloc, &host, BYTES, 0);
    /* Whole numbers, so that every product and sum is exact. */
    for (int32_t i = 0; i < 8 * GIVEN; i++) {
        ((uint16_t *)host)[i] = rt_bf16_round((float)(i * 37 % 509 - 254));
    }
    MUST(cuMemcpyHtoDAsync, buffer, host, (size_t)16 * GIVEN, stream);
    if (strcmp(arguments[1], "wrappers") == 0) {
        launch("wrappers", 1, WARP, buffer, stream);
        print_results(buffer, host, stream);
    } else {
        commit_fault(arguments[1], buffer, host, stream);
    }
    MUST(cuStreamDestroy, stream);
    return 0;
}
