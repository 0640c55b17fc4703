#include "batch.h"

#include <math.h>

int32_t batch_count(const batch *packed, int32_t input) {
    return (int32_t)(packed->in[input].size / sizeof(int32_t));
}

static void put(batch *packed, int32_t input, int32_t value) {
    buffer_add(&packed->in[input], &value, sizeof value);
}

static void put_offsets(batch *packed, int32_t tokens, int32_t keys) {
    put(packed, IN_QUERY_OFFSETS, tokens);
    put(packed, IN_KEY_OFFSETS, keys);
}

int32_t batch_add(batch *packed, const int32_t *tokens, int32_t count, int32_t shared,
                  int32_t trunk) {
    const int32_t first = batch_count(packed, IN_TOKENS);
    put_offsets(packed, first, batch_count(packed, IN_KEY_ROWS));
    for (int32_t i = 0; i < count; i++) {
        put(packed, IN_KEY_ROWS, i < shared ? trunk + i : first - shared + i);
        if (i >= shared) {
            put(packed, IN_TOKENS, tokens[i]);
            put(packed, IN_POSITIONS, i);
        }
    }
    return first - shared;
}

int32_t batch_pick(batch *packed, int32_t row, int32_t target) {
    put(packed, IN_PICKS, row);
    put(packed, IN_TARGETS, target);
    return batch_count(packed, IN_PICKS) - 1;
}

/* Spare tokens and keys are in no sequence, and spare picks repeat row 0. */
static rt_shape pad(batch *packed) {
    rt_device *device = packed->network->device;
    const int32_t tokens = batch_count(packed, IN_TOKENS);
    const int32_t keys = batch_count(packed, IN_KEY_ROWS);
    int64_t sequences = 8;
    while (sequences < batch_count(packed, IN_QUERY_OFFSETS)) {
        sequences *= 2;
    }
    const rt_shape sizes =
        RT_SHAPE(rt_device_bucket(device, tokens), rt_device_bucket(device, keys), sequences,
                 rt_device_bucket(device, batch_count(packed, IN_PICKS)));
    for (int64_t i = batch_count(packed, IN_QUERY_OFFSETS); i <= sequences; i++) {
        put_offsets(packed, tokens, keys);
    }
    static const int32_t padded[][2] = {{IN_TOKENS, SIZE_TOKENS},
                                        {IN_POSITIONS, SIZE_TOKENS},
                                        {IN_KEY_ROWS, SIZE_KEYS},
                                        {IN_PICKS, SIZE_PICKS},
                                        {IN_TARGETS, SIZE_PICKS}};
    for (size_t i = 0; i < sizeof padded / sizeof padded[0]; i++) {
        const int64_t spare = sizes.extent[padded[i][1]] - batch_count(packed, padded[i][0]);
        buffer_repeat(&packed->in[padded[i][0]], 0, (size_t)spare * sizeof(int32_t));
    }
    return sizes;
}

static rt_status compute(batch *packed, const float **values, rt_error *error) {
    const rt_network *network = packed->network;
    const int64_t each = packed->what == YIELD_STATES   ? network->width
                         : packed->what == YIELD_LOGITS ? network->vocabulary
                                                        : 1;
    const int64_t count = batch_count(packed, IN_PICKS) * each;
    if (count == 0) {
        return RT_OK;
    }
    const rt_shape sizes = pad(packed);
    packed->values.size = 0;
    buffer_repeat(&packed->values, 0, (size_t)(sizes.extent[SIZE_PICKS] * each) * sizeof(float));
    rt_source sources[IN_COUNT];
    for (int32_t i = 0; i < IN_COUNT; i++) {
        if (packed->in[i].failed || packed->values.failed) {
            return RT_FAIL_MEMORY(error);
        }
        sources[i] = (rt_source){packed->in[i].data, packed->in[i].size};
    }
    RT_TRY(packed->program != NULL
               ? RT_OK
               : rt_program_create(network->device, build_batch, packed, &packed->program, error));
    RT_TRY(rt_program_run(packed->program, sizes, sources, IN_COUNT,
                          &(rt_target){packed->values.data, packed->values.size}, 1, error));
    *values = (const float *)(void *)packed->values.data;
    for (int64_t i = 0; i < count; i++) {
        if (!isfinite((*values)[i])) {
            return RT_FAIL(error, RT_ERROR_NUMERIC,
                           "the model's results are not finite; check the weights");
        }
    }
    return RT_OK;
}

rt_status batch_run(batch *packed, const float **values, rt_error *error) {
    const rt_status status =
        packed->in[IN_PICKS].failed ? RT_FAIL_MEMORY(error) : compute(packed, values, error);
    for (int32_t i = 0; i < IN_COUNT; i++) {
        packed->in[i].size = 0;
    }
    return status;
}

void batch_free(batch *packed) {
    rt_program_destroy(packed->program);
    for (int32_t i = 0; i < IN_COUNT; i++) {
        buffer_free(&packed->in[i]);
    }
    buffer_free(&packed->values);
}
