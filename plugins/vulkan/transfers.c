/* Copies between the host and the device. Writes fill one staging buffer while the copies out of
 * the other finish. */
#include "backend.h"

static rt_status copy(rt_context *context, rt_buffer *buffer, uint64_t offset, size_t bytes,
                      rt_host_buffer *host, size_t place, bool to_host, rt_error *error) {
    for (uint64_t done = 0; done < bytes;) {
        const region far = region_of(context, buffer, offset + done, bytes - done);
        const region near = {host->block.buffer, place + done, far.bytes};
        RT_TRY(queue_copy(context, to_host ? far : near, to_host ? near : far, error));
        host->used_until = context->submitted + 1;
        done += far.bytes;
    }
    return RT_OK;
}

rt_status vulkan_download(rt_context *context, rt_buffer *buffer, uint64_t offset, size_t bytes,
                          rt_host_buffer *target, size_t place, rt_error *error) {
    context->is_downloading = true;
    return copy(context, buffer, offset, bytes, target, place, true, error);
}

rt_status vulkan_await(rt_context *context, rt_host_buffer *buffer, rt_error *error) {
    return queue_wait(context, buffer->used_until, error);
}

/* Gives the size and place of the next piece of staging memory, of up to `bytes`. */
static rt_status stage(rt_context *context, size_t *bytes, size_t *place, rt_error *error) {
    if (context->staged == STAGING_BYTES) {
        rt_host_buffer *full = context->staging[0];
        RT_TRY(queue_submit(context, NULL, error));
        RT_TRY(vulkan_await(context, context->staging[1], error));
        context->staging[0] = context->staging[1];
        context->staging[1] = full;
        context->staged = 0;
    }
    *place = context->staged;
    *bytes = *bytes < STAGING_BYTES - *place ? *bytes : STAGING_BYTES - *place;
    context->staged += (size_t)round_up((int64_t)*bytes, 64);
    return RT_OK;
}

rt_status vulkan_write(rt_context *context, rt_buffer *buffer, uint64_t offset, const void *data,
                       size_t bytes, rt_error *error) {
    for (size_t done = 0, taken, place; (taken = bytes - done) > 0; done += taken) {
        RT_TRY(stage(context, &taken, &place, error));
        memcpy(context->staging[0]->memory + place, (const char *)data + done, taken);
        RT_TRY(
            copy(context, buffer, offset + done, taken, context->staging[0], place, false, error));
    }
    return RT_OK;
}

rt_status vulkan_read(rt_context *context, rt_buffer *buffer, uint64_t offset, void *data,
                      size_t bytes, rt_error *error) {
    for (size_t done = 0, taken, place; (taken = bytes - done) > 0; done += taken) {
        RT_TRY(stage(context, &taken, &place, error));
        RT_TRY(
            copy(context, buffer, offset + done, taken, context->staging[0], place, true, error));
        RT_TRY(vulkan_await(context, context->staging[0], error));
        memcpy((char *)data + done, context->staging[0]->memory + place, taken);
    }
    return RT_OK;
}
