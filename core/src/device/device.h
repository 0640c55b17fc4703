/* An opened backend. Every call into it goes through here, under the device's lock. */
#ifndef RT_DEVICE_DEVICE_H
#define RT_DEVICE_DEVICE_H

#include "device/profiler.h"
#include "graph/definition.h"
#include "rt/inbox.h"

#include <pthread.h>

struct rt_device {
    const char *name; /* the backend's */
    const rt_backend *backend;
    rt_context *context;
    rt_device_info info;
    const rt_observer *observer;
    bool forced[OP_ID_LIMIT]; /* composites that `[runtime] expand` names */
    int32_t threads;          /* `[runtime] threads`; 0 for auto */
    uint64_t budget;          /* the bytes free at opening, or the memory limit if that is less */
    bool is_dry;              /* it only counts, so its stores are never filled */

    profiler *profile; /* or NULL */

    pthread_mutex_t lock;
    uint64_t allocated;
    uint64_t peak_allocated; /* the most that `allocated` has been */
    bool expanded[OP_ID_LIMIT];
    uint64_t adoptions; /* of other kernels; a program compiled before the last is out of date */
};

/* Runs a statement that calls the backend. */
#define WITH_DEVICE(device, statement)                                                             \
    do {                                                                                           \
        pthread_mutex_lock(&(device)->lock);                                                       \
        statement; /* NOLINT(bugprone-macro-parentheses) */                                        \
        pthread_mutex_unlock(&(device)->lock);                                                     \
    } while (0)

/* The same, as one of the host's parts in any profile. */
#define WITH_DEVICE_AS(device, part, statement)                                                    \
    PROFILED((device)->profile, part, WITH_DEVICE(device, statement))

/* Every backend has f32, and a cache in f32 or bf16 if it has weights in that. */
static inline void device_add_implied_precisions(rt_device_info *info) {
    info->precisions |= 1U << RT_PRECISION_F32;
    info->cache_precisions |= info->precisions & (1U << RT_PRECISION_F32 | 1U << RT_PRECISION_BF16);
}

/* `name`, `backend` and the request's observer must outlive the device. */
rt_status device_open(const char *name, const rt_backend *backend, const rt_device_request *request,
                      const rt_device_info *info, rt_device **device, rt_error *error);
void device_close(rt_device *device);

/* Fails with the size needed unless `bytes` more would fit. `purpose` is as for a store. */
rt_status device_check_room(rt_device *device, uint64_t bytes, const char *purpose,
                            rt_error *error);
/* The same, unless one buffer may be that large. */
rt_status device_check_piece(const rt_device *device, uint64_t bytes, const char *purpose,
                             rt_error *error);
rt_status device_allocate(rt_device *device, uint64_t bytes, const char *purpose,
                          rt_buffer **buffer, rt_error *error);
void device_release(rt_device *device, rt_buffer *buffer, uint64_t bytes);

/* Copies for a program or a state, which a profile counts. */
rt_status device_write(rt_device *device, rt_buffer *buffer, uint64_t offset, const void *data,
                       size_t bytes, rt_error *error);
rt_status device_read(rt_device *device, rt_buffer *buffer, uint64_t offset, void *data,
                      size_t bytes, rt_error *error);

/* The optional parts of a backend, with their defaults. */
bool device_accepts(rt_device *device, const rt_step *step);
bool device_narrows(rt_device *device, const rt_step *step);
uint64_t device_workspace_bytes(rt_device *device, const rt_step *step);
uint64_t device_packed_bytes(rt_device *device, const rt_matrix *matrix);
uint64_t device_cache_bytes(rt_device *device, const rt_shape *shape, rt_dtype dtype);

void device_choices(rt_device *device, char *text, size_t size);
void device_adopt_choices(rt_device *device, const char *text);

struct rt_inbox {
    rt_device *device;
    rt_host_buffer *buffer; /* NULL if the backend has none, and `memory` is from malloc */
    void *memory;
    size_t bytes;
};

/* The caller has checked that the tensor fits. */
rt_status inbox_receive(rt_inbox *inbox, size_t place, const rt_tensor *tensor, rt_error *error);

/* Tells the user, once for each op. */
void device_report_expansion(rt_device *device, rt_op op, const char *op_name);

#endif
