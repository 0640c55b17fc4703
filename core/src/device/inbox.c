#include "device/device.h"

#include <stdlib.h>

static bool can_download(const rt_backend *backend) {
    return backend->host_allocate != NULL && backend->host_release != NULL &&
           backend->download != NULL && backend->await != NULL;
}

rt_status rt_inbox_create(rt_device *device, size_t bytes, rt_inbox **inbox, rt_error *error) {
    rt_inbox *created = malloc(sizeof *created);
    if (created == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    *created = (rt_inbox){.device = device, .bytes = bytes};
    rt_status status;
    if (can_download(device->backend)) {
        WITH_DEVICE(device, status = device->backend->host_allocate(
                                device->context, bytes, &created->buffer, &created->memory, error));
    } else {
        created->memory = malloc(bytes);
        status = created->memory != NULL ? RT_OK : RT_FAIL_MEMORY(error);
    }
    if (status != RT_OK) {
        free(created);
        return status;
    }
    *inbox = created;
    return RT_OK;
}

void rt_inbox_destroy(rt_inbox *inbox) {
    if (inbox == NULL) {
        return;
    }
    rt_device *device = inbox->device;
    if (inbox->buffer != NULL) {
        WITH_DEVICE(device, device->backend->host_release(device->context, inbox->buffer));
    } else {
        free(inbox->memory);
    }
    free(inbox);
}

rt_status inbox_receive(rt_inbox *inbox, size_t place, const rt_tensor *tensor, rt_error *error) {
    rt_device *device = inbox->device;
    if (tensor->bytes == 0) {
        return RT_OK;
    }
    if (inbox->buffer == NULL) {
        return device_read(device, tensor->buffer, tensor->offset, (char *)inbox->memory + place,
                           tensor->bytes, error);
    }
    if (device->profile != NULL) {
        device->profile->count_transfer(device->profile, HOST_DOWNLOAD, tensor->bytes);
    }
    rt_status status;
    WITH_DEVICE_AS(device, HOST_DOWNLOAD,
                   status =
                       device->backend->download(device->context, tensor->buffer, tensor->offset,
                                                 tensor->bytes, inbox->buffer, place, error));
    return status;
}

rt_status rt_inbox_wait(rt_inbox *inbox, const void **data, rt_error *error) {
    rt_device *device = inbox->device;
    rt_status status = RT_OK;
    if (inbox->buffer != NULL) {
        WITH_DEVICE_AS(device, HOST_WAIT,
                       status = device->backend->await(device->context, inbox->buffer, error));
    }
    *data = inbox->memory;
    return status;
}
