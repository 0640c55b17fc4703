/* NVIDIA's driver, cuBLASLt and cuDNN, opened at run time so that the plugin loads on any node. */
#ifndef RT_CUDA_LIBRARIES_H
#define RT_CUDA_LIBRARIES_H

#include "cudnn/api.h"
#include "fused/fused.h"
#include "rt/config.h"

#include <cublasLt.h>
#include <cuda.h>

/* clang-format off */
#define DRIVER_FUNCTIONS(X) \
    X(cuInit) X(cuGetErrorName) X(cuGetErrorString) \
    X(cuDeviceGetCount) X(cuDeviceGet) X(cuDeviceGetName) X(cuDeviceGetAttribute) X(cuDeviceTotalMem) \
    X(cuDevicePrimaryCtxRetain) X(cuDevicePrimaryCtxRelease) X(cuCtxPushCurrent) X(cuCtxPopCurrent) \
    X(cuModuleLoadData) X(cuModuleUnload) X(cuModuleGetFunction) X(cuFuncSetAttribute) X(cuLaunchKernel) \
    X(cuMemGetInfo) X(cuMemAlloc) X(cuMemFree) X(cuMemHostAlloc) X(cuMemFreeHost) \
    X(cuMemcpyHtoDAsync) X(cuMemcpyDtoHAsync) X(cuMemsetD8Async) \
    X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamSynchronize) X(cuStreamBeginCapture) X(cuStreamEndCapture) \
    X(cuGraphInstantiateWithFlags) X(cuGraphUpload) X(cuGraphLaunch) X(cuGraphDestroy) X(cuGraphExecDestroy) \
    X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventRecordWithFlags) \
    X(cuEventSynchronize) X(cuEventQuery) X(cuEventElapsedTime)

#define BLAS_FUNCTIONS(X) \
    X(cublasLtCreate) X(cublasLtDestroy) X(cublasLtGetStatusString) X(cublasLtGetVersion) \
    X(cublasLtMatmulDescCreate) X(cublasLtMatmulDescDestroy) X(cublasLtMatmulDescSetAttribute) \
    X(cublasLtMatrixLayoutCreate) X(cublasLtMatrixLayoutDestroy) X(cublasLtMatrixLayoutSetAttribute) \
    X(cublasLtMatmulPreferenceCreate) X(cublasLtMatmulPreferenceDestroy) X(cublasLtMatmulPreferenceSetAttribute) \
    X(cublasLtMatmulAlgoGetHeuristic) X(cublasLtMatmul)
/* clang-format on */

/* cuda.h renames many functions to their current version, and the members follow it. */
#define LIBRARY_MEMBER(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */

typedef struct driver_library {
    int version; /* 1000 × major + 10 × minor */
    DRIVER_FUNCTIONS(LIBRARY_MEMBER)
} driver_library;

typedef struct blas_library {
    BLAS_FUNCTIONS(LIBRARY_MEMBER)
} blas_library;

/* Opens and initialises the driver, or says in plain words why this node has none that will do. */
rt_status driver_open(driver_library *driver, rt_error *error);

/* Turns the result of the driver's function `name` into a status. */
rt_status driver_check(const driver_library *driver, CUresult result, const char *name,
                       rt_error *error);

#define DRIVER_CALL(driver, error, name, ...)                                                      \
    driver_check(driver, (driver)->name(__VA_ARGS__), #name, error)

/* Looks in the usual places, unless `path` is given. */
rt_status blas_open(blas_library *blas, rt_setting path, rt_error *error);

/* False if the loader finds none that has these functions. */
bool cudnn_open(cudnn_library *cudnn);

/* NULL if it was not built. */
const fused_library *fused_open(void);

/* The CRC-32 of the library file that holds the address, or 0. */
unsigned long library_checksum(const void *address);

#endif
