/* Copies a tensor to the device in its dense layout. One thread converts far more slowly than a GPU
 * takes the result, so several share a large tensor. */
#include "device/device.h"
#include "device/store.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { CHUNK = 1 << 17 /* elements at a time */, CHUNKS_PER_THREAD = 2, MOST_THREADS = 8 };

typedef struct uploader {
    rt_device *device;
    const rt_stored *stored;
    _Atomic int64_t *next; /* the first element that nobody has taken */
    pthread_t thread;
    rt_status status;
    rt_error error;
    float wide[CHUNK];
    uint16_t narrow[CHUNK];
} uploader;

static void *upload(void *context) {
    uploader *own = context;
    const rt_stored *stored = own->stored;
    rt_device *device = own->device;
    const int64_t total = rt_shape_count(&stored->tensor.shape);
    const size_t size = rt_dtype_size(stored->tensor.dtype);
    for (int64_t first;
         own->status == RT_OK && (first = atomic_fetch_add(own->next, CHUNK)) < total;) {
        const int64_t count = total - first < CHUNK ? total - first : CHUNK;
        const void *data = own->wide;
        if (stored->is_state) {
            memset(own->wide, 0, (size_t)count * size);
        } else {
            stored_read(stored, first, count, own->wide);
        }
        if (!stored->is_state && stored->tensor.dtype == RT_BF16) {
            for (int64_t i = 0; i < count; i++) {
                own->narrow[i] = rt_bf16_round(own->wide[i]);
            }
            data = own->narrow;
        }
        WITH_DEVICE(device,
                    own->status = device->backend->write(device->context, stored->buffer,
                                                         stored->offset + (uint64_t)first * size,
                                                         data, (size_t)count * size, &own->error));
    }
    return NULL;
}

static int64_t count_threads(const rt_device *device, const rt_stored *stored) {
    cpu_set_t allowed;
    int64_t count = device->threads > 0                                   ? device->threads
                    : sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                          : 1;
    const int64_t useful =
        stored->is_state ? 1
                         : 1 + rt_shape_count(&stored->tensor.shape) / CHUNK / CHUNKS_PER_THREAD;
    count = count < useful ? count : useful;
    return count < MOST_THREADS ? count : MOST_THREADS;
}

rt_status stored_write_dense(rt_device *device, const rt_stored *stored, rt_error *error) {
    const int64_t wanted = count_threads(device, stored);
    uploader *team = malloc((size_t)wanted * sizeof *team);
    if (team == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    _Atomic int64_t next = 0;
    int64_t count = 0;
    /* If a thread cannot start, the others do its share. */
    for (bool started = true; started && count < wanted; count += started) {
        uploader *own = &team[count];
        own->device = device;
        own->stored = stored;
        own->next = &next;
        own->status = RT_OK;
        started = count == 0 || pthread_create(&own->thread, NULL, upload, own) == 0;
    }
    upload(&team[0]);
    rt_status status = RT_OK;
    for (int64_t i = 0; i < count; i++) {
        if (i > 0) {
            pthread_join(team[i].thread, NULL);
        }
        if (team[i].status != RT_OK) {
            status = team[i].status;
            *error = team[i].error;
        }
    }
    free(team);
    return status;
}
