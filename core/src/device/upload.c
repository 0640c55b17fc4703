/* Copies tensors to the device in their dense layout. One thread converts far more slowly than a
 * GPU takes the result, so several take a tensor each. */
#include "device/device.h"
#include "device/store.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { CHUNK = 1 << 18 /* elements at a time */, BYTES_PER_THREAD = 16 << 20, MOST_THREADS = 8 };

typedef struct uploader {
    rt_device *device;
    _Atomic(const rt_stored *) *next; /* the first tensor that nobody has taken */
    pthread_t thread;
    rt_status status;
    rt_error error;
    float wide[CHUNK];
    uint16_t narrow[CHUNK];
} uploader;

static void upload(uploader *own, const rt_stored *stored) {
    rt_device *device = own->device;
    const int64_t total = rt_shape_count(&stored->tensor.shape);
    const size_t size = rt_dtype_size(stored->tensor.dtype);
    for (int64_t first = 0; first < total && own->status == RT_OK; first += CHUNK) {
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
    stored_release(stored);
}

static void *take_tensors(void *context) {
    uploader *own = context;
    for (const rt_stored *stored;
         own->status == RT_OK && (stored = atomic_load(own->next)) != NULL;) {
        if (atomic_compare_exchange_strong(own->next, &stored, stored->next) &&
            stored->tensor.layout == RT_LAYOUT_STRIDED) {
            upload(own, stored);
        }
    }
    return NULL;
}

static int64_t count_threads(const rt_device *device, const rt_stored *first) {
    uint64_t bytes = 0;
    for (const rt_stored *stored = first; stored != NULL; stored = stored->next) {
        bytes += stored->tensor.layout == RT_LAYOUT_STRIDED && !stored->is_state
                     ? stored->tensor.bytes
                     : 0;
    }
    cpu_set_t allowed;
    int64_t count = device->threads > 0                                   ? device->threads
                    : sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                          : 1;
    const int64_t useful = 1 + (int64_t)(bytes / BYTES_PER_THREAD);
    count = count < useful ? count : useful;
    return count < MOST_THREADS ? count : MOST_THREADS;
}

rt_status upload_dense(rt_device *device, const rt_stored *first, rt_error *error) {
    const int64_t wanted = count_threads(device, first);
    uploader *team = calloc((size_t)wanted, sizeof *team);
    if (team == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    _Atomic(const rt_stored *) next = first;
    team[0].device = device;
    team[0].next = &next;
    /* If a thread cannot start, the others do its share. */
    int64_t count = 1;
    for (; count < wanted; count++) {
        team[count].device = device;
        team[count].next = &next;
        if (pthread_create(&team[count].thread, NULL, take_tensors, &team[count]) != 0) {
            break;
        }
    }
    take_tensors(&team[0]);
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
