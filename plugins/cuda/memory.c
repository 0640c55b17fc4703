/* Device memory, pinned host memory, and the copies between them. */
#include "backend.h"

#include <stdlib.h>

static CUdeviceptr device_address(rt_buffer *buffer, uint64_t offset) {
    return (uintptr_t)buffer + offset;
}

rt_status cuda_allocate(rt_context *context, uint64_t bytes, rt_buffer **buffer, rt_error *error) {
    CUdeviceptr address;
    RT_TRY(CALL(context, error, cuMemAlloc, &address, bytes));
    *buffer = (rt_buffer *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
    return RT_OK;
}

void cuda_release(rt_context *context, rt_buffer *buffer) {
    if (buffer != NULL) {
        context->driver.cuStreamSynchronize(context->stream);
        context->driver.cuMemFree(device_address(buffer, 0));
    }
}

/* Graphs, and the kernels that cuBLASLt loads on first use, take memory later. */
uint64_t cuda_free_bytes(rt_context *context) {
    enum { MOST_RESERVED = 512 << 20 };
    size_t free_bytes;
    size_t total;
    if (context->driver.cuMemGetInfo(&free_bytes, &total) != CUDA_SUCCESS) {
        return 0;
    }
    return free_bytes - (uint64_t)smaller((int64_t)free_bytes / 8, MOST_RESERVED);
}

rt_status cuda_host_allocate(rt_context *context, size_t bytes, rt_host_buffer **buffer,
                             void **memory, rt_error *error) {
    rt_host_buffer *made = calloc(1, sizeof *made);
    if (made == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    rt_status status = CALL(context, error, cuMemHostAlloc, memory, bytes, 0);
    if (status == RT_OK) {
        made->memory = *memory;
        status = CALL(context, error, cuEventCreate, &made->copied,
                      CU_EVENT_DISABLE_TIMING | CU_EVENT_BLOCKING_SYNC);
    } else if (status == RT_ERROR_MEMORY) {
        rt_error_set(error, status, "cannot pin %zu bytes of host memory", bytes);
    }
    if (status != RT_OK) {
        cuda_host_release(context, made);
        return status;
    }
    *buffer = made;
    return RT_OK;
}

void cuda_host_release(rt_context *context, rt_host_buffer *buffer) {
    if (buffer == NULL) {
        return;
    }
    context->driver.cuStreamSynchronize(context->stream);
    cuda_destroy_event(context, buffer->copied);
    if (buffer->memory != NULL) {
        context->driver.cuMemFreeHost(buffer->memory);
    }
    free(buffer);
}

rt_status cuda_download(rt_context *context, rt_buffer *buffer, uint64_t offset, size_t bytes,
                        rt_host_buffer *target, size_t place, rt_error *error) {
    RT_TRY(CALL(context, error, cuMemcpyDtoHAsync, target->memory + place,
                device_address(buffer, offset), bytes, context->stream));
    return CALL(context, error, cuEventRecord, target->copied, context->stream);
}

rt_status cuda_await(rt_context *context, rt_host_buffer *buffer, rt_error *error) {
    return CALL(context, error, cuEventSynchronize, buffer->copied);
}

/* The other buffer was left 4 MB of writes ago, which in decoding is more steps than are ever
 * queued, so the wait is then over at once. */
static rt_status swap_staging(rt_context *context, rt_error *error) {
    rt_host_buffer *full = context->staging[0];
    RT_TRY(CALL(context, error, cuEventRecord, full->copied, context->stream));
    RT_TRY(cuda_await(context, context->staging[1], error));
    context->staging[0] = context->staging[1];
    context->staging[1] = full;
    context->staged = 0;
    return RT_OK;
}

rt_status cuda_write(rt_context *context, rt_buffer *buffer, uint64_t offset, const void *data,
                     size_t bytes, rt_error *error) {
    for (size_t done = 0; done < bytes;) {
        if (context->staged == STAGING_BYTES) {
            RT_TRY(swap_staging(context, error));
        }
        const int64_t taken =
            smaller((int64_t)(bytes - done), (int64_t)(STAGING_BYTES - context->staged));
        char *staged = memcpy(context->staging[0]->memory + context->staged,
                              (const char *)data + done, (size_t)taken);
        context->staged += (size_t)round_up(taken, 64);
        RT_TRY(CALL(context, error, cuMemcpyHtoDAsync, device_address(buffer, offset + done),
                    staged, (size_t)taken, context->stream));
        done += (size_t)taken;
    }
    return RT_OK;
}

/* The stream has drained after each piece, so all of the staging buffer is free for the next. */
rt_status cuda_read(rt_context *context, rt_buffer *buffer, uint64_t offset, void *data,
                    size_t bytes, rt_error *error) {
    rt_host_buffer *staging = context->staging[0];
    for (size_t done = 0; done < bytes; done += STAGING_BYTES) {
        const size_t taken = (size_t)smaller((int64_t)(bytes - done), STAGING_BYTES);
        RT_TRY(cuda_download(context, buffer, offset + done, taken, staging, 0, error));
        RT_TRY(cuda_await(context, staging, error));
        memcpy((char *)data + done, staging->memory, taken);
        context->staged = 0;
    }
    return RT_OK;
}
