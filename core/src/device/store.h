#ifndef RT_DEVICE_STORE_H
#define RT_DEVICE_STORE_H

#include "checkpoint/checkpoint.h"
#include "rt/store.h"

/* Which op may use a stored tensor. */
typedef enum stored_role {
    ROLE_ANY = RT_WEIGHT_ANY,
    ROLE_LINEAR = RT_WEIGHT_LINEAR,
    ROLE_GATED = RT_WEIGHT_GATED,
    ROLE_CACHE,
} stored_role;

struct rt_stored {
    rt_tensor tensor; /* with no buffer or offset */
    stored_role role;
    bool is_state;

    /* Set by the commit */
    rt_buffer *buffer;
    uint64_t offset;

    /* A weight's contents, until the commit: its parts in order, and a constant's own copy */
    source_tensor *parts;
    int32_t part_count;
    float *copy;

    struct rt_stored *next;
};

/* Widens a weight's elements, across its parts. Many threads may call it at once. */
void stored_read(const rt_stored *stored, int64_t first, int64_t count, float *values);

/* Drops the pages of a weight's source. */
void stored_release(const rt_stored *stored);

/* upload.c. Writes the weights, or states' zeros, of those in the list that have the dense layout.
 */
rt_status upload_dense(rt_device *device, const rt_stored *first, rt_error *error);

#endif
