#include "batch.h"

#include <math.h>

const rt_option batch_option = RT_OPTION(
    "batch", .type = RT_OPTION_INTEGER, .placeholder = "TOKENS", .fallback = "auto",
    .words = "auto", .least = 1, .most = 1 << 20, .help = "about the most tokens to run at once");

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
    packed->pairs += (double)(count - shared) * (count + shared + 1) / 2;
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
    const rt_shape sizes = RT_SHAPE(rt_device_bucket(device, tokens),
                                    keys > tokens ? rt_device_bucket(device, keys) : 0, sequences,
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
        buffer_repeat(&packed->in[padded[i][0]], 0,
                      spare > 0 ? (size_t)spare * sizeof(int32_t) : 0);
    }
    return sizes;
}

static int64_t values_per_pick(const batch *packed) {
    return packed->what == YIELD_STATES   ? packed->network->width
           : packed->what == YIELD_LOGITS ? packed->network->vocabulary
                                          : 1;
}

const float *batch_values(const batch *packed, int32_t tap, int32_t pick) {
    return (const float *)(const void *)(packed->values + (size_t)tap * packed->tap_bytes) +
           pick * values_per_pick(packed);
}

/* Of the last block, a row that is not picked needs only its key and value. */
static void count_work(const batch *packed) {
    const llama *network = packed->network;
    const double width = (double)network->width;
    const double joined = (double)(network->heads * network->head_size);
    const double key_value = 2 * width * (double)(network->groups * network->head_size);
    const double rest = width * (2 * joined + 3 * (double)network->inner);
    const double head = packed->what == YIELD_STATES ? 0 : width * (double)network->vocabulary;
    const double whole_blocks = packed->depth > 0 ? packed->depth - 1 : 0;
    packed->work->flops +=
        2 * batch_count(packed, IN_TOKENS) * (packed->depth * key_value + whole_blocks * rest) +
        2 * batch_count(packed, IN_PICKS) * (rest + head) +
        4 * whole_blocks * joined * packed->pairs;
    packed->work->weight_bytes +=
        (packed->depth * (key_value + rest) + head) * rt_precision_bytes(network->precision);
}

static bool overlaps(const batch *packed) {
    return rt_device_queue_depth(packed->network->device) > 0;
}

static queued_batch *queued_at(batch *packed, uint64_t number) {
    return &packed->queued[overlaps(packed) ? number % 2 : 0];
}

static rt_status post(batch *packed, queued_batch *next, rt_error *error) {
    rt_device *device = packed->network->device;
    if (packed->work != NULL) {
        count_work(packed);
    }
    const rt_shape sizes = pad(packed);
    rt_source sources[IN_COUNT];
    for (int32_t i = 0; i < IN_COUNT; i++) {
        RT_TRY(packed->in[i].failed ? RT_FAIL_MEMORY(error) : RT_OK);
        sources[i] = (rt_source){packed->in[i].data, packed->in[i].size};
    }
    next->tap_bytes = (size_t)(sizes.extent[SIZE_PICKS] * values_per_pick(packed)) * sizeof(float);
    const size_t bytes = ((size_t)packed->tap_count + 1) * next->tap_bytes;
    if (bytes > next->inbox_bytes) {
        rt_inbox_destroy(next->inbox);
        next->inbox = NULL;
        next->inbox_bytes = 0;
        RT_TRY(rt_inbox_create(device, bytes, &next->inbox, error));
        next->inbox_bytes = bytes;
    }
    if (packed->program == NULL) {
        RT_TRY(rt_program_create(device, build_batch, packed, &packed->program, error));
    }
    return rt_program_post(packed->program, sizes, sources, IN_COUNT, next->inbox, 0, error);
}

rt_status batch_start(batch *packed, rt_error *error) {
    queued_batch *next = queued_at(packed, packed->started);
    next->picks = batch_count(packed, IN_PICKS);
    const rt_status status = packed->in[IN_PICKS].failed ? RT_FAIL_MEMORY(error)
                             : next->picks > 0           ? post(packed, next, error)
                                                         : RT_OK;
    for (int32_t i = 0; i < IN_COUNT; i++) {
        packed->in[i].size = 0;
    }
    packed->pairs = 0;
    packed->started += status == RT_OK;
    return status;
}

rt_status batch_finish(batch *packed, rt_error *error) {
    const queued_batch *oldest = queued_at(packed, packed->finished++);
    if (oldest->picks == 0) {
        return RT_OK;
    }
    const void *arrived;
    RT_TRY(rt_inbox_wait(oldest->inbox, &arrived, error));
    packed->values = arrived;
    packed->tap_bytes = oldest->tap_bytes;
    const int64_t count = oldest->picks * values_per_pick(packed);
    for (int32_t tap = 0; tap <= packed->tap_count; tap++) {
        const float *values = batch_values(packed, tap, 0);
        bool is_finite = true;
        for (int64_t i = 0; i < count; i++) {
            is_finite &= isfinite(values[i]) != 0;
        }
        if (!is_finite) {
            return RT_FAIL(error, RT_ERROR_NUMERIC,
                           "the model's results are not finite; check the weights");
        }
    }
    return RT_OK;
}

rt_status batch_run(batch *packed, rt_error *error) {
    RT_TRY(batch_start(packed, error));
    return batch_finish(packed, error);
}

bool batch_is_due(const batch *packed, bool has_just_started) {
    return packed->started - packed->finished > (has_just_started && overlaps(packed) ? 1U : 0U);
}

/* Tokens and keys may each take a quarter of the room. */
batch_limits batch_limits_for(const llama *network, int64_t asked) {
    const double share = (double)rt_device_room(network->device) / 4 / sizeof(float);
    const double tokens = fmin(8 * (double)rt_device_best_rows(network->device),
                               1 + share / (double)(3 * network->inner + 8 * network->width));
    const double keys = fmin(1 << 16, share / (double)(2 * network->groups * network->head_size));
    return (batch_limits){asked > 0 ? asked : (int64_t)tokens, (int64_t)keys};
}

void batch_free(batch *packed) {
    rt_program_destroy(packed->program);
    for (int32_t i = 0; i < IN_COUNT; i++) {
        buffer_free(&packed->in[i]);
    }
    rt_inbox_destroy(packed->queued[0].inbox);
    rt_inbox_destroy(packed->queued[1].inbox);
}
