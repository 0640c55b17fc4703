#include "cudnn/plan.h"

/* The tensors' ids. The first RAGGED_TENSORS are the ragged ones, and their offsets follow. */
enum { OFFSETS = RAGGED_TENSORS, QUERY_LENGTHS = 2 * RAGGED_TENSORS, KEY_LENGTHS, SCALE, TENSORS };

enum { RANK = 4, MOST_ENGINES = 4 };

/* One whose `values` are NULL is left out. */
typedef struct attribute {
    int name, type;
    int64_t count;
    const void *values;
} attribute;

#define CUDNN_CALL(all, name, ...)                                                                 \
    ((all)->status = (all)->status != CUDNN_STATUS_SUCCESS ? (all)->status                         \
                                                           : (all)->library->name(__VA_ARGS__))

static cudnn_descriptor *create(descriptors *all, int kind) {
    cudnn_descriptor *made = NULL;
    if (CUDNN_CALL(all, cudnnBackendCreateDescriptor, kind, &made) == CUDNN_STATUS_SUCCESS) {
        all->items[all->count++] = made;
    }
    return made;
}

static cudnn_descriptor *describe(descriptors *all, int kind, const attribute *list, size_t count) {
    cudnn_descriptor *made = create(all, kind);
    for (const attribute *each = list; each < list + count; each++) {
        if (each->values != NULL) {
            CUDNN_CALL(all, cudnnBackendSetAttribute, made, each->name, each->type, each->count,
                       each->values);
        }
    }
    CUDNN_CALL(all, cudnnBackendFinalize, made);
    return made;
}

#define DESCRIBE(all, kind, ...)                                                                   \
    describe(all, kind, (const attribute[]){__VA_ARGS__},                                          \
             sizeof((attribute[]){__VA_ARGS__}) / sizeof(attribute))

static attribute refer(int name, cudnn_descriptor *const *other) {
    return (attribute){name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, *other != NULL ? other : NULL};
}

void descriptors_destroy(descriptors *all) {
    while (all->count > 0) {
        all->library->cudnnBackendDestroyDescriptor(all->items[--all->count]);
    }
}

/* The scale is on the host, and every other tensor is aligned to 16 bytes on the device. */
static cudnn_descriptor *describe_tensor(descriptors *all, int64_t id, int type,
                                         const int64_t *extents, const int64_t *strides,
                                         cudnn_descriptor *offsets) {
    const bool is_on_host = id == SCALE;
    const int64_t alignment = is_on_host ? sizeof(float) : 16;
    return DESCRIBE(all, CUDNN_BACKEND_TENSOR_DESCRIPTOR,
                    {CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1, &id},
                    {CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &type},
                    {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, 1, &alignment},
                    {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, RANK, extents},
                    {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, RANK, strides},
                    {CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, 1, &is_on_host},
                    refer(CUDNN_ATTR_TENSOR_RAGGED_OFFSET_DESC, &offsets));
}

static cudnn_descriptor *describe_vector(descriptors *all, int64_t id, int type, int64_t count) {
    return describe_tensor(all, id, type, (int64_t[]){count, 1, 1, 1}, (int64_t[]){1, 1, 1, 1},
                           NULL);
}

/* A ragged tensor is [sequences, heads, the longest sequence, size]. Any sequence may have all of
 * the rows. */
static cudnn_descriptor *describe_attention(descriptors *all, const plan_shape *shape) {
    cudnn_descriptor *tensors[TENSORS];
    for (int32_t i = 0; i < RAGGED_TENSORS; i++) {
        const int64_t rows = shape->tensors[i].rows;
        const int64_t stride = shape->tensors[i].stride;
        tensors[OFFSETS + i] =
            describe_vector(all, OFFSETS + i, CUDNN_DATA_INT64, shape->sequences + 1);
        tensors[i] = describe_tensor(
            all, i, CUDNN_DATA_BFLOAT16,
            (int64_t[]){shape->sequences, shape->tensors[i].heads, rows, shape->size},
            (int64_t[]){rows * stride, shape->size, stride, 1}, tensors[OFFSETS + i]);
    }
    for (int32_t i = QUERY_LENGTHS; i <= KEY_LENGTHS; i++) {
        tensors[i] = describe_vector(all, i, CUDNN_DATA_INT32, shape->sequences);
    }
    tensors[SCALE] = describe_vector(all, SCALE, CUDNN_DATA_FLOAT, 1);
    return DESCRIBE(all, CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR,
                    refer(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, &tensors[RAGGED_QUERY]),
                    refer(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, &tensors[RAGGED_KEY]),
                    refer(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, &tensors[RAGGED_VALUE]),
                    refer(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, &tensors[RAGGED_OUT]),
                    refer(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC, &tensors[SCALE]),
                    refer(CUDNN_ATTR_OPERATION_SDPA_FWD_SEQ_LEN_QDESC, &tensors[QUERY_LENGTHS]),
                    refer(CUDNN_ATTR_OPERATION_SDPA_FWD_SEQ_LEN_KVDESC, &tensors[KEY_LENGTHS]));
}

/* Gives how many there are, with the best first. */
static int64_t rank_engines(descriptors *all, cudnn_descriptor *operation,
                            cudnn_descriptor *engines[MOST_ENGINES]) {
    cudnn_descriptor *graph =
        DESCRIBE(all, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
                 {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, &all->handle},
                 refer(CUDNN_ATTR_OPERATIONGRAPH_OPS, &operation));
    cudnn_descriptor *heuristics =
        DESCRIBE(all, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
                 {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &(int){CUDNN_HEUR_MODE_A}},
                 refer(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, &graph));
    for (int32_t i = 0; i < MOST_ENGINES; i++) {
        engines[i] = create(all, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    }
    int64_t count = 0;
    CUDNN_CALL(all, cudnnBackendGetAttribute, heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS,
               CUDNN_TYPE_BACKEND_DESCRIPTOR, MOST_ENGINES, &count, engines);
    return all->status == CUDNN_STATUS_SUCCESS ? count : 0;
}

cudnn_descriptor *plan_make(descriptors *all, const plan_shape *shape, int64_t workspace_bytes) {
    /* The operation, its graph and the heuristics, and a plan for each engine */
    _Static_assert(TENSORS + 3 + 2 * MOST_ENGINES <= MOST_DESCRIPTORS, "too many descriptors");
    cudnn_descriptor *engines[MOST_ENGINES];
    const int64_t count = rank_engines(all, describe_attention(all, shape), engines);
    for (int64_t i = 0; i < count && i < MOST_ENGINES; i++) {
        all->status = CUDNN_STATUS_SUCCESS;
        cudnn_descriptor *plan =
            DESCRIBE(all, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
                     {CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1, &all->handle},
                     refer(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, &engines[i]));
        int64_t bytes = 0;
        CUDNN_CALL(all, cudnnBackendGetAttribute, plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                   CUDNN_TYPE_INT64, 1, &(int64_t){0}, &bytes);
        if (all->status == CUDNN_STATUS_SUCCESS && bytes <= workspace_bytes) {
            return plan;
        }
    }
    return NULL;
}

int plan_execute(const descriptors *all, cudnn_descriptor *plan, const ragged_arguments *batch,
                 void *workspace) {
    const attention_arguments *of = &batch->of;
    const void *addresses[TENSORS] = {[RAGGED_QUERY] = of->query.data,
                                      [RAGGED_KEY] = of->key.data,
                                      [RAGGED_VALUE] = of->value.data,
                                      [RAGGED_OUT] = of->out.data,
                                      [QUERY_LENGTHS] = batch->query_lengths,
                                      [KEY_LENGTHS] = batch->key_lengths,
                                      [SCALE] = &of->scale};
    for (int32_t i = 0; i < RAGGED_TENSORS; i++) {
        addresses[OFFSETS + i] = batch->offsets[i];
    }
    int64_t ids[TENSORS];
    for (int32_t i = 0; i < TENSORS; i++) {
        ids[i] = i;
    }
    descriptors call = {.library = all->library};
    cudnn_descriptor *pack =
        DESCRIBE(&call, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
                 {CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, TENSORS, ids},
                 {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, TENSORS, addresses},
                 {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &workspace});
    CUDNN_CALL(&call, cudnnBackendExecute, all->handle, plan, pack);
    descriptors_destroy(&call);
    return call.status;
}
