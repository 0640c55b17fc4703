/* Tensors that outlive a run: weights, state and caches.
 *
 * Declare them, then commit the store. Until then nothing is allocated or read, so rt_store_bytes
 * and rt_program_measure can say whether a job fits. Errors are sticky: a declaration then yields
 * NULL, and rt_store_check and rt_store_commit report the first.
 */
#ifndef RT_STORE_H
#define RT_STORE_H

#include "rt/checkpoint.h"
#include "rt/device.h"

typedef struct rt_store rt_store;
typedef struct rt_stored rt_stored;

typedef enum rt_weight_use {
    RT_WEIGHT_ANY = 0,    /* dense, for any op */
    RT_WEIGHT_LINEAR = 1, /* only as a linear op's weight, so that the backend may pack it */
    RT_WEIGHT_GATED = 2,  /* only as a gated linear op's weight */
} rt_weight_use;

/* `purpose` names the contents in messages, as in "the weights", and must outlive the store. */
RT_API rt_status rt_store_create(rt_device *device, const char *purpose, rt_store **store,
                                 rt_error *error);

/* Frees the tensors too. Destroy the programs that use them first. */
RT_API void rt_store_destroy(rt_store *store);

/* Whether the int8 and bf16 weights that are declared from now on may be held as RT_R8 and RT_R16,
 * which some devices multiply faster. Their rounding follows a row's length and not each number's
 * size. It starts false; set it for layers whose quality has been measured so. */
RT_API void rt_store_rotate(rt_store *store, bool may_rotate);

/* A weight joined, along the first axis, from `count` tensors of the checkpoint, each of which must
 * have `shape`. The checkpoint must stay open until the commit. Only a linear op's weight is
 * quantised: RT_WEIGHT_ANY in int8 or int4 is held as bf16. */
RT_API const rt_stored *rt_store_weight(rt_store *store, rt_checkpoint *checkpoint,
                                        const char *const *names, int32_t count, rt_shape shape,
                                        rt_weight_use use, rt_precision precision);

/* The same for a linear op's weight whose tensors differ in height: tensor i is [rows[i], inputs].
 */
RT_API const rt_stored *rt_store_stacked(rt_store *store, rt_checkpoint *checkpoint,
                                         const char *const *names, const int64_t *rows,
                                         int32_t count, int64_t inputs, rt_precision precision);

/* A weight made from the caller's numbers, which are copied. */
RT_API const rt_stored *rt_store_constant(rt_store *store, const float *values, rt_shape shape,
                                          rt_weight_use use, rt_precision precision);

/* A tensor that starts as zeros, and that scatter ops write in place. */
RT_API const rt_stored *rt_store_state(rt_store *store, rt_dtype dtype, rt_shape shape);

/* The keys and values of one cached attention op, of shape [slots, capacity, 2, groups, size].
 * There is no int4 cache. */
RT_API const rt_stored *rt_store_cache(rt_store *store, rt_shape shape, rt_precision precision);

/* The device memory that the declarations so far will take. */
RT_API uint64_t rt_store_bytes(const rt_store *store);

RT_API rt_status rt_store_check(const rt_store *store, rt_error *error);

/* Allocates and fills everything, and lets go of the checkpoint's pages. Call it once. */
RT_API rt_status rt_store_commit(rt_store *store, rt_error *error);

/* Copy `bytes` of an rt_store_state tensor, from byte `offset` on, to or from the host. They come
 * after every run so far. */
RT_API rt_status rt_store_read(rt_store *store, const rt_stored *state, uint64_t offset, void *data,
                               size_t bytes, rt_error *error);
RT_API rt_status rt_store_write(rt_store *store, const rt_stored *state, uint64_t offset,
                                const void *data, size_t bytes, rt_error *error);

#endif
