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

    /* A weight's contents, until the commit: parts of one shape, and a constant's own copy */
    source_tensor *parts;
    int32_t part_count;
    float *copy;

    struct rt_stored *next;
};

/* Widens a weight's elements, across its parts. Many threads may call it at once. */
void stored_read(const rt_stored *stored, int64_t first, int64_t count, float *values);

/* upload.c. Writes a weight, or a state's zeros, in the dense layout. */
rt_status stored_write_dense(rt_device *device, const rt_stored *stored, rt_error *error);

#endif
