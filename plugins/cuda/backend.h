/* The CUDA backend. All work goes on one stream, in the order of the calls. */
#ifndef RT_CUDA_BACKEND_H
#define RT_CUDA_BACKEND_H

#include "common/choices.h"
#include "fused/fused.h"
#include "libraries.h"
#include "policy.h"

enum {
    WORKSPACE_BYTES = 32 << 20, /* what NVIDIA recommends for cuBLASLt on Hopper */
    STAGING_BYTES = 4 << 20,
};

/* Pinned memory, and an event that follows the last copy to or from it. */
struct rt_host_buffer {
    char *memory;
    CUevent copied;
};

typedef struct card {
    CUdevice handle;
    char name[128];
    int major, minor, multiprocessors, cache_bytes;
    int shared_bytes; /* the most that a block may have */
} card;

/* Cards before Ampere have none. */
static inline bool has_bf16_arithmetic(const card *device) { return device->major >= 8; }

/* How kernels are chosen. Lists of names are parted by commas. */
typedef struct tuning {
    bool is_plain; /* only the plain kernels run */
    bool tests, times;
    char without[256];
    double most_seconds; /* for one run in a trial */
    uint64_t kept_free;  /* what a trial must leave free, to keep within the memory limit */
    choices made;
    char reported[1024]; /* what the user has been warned of */
} tuning;

/* See cudnn/attention.h. */
typedef struct cudnn_state {
    bool was_sought;
    size_t version; /* or 0, if it is missing */
    cudnn_library library;
    cudnn_handle *handle;
    struct kept_plan *plans;
} cudnn_state;

struct rt_context {
    driver_library driver;
    blas_library blas;
    const fused_library *fused; /* or NULL */
    cudnn_state cudnn;
    card device;
    tuning tuner;
    const rt_observer *observer;
    bool is_lost; /* a kernel never ended, so nothing may wait for the device again */

    CUcontext context;
    CUmodule kernels;
    CUstream stream;
    cublasLtHandle_t products;
    /* For one step or join at a time: cuBLASLt's, cuDNN's, decode attention's splits, a scatter's
     * winners or a fused norm's squares. */
    rt_buffer *workspace;

    /* Writes fill one staging buffer while the copies out of the other finish. */
    rt_host_buffer *staging[2];
    size_t staged;
};

#define CALL(context, error, name, ...)                                                            \
    driver_check(&(context)->driver, (context)->driver.name(__VA_ARGS__), #name, error)

/* A buffer's handle is its device address, which the host never follows. */
static inline void *address_of(rt_buffer *buffer, uint64_t offset) {
    return (char *)buffer + offset;
}

/* device.c */

extern const rt_option *const cuda_options[];

rt_status cuda_describe(const rt_device_request *request, rt_device_info *info, rt_error *error);
rt_status cuda_open(const rt_device_request *request, rt_context **context, rt_error *error);
void cuda_close(rt_context *context);

/* Makes the device's context current on this thread, and restores the caller's. Every function
 * below runs between the two. */
rt_status cuda_enter(rt_context *context, rt_error *error);
void cuda_leave(rt_context *context);

/* memory.c */

rt_status cuda_allocate(rt_context *context, uint64_t bytes, rt_buffer **buffer, rt_error *error);
void cuda_release(rt_context *context, rt_buffer *buffer);
uint64_t cuda_free_bytes(rt_context *context);
rt_status cuda_write(rt_context *context, rt_buffer *buffer, uint64_t offset, const void *data,
                     size_t bytes, rt_error *error);
rt_status cuda_read(rt_context *context, rt_buffer *buffer, uint64_t offset, void *data,
                    size_t bytes, rt_error *error);
rt_status cuda_host_allocate(rt_context *context, size_t bytes, rt_host_buffer **buffer,
                             void **memory, rt_error *error);
void cuda_host_release(rt_context *context, rt_host_buffer *buffer);
rt_status cuda_download(rt_context *context, rt_buffer *buffer, uint64_t offset, size_t bytes,
                        rt_host_buffer *target, size_t place, rt_error *error);
rt_status cuda_await(rt_context *context, rt_host_buffer *buffer, rt_error *error);

static inline void cuda_destroy_event(const rt_context *context, CUevent event) {
    if (event != NULL) {
        context->driver.cuEventDestroy(event);
    }
}

/* graph.c */

rt_status cuda_compile(rt_context *context, const rt_step *const *steps, size_t count,
                       rt_executable **executable, rt_error *error);
rt_status cuda_compile_timed(rt_context *context, const rt_step *const *steps, size_t count,
                             rt_executable **executable, rt_error *error);
rt_status cuda_step_seconds(rt_context *context, rt_executable *executable, double *seconds,
                            rt_error *error);
rt_status cuda_run(rt_context *context, rt_executable *executable, rt_error *error);
void cuda_discard(rt_context *context, rt_executable *executable);

/* ops/weights.c */

rt_status cuda_pack(rt_context *context, const rt_matrix *weight, rt_buffer *buffer,
                    uint64_t offset, rt_error *error);

/* ops/panels.c */

/* What the context's workspace needs after its first WORKSPACE_BYTES. */
uint64_t panel_bytes(const card *device);

/* tuning/operations.c */

/* Fails unless each of the list's entries is the start of some kernel's name. */
rt_status cuda_check_names(const char *list, const char *origin, rt_error *error);

/* ceilings.c */

rt_status cuda_measure(rt_context *context, rt_precision precision, rt_ceilings *ceilings,
                       rt_error *error);

/* The kernels' fat binary, which the build embeds. */
extern const unsigned char cuda_kernel_image[];

#endif
