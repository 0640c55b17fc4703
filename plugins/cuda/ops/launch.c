/* Launching kernels, capturing the launches, and describing tensors to them. */
#include "ops/emit.h"

enum { MOST_LAYERS = 65535, DEFAULT_SHARED_BYTES = 48 << 10 };

/* An older card has no AMPERE_KERNEL, and less shared memory. */
static void check_kernel(emitter *to, const char *kernel, grid shape) {
    const rt_context *context = to->context;
    const CUresult found =
        context->driver.cuModuleGetFunction(&(CUfunction){NULL}, context->kernels, kernel);
    if (found == CUDA_ERROR_NOT_FOUND || shape.shared_bytes > context->device.shared_bytes) {
        to->is_lacking = true;
    } else {
        to->status = driver_check(&context->driver, found, "cuModuleGetFunction", to->error);
    }
}

void launch(emitter *to, const char *kernel, grid shape, void *arguments, size_t bytes) {
    if (to->status != RT_OK || shape.blocks == 0) {
        return;
    }
    if (to->is_dry) {
        check_kernel(to, kernel, shape);
        return;
    }
    if (shape.blocks > INT32_MAX || shape.layers > MOST_LAYERS) {
        to->status = RT_FAIL(to->error, RT_ERROR_MEMORY,
                             "a tensor is too large for the kernel '%s'", kernel);
        return;
    }
    /* The compiler may read a run's last numbers as a whole 16 bytes. */
    shape.shared_bytes = round_up(shape.shared_bytes, 16);
    CUfunction function = NULL;
    EMIT_CALL(to, cuModuleGetFunction, &function, to->context->kernels, kernel);
    /* The limit belongs to the kernel, so it must hold for every graph that has been captured. */
    if (shape.shared_bytes > DEFAULT_SHARED_BYTES) {
        EMIT_CALL(to, cuFuncSetAttribute, function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                  to->context->device.shared_bytes);
    }
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, arguments, CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes,
                     CU_LAUNCH_PARAM_END};
    EMIT_CALL(to, cuLaunchKernel, function, (unsigned)shape.blocks, (unsigned)shape.layers, 1,
              (unsigned)shape.threads, 1, 1, (unsigned)shape.shared_bytes, to->context->stream,
              NULL, extra);
}

bool emit_candidate(emitter *to, const candidate *chosen, const span *what) {
    const bool was_plain = to->is_plain;
    to->is_plain = chosen->variant == PLAIN;
    const bool suits = chosen->emit(to, what, chosen->variant) && !to->is_lacking;
    to->is_lacking = false;
    to->is_plain = was_plain;
    return suits;
}

/* Relaxed, since the driver and the libraries load a kernel when it is first launched. */
void emit_capture(emitter *to) {
    EMIT_CALL(to, cuStreamBeginCapture, to->context->stream, CU_STREAM_CAPTURE_MODE_RELAXED);
}

CUgraphExec emit_graph(emitter *to) {
    const rt_context *context = to->context;
    CUgraph graph = NULL;
    CUgraphExec ready = NULL;
    const CUresult ended = context->driver.cuStreamEndCapture(context->stream, &graph);
    if (to->status == RT_OK) {
        to->status = driver_check(&context->driver, ended, "cuStreamEndCapture", to->error);
    }
    EMIT_CALL(to, cuGraphInstantiateWithFlags, &ready, graph, 0);
    EMIT_CALL(to, cuGraphUpload, ready, context->stream);
    if (graph != NULL) {
        context->driver.cuGraphDestroy(graph);
    }
    if (to->status != RT_OK && ready != NULL) {
        context->driver.cuGraphExecDestroy(ready);
    }
    return to->status == RT_OK ? ready : NULL;
}

/* Only an external record becomes a node of the graph, which every launch then times. */
void emit_mark(emitter *to, size_t index) {
    if (to->marks != NULL) {
        EMIT_CALL(to, cuEventCreate, &to->marks[index], CU_EVENT_DEFAULT);
        EMIT_CALL(to, cuEventRecordWithFlags, to->marks[index], to->context->stream,
                  CU_EVENT_RECORD_EXTERNAL);
    }
}

void emit_fill(emitter *to, void *data, uint8_t byte, uint64_t count) {
    if (!to->is_dry && count > 0) {
        EMIT_CALL(to, cuMemsetD8Async, (uintptr_t)data, byte, count, to->context->stream);
    }
}

void emit_noise(emitter *to, void *data, uint64_t bytes, rt_dtype dtype, float least, float most,
                uint64_t seed) {
    sweep_arguments arguments = {data, divide_up((int64_t)bytes, 16), seed, dtype, least, most};
    LAUNCH(to, "fill_noise", grid_of_threads(arguments.count), arguments);
}

void *data_of(const rt_tensor *tensor) {
    return tensor->layout == RT_LAYOUT_ABSENT || tensor->buffer == NULL
               ? NULL
               : address_of(tensor->buffer, tensor->offset);
}

matrix matrix_of(const rt_tensor *tensor) {
    const bool is_one_row = tensor->shape.extent[0] == 1;
    return (matrix){data_of(tensor),
                    is_one_row ? rt_shape_count(&tensor->shape) : tensor->stride[0],
                    tensor->dtype == RT_BF16};
}

integers integers_of(const rt_tensor *tensor) {
    return (integers){data_of(tensor), tensor->stride[0]};
}

bool is_aligned(matrix rows, int64_t count) {
    const int64_t size = rows.narrow ? 2 : 4;
    const uint64_t bytes = (uint64_t)smaller(count * size, 16);
    return ((uintptr_t)rows.data | (uint64_t)(rows.stride * size)) % bytes == 0;
}
