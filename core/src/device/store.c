/* Stores: declaring tensors, then laying them out in as few buffers as the device allows. */
#include "checkpoint/checkpoint.h"
#include "device/device.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

typedef struct slab {
    rt_buffer *buffer;
    uint64_t bytes;
} slab;

struct rt_store {
    rt_device *device;
    const char *purpose;
    rt_stored *first, *last;
    uint64_t bytes;
    bool committed, may_rotate;
    LIST(slab) slabs;
    rt_error error;
};

rt_status rt_store_create(rt_device *device, const char *purpose, rt_store **store,
                          rt_error *error) {
    *store = calloc(1, sizeof **store);
    if (*store == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    (*store)->device = device;
    (*store)->purpose = purpose;
    return RT_OK;
}

static void forget_source(rt_stored *stored) {
    free(stored->parts);
    free(stored->copy);
    stored->parts = NULL;
    stored->copy = NULL;
}

void rt_store_destroy(rt_store *store) {
    if (store == NULL) {
        return;
    }
    for (size_t i = 0; i < store->slabs.count; i++) {
        device_release(store->device, store->slabs.items[i].buffer, store->slabs.items[i].bytes);
    }
    while (store->first != NULL) {
        rt_stored *stored = store->first;
        store->first = stored->next;
        forget_source(stored);
        free(stored);
    }
    free(store->slabs.items);
    free(store);
}

/* Declaring */

void rt_store_rotate(rt_store *store, bool may_rotate) { store->may_rotate = may_rotate; }

static bool require(rt_store *store, bool condition, rt_status status, const char *reason) {
    if (!condition && store->error.status == RT_OK) {
        rt_error_set(&store->error, status, "cannot store %s: %s", store->purpose, reason);
    }
    return condition && store->error.status == RT_OK;
}

static bool require_memory(rt_store *store, const void *memory) {
    return require(store, memory != NULL, RT_ERROR_MEMORY, "out of memory");
}

/* The type in the dense layout. `present` has a bit for each precision that the device has. */
static rt_dtype dense_dtype(rt_store *store, rt_precision precision, uint32_t present) {
    require(store,
            (uint32_t)precision <= RT_PRECISION_BF16 ||
                ((uint32_t)precision <= RT_PRECISION_INT4 && (present >> precision & 1U) != 0),
            RT_ERROR_UNAVAILABLE, "the backend lacks that precision");
    return precision == RT_PRECISION_F32 ? RT_F32 : RT_BF16;
}

static rt_stored *declare(rt_store *store, rt_dtype dtype, rt_shape shape, stored_role role) {
    if (!require(store, !store->committed, RT_ERROR_INTERNAL, "the store is already committed") ||
        !require(store, dtype_is_valid(dtype), RT_ERROR_INTERNAL, "a tensor has no known type") ||
        !require(store, shape_is_valid(&shape) && rt_shape_count(&shape) > 0, RT_ERROR_INPUT,
                 "a tensor is empty or too large")) {
        return NULL;
    }
    rt_stored *stored = calloc(1, sizeof *stored);
    if (!require_memory(store, stored)) {
        free(stored);
        return NULL;
    }
    stored->tensor = tensor_dense(dtype, shape);
    stored->role = role;
    *(store->last != NULL ? &store->last->next : &store->first) = stored;
    store->last = stored;
    return stored;
}

static uint64_t footprint(const rt_stored *stored) {
    return align_up(stored->tensor.bytes, RT_ALIGNMENT);
}

/* `packed_bytes` is the size as `packed_dtype` in the backend's layout, or 0 if it has none. */
static const rt_stored *settle(rt_store *store, rt_stored *stored, rt_dtype packed_dtype,
                               uint64_t packed_bytes) {
    if (packed_bytes > 0) {
        stored->tensor.dtype = packed_dtype;
        stored->tensor.layout = RT_LAYOUT_BACKEND;
        stored->tensor.bytes = packed_bytes;
    }
    store->bytes += footprint(stored);
    return require(store, store->bytes < UINT64_MAX / 4, RT_ERROR_MEMORY, "too large") ? stored
                                                                                       : NULL;
}

/* Widens a weight's elements, across its parts. Many threads may call it at once. */
static void stored_read(const rt_stored *stored, int64_t first, int64_t count, float *values) {
    /* A large table lets go of its pages as it is read, or it would be the peak of a small load. */
    enum { RELEASE_EVERY = 1 << 24 };
    for (const source_tensor *part = stored->parts; count > 0; part++) {
        const int64_t left = rt_shape_count(&part->shape) - first;
        if (left <= 0) {
            first = -left;
            continue;
        }
        const int64_t taken = count < left ? count : left;
        source_read(part, first, taken, values);
        if (!part->strided && first / RELEASE_EVERY != (first + taken) / RELEASE_EVERY) {
            source_release(part);
        }
        first = 0;
        values += taken;
        count -= taken;
    }
}

static void read_row(const rt_matrix *matrix, int64_t index, float *row) {
    stored_read(matrix->source, index * matrix->inputs, matrix->inputs, row);
}

static rt_matrix matrix_of(const rt_stored *stored) {
    return (rt_matrix){.size = sizeof(rt_matrix),
                       .outputs = stored->tensor.shape.extent[0],
                       .inputs = stored->tensor.shape.extent[1],
                       .dtype = stored->tensor.dtype,
                       .gated = stored->role == ROLE_GATED,
                       .read_row = read_row,
                       .source = stored};
}

static bool require_parts(rt_store *store, int32_t parts, rt_shape each) {
    return require(store, parts >= 1 && parts <= 1024 && (parts == 1 || each.rank > 0),
                   RT_ERROR_INTERNAL, "a weight has a bad number of parts") &&
           require(store, shape_is_valid(&each), RT_ERROR_INPUT, "a tensor is too large");
}

/* `shape` is the whole weight's. */
static rt_stored *declare_weight(rt_store *store, rt_shape shape, int32_t parts, rt_weight_use use,
                                 rt_precision precision) {
    const bool is_matrix = shape.rank == 2 && (use == RT_WEIGHT_LINEAR || use == RT_WEIGHT_GATED);
    if (!require(store,
                 use == RT_WEIGHT_ANY ||
                     (is_matrix && (use != RT_WEIGHT_GATED || shape.extent[0] % 2 == 0)),
                 RT_ERROR_INTERNAL, "a weight's shape does not suit its use")) {
        return NULL;
    }
    const rt_dtype dtype = dense_dtype(store, precision, store->device->info.precisions);
    rt_stored *stored = declare(store, dtype, shape, (stored_role)use);
    if (stored == NULL) {
        return NULL;
    }
    stored->parts = calloc((size_t)parts, sizeof *stored->parts);
    stored->part_count = parts;
    rt_matrix matrix = matrix_of(stored);
    const bool is_rotated = store->may_rotate &&
                            (precision == RT_PRECISION_INT8 || precision == RT_PRECISION_BF16) &&
                            (store->device->info.rotated_precisions >> precision & 1U) != 0;
    matrix.dtype = !is_rotated                      ? rt_precision_dtype(precision)
                   : precision == RT_PRECISION_INT8 ? RT_R8
                                                    : RT_R16;
    settle(store, stored, matrix.dtype,
           is_matrix ? device_packed_bytes(store->device, &matrix) : 0);
    return require_memory(store, stored->parts) ? stored : NULL;
}

const rt_stored *rt_store_weight(rt_store *store, rt_checkpoint *checkpoint,
                                 const char *const *names, int32_t count, rt_shape shape,
                                 rt_weight_use use, rt_precision precision) {
    if (!require_parts(store, count, shape)) {
        return NULL;
    }
    rt_shape whole = shape;
    whole.extent[0] *= count;
    rt_stored *stored = declare_weight(store, whole, count, use, precision);
    for (int32_t i = 0; stored != NULL && i < count; i++) {
        if (checkpoint_take(checkpoint, names[i], &shape, &stored->parts[i], &store->error) !=
            RT_OK) {
            return NULL;
        }
    }
    return stored;
}

const rt_stored *rt_store_stacked(rt_store *store, rt_checkpoint *checkpoint,
                                  const char *const *names, const int64_t *rows, int32_t count,
                                  int64_t inputs, rt_precision precision) {
    rt_shape whole = RT_SHAPE(0, inputs);
    for (int32_t i = 0; i < count && require_parts(store, count, RT_SHAPE(rows[i], inputs)); i++) {
        whole.extent[0] += rows[i];
    }
    rt_stored *stored = declare_weight(store, whole, count, RT_WEIGHT_LINEAR, precision);
    for (int32_t i = 0; stored != NULL && i < count; i++) {
        const rt_shape shape = RT_SHAPE(rows[i], inputs);
        stored =
            checkpoint_take(checkpoint, names[i], &shape, &stored->parts[i], &store->error) == RT_OK
                ? stored
                : NULL;
    }
    return stored;
}

const rt_stored *rt_store_constant(rt_store *store, const float *values, rt_shape shape,
                                   rt_weight_use use, rt_precision precision) {
    rt_stored *stored =
        require_parts(store, 1, shape) ? declare_weight(store, shape, 1, use, precision) : NULL;
    if (stored == NULL) {
        return NULL;
    }
    const size_t bytes = (size_t)rt_shape_count(&shape) * sizeof *values;
    stored->copy = malloc(bytes);
    if (!require_memory(store, stored->copy)) {
        return NULL;
    }
    stored->parts[0] = (source_tensor){
        .type = SOURCE_F32, .shape = shape, .data = memcpy(stored->copy, values, bytes)};
    return stored;
}

const rt_stored *rt_store_state(rt_store *store, rt_dtype dtype, rt_shape shape) {
    rt_stored *stored = declare(store, dtype, shape, ROLE_ANY);
    if (stored == NULL) {
        return NULL;
    }
    stored->is_state = true;
    return settle(store, stored, dtype, 0);
}

const rt_stored *rt_store_cache(rt_store *store, rt_shape shape, rt_precision precision) {
    require(store, shape.rank == 5 && shape.extent[2] == 2, RT_ERROR_INTERNAL,
            "a KV cache's shape is [slots, capacity, 2, groups, size]");
    const rt_dtype dense = dense_dtype(store, precision, store->device->info.cache_precisions);
    rt_stored *stored = declare(store, dense, shape, ROLE_CACHE);
    if (stored == NULL || !require(store, shape.extent[0] * shape.extent[1] <= INT32_MAX,
                                   RT_ERROR_MEMORY, "a KV cache has over 2^31 positions in all")) {
        return NULL;
    }
    stored->is_state = true;
    const rt_dtype dtype = rt_precision_dtype(precision);
    return settle(store, stored, dtype, device_cache_bytes(store->device, &shape, dtype));
}

uint64_t rt_store_bytes(const rt_store *store) { return store->bytes; }

rt_status rt_store_check(const rt_store *store, rt_error *error) {
    if (store->error.status != RT_OK) {
        *error = store->error;
    }
    return store->error.status;
}

/* Committing */

static void stored_release(const rt_stored *stored) {
    for (int32_t i = 0; i < stored->part_count; i++) {
        source_release(&stored->parts[i]);
    }
}

/* Dense tensors are converted on several threads, a tensor each, since one thread is far slower
 * than a GPU takes the result. */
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

static void upload(uploader *worker, const rt_stored *stored) {
    rt_device *device = worker->device;
    const int64_t total = rt_shape_count(&stored->tensor.shape);
    const size_t size = rt_dtype_size(stored->tensor.dtype);
    for (int64_t first = 0; first < total && worker->status == RT_OK; first += CHUNK) {
        const int64_t count = total - first < CHUNK ? total - first : CHUNK;
        const void *data = worker->wide;
        if (stored->is_state) {
            memset(worker->wide, 0, (size_t)count * size);
        } else {
            stored_read(stored, first, count, worker->wide);
        }
        if (!stored->is_state && stored->tensor.dtype == RT_BF16) {
            for (int64_t i = 0; i < count; i++) {
                worker->narrow[i] = rt_bf16_round(worker->wide[i]);
            }
            data = worker->narrow;
        }
        WITH_DEVICE(device, worker->status =
                                device->backend->write(device->context, stored->buffer,
                                                       stored->offset + (uint64_t)first * size,
                                                       data, (size_t)count * size, &worker->error));
    }
    stored_release(stored);
}

static void *take_tensors(void *context) {
    uploader *worker = context;
    for (const rt_stored *stored;
         worker->status == RT_OK && (stored = atomic_load(worker->next)) != NULL;) {
        if (atomic_compare_exchange_strong(worker->next, &stored, stored->next) &&
            stored->tensor.layout == RT_LAYOUT_STRIDED) {
            upload(worker, stored);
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

static rt_status upload_dense(rt_device *device, const rt_stored *first, rt_error *error) {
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

static rt_status pack(rt_device *device, rt_stored *stored, rt_error *error) {
    rt_status status = RT_OK;
    if (stored->tensor.layout == RT_LAYOUT_BACKEND && !stored->is_state) {
        const rt_matrix matrix = matrix_of(stored);
        WITH_DEVICE(device, status = device->backend->pack(device->context, &matrix, stored->buffer,
                                                           stored->offset, error));
        stored_release(stored);
    }
    forget_source(stored);
    return status;
}

static rt_status allocate_slabs(rt_store *store, rt_error *error) {
    const uint64_t largest = rt_device_largest_buffer(store->device);
    for (rt_stored *first = store->first; first != NULL;) {
        slab *next = LIST_PUSH(&store->slabs);
        if (next == NULL) {
            return RT_FAIL_MEMORY(error);
        }
        rt_stored *end = first;
        do {
            end->offset = next->bytes;
            next->bytes += footprint(end);
            end = end->next;
        } while (end != NULL && next->bytes + footprint(end) <= largest);
        if (first->tensor.layout != RT_LAYOUT_BACKEND) {
            RT_TRY(device_check_piece(store->device, next->bytes, store->purpose, error));
        }
        RT_TRY(device_allocate(store->device, next->bytes, store->purpose, &next->buffer, error));
        for (; first != end; first = first->next) {
            first->buffer = next->buffer;
        }
    }
    return RT_OK;
}

static rt_status commit(rt_store *store, rt_error *error) {
    require(store, !store->committed, RT_ERROR_INTERNAL, "the store is already committed");
    RT_TRY(rt_store_check(store, error));
    RT_TRY(device_check_room(store->device, store->bytes, store->purpose, error));
    store->committed = true;
    RT_TRY(allocate_slabs(store, error));
    RT_TRY(store->device->is_dry ? RT_OK : upload_dense(store->device, store->first, error));
    for (rt_stored *stored = store->first; stored != NULL; stored = stored->next) {
        RT_TRY(pack(store->device, stored, error));
    }
    return RT_OK;
}

rt_status rt_store_commit(rt_store *store, rt_error *error) {
    rt_status status;
    PROFILED(store->device->profile, HOST_ALLOCATE, status = commit(store, error));
    return status;
}

/* Copying a state */

static rt_status check_copy(const rt_stored *state, uint64_t offset, size_t bytes,
                            rt_error *error) {
    const bool fits = state->is_state && state->role == ROLE_ANY && state->buffer != NULL &&
                      offset <= state->tensor.bytes && bytes <= state->tensor.bytes - offset;
    return fits ? RT_OK
                : RT_FAIL(error, RT_ERROR_INTERNAL, "a copy is not within a committed state");
}

rt_status rt_store_read(rt_store *store, const rt_stored *state, uint64_t offset, void *data,
                        size_t bytes, rt_error *error) {
    RT_TRY(check_copy(state, offset, bytes, error));
    return device_read(store->device, state->buffer, state->offset + offset, data, bytes, error);
}

rt_status rt_store_write(rt_store *store, const rt_stored *state, uint64_t offset, const void *data,
                         size_t bytes, rt_error *error) {
    RT_TRY(check_copy(state, offset, bytes, error));
    return device_write(store->device, state->buffer, state->offset + offset, data, bytes, error);
}
