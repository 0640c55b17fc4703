/* Both attention ops. */
#include "ops/emit.h"

static int32_t extent_of(const rt_step *step, int32_t input, int32_t axis) {
    return (int32_t)step->inputs[input].shape.extent[axis];
}

static grid plain_grid(int64_t rows, int64_t heads, int64_t size) {
    return (grid){rows * heads, 1, WARP, (WARP + size) * (int64_t)sizeof(float)};
}

static bool is_narrow(const rt_step *step) {
    return step->attributes.attention.precision == RT_PRECISION_BF16;
}

uint64_t attention_workspace(const rt_step *step) {
    uint64_t bytes = 0;
    for (int32_t i = RT_ATTENTION_QUERY; is_narrow(step) && i <= RT_ATTENTION_VALUE; i++) {
        bytes += narrowed_bytes(&step->inputs[i]);
    }
    return bytes;
}

/* Query, key and value come first in both ops. */
static void take_inputs(emitter *to, const rt_step *step, bool narrows, matrix *given) {
    char *workspace = address_of(step->workspace.buffer, step->workspace.offset);
    for (int32_t i = RT_ATTENTION_QUERY; i <= RT_ATTENTION_VALUE; i++) {
        given[i] =
            narrows ? emit_narrowed(to, &step->inputs[i], &workspace) : matrix_of(&step->inputs[i]);
    }
}

/* Packed */

static bool suits_flash(const attention_arguments *a) {
    return a->size % 8 == 0 && a->size <= FLASH_SIZE && a->value_size == a->size && a->scale > 0 &&
           a->bias.data == NULL && a->reach <= FLASH_REACH && is_aligned(a->query, 8) &&
           is_aligned(a->key, 8) && is_aligned(a->value, 8);
}

static void emit_flash(emitter *to, attention_arguments arguments) {
    const int64_t size = arguments.size <= 16 ? 16 : round_up(arguments.size, 32);
    const bool biased = arguments.relative.data != NULL;
    const int32_t rows = FLASH_ROWS(size);
    const int64_t tiles = size * (4 * FLASH_KEYS + rows) * (int64_t)sizeof(uint16_t);
    const int64_t table = biased ? (2 * (int64_t)arguments.reach + 1) * (int64_t)sizeof(float) : 0;
    const grid shape = {arguments.queries / rows + (int64_t)arguments.sequences + 2,
                        arguments.heads, (int64_t)FLASH_WARPS * WARP, tiles + table};
    char kernel[32];
    snprintf(kernel, sizeof kernel, "flash_%d%s", (int)size, biased ? "_biased" : "");
    LAUNCH(to, kernel, shape, arguments);
}

bool emit_attention(emitter *to, const span *what, int32_t variant) {
    const rt_step *step = what->steps[0];
    const rt_tensor *in = step->inputs;
    matrix given[RT_ATTENTION_VALUE + 1];
    take_inputs(to, step, is_narrow(step), given);
    attention_arguments arguments = {
        .query = given[RT_ATTENTION_QUERY],
        .key = given[RT_ATTENTION_KEY],
        .value = given[RT_ATTENTION_VALUE],
        .relative = matrix_of(&in[RT_ATTENTION_RELATIVE]),
        .out = matrix_of(&step->outputs[0]),
        .bias = {data_of(&in[RT_ATTENTION_BIAS]), extent_of(step, RT_ATTENTION_BIAS, 2), false},
        .bias_head_stride = in[RT_ATTENTION_BIAS].stride[0],
        .query_offsets = integers_of(&in[RT_ATTENTION_QUERY_OFFSETS]),
        .key_offsets = integers_of(&in[RT_ATTENTION_KEY_OFFSETS]),
        .queries = extent_of(step, RT_ATTENTION_QUERY, 0),
        .keys = extent_of(step, RT_ATTENTION_KEY, 0),
        .sequences = extent_of(step, RT_ATTENTION_QUERY_OFFSETS, 0) - 1,
        .heads = extent_of(step, RT_ATTENTION_QUERY, 1),
        .groups = extent_of(step, RT_ATTENTION_KEY, 1),
        .size = extent_of(step, RT_ATTENTION_QUERY, 2),
        .value_size = extent_of(step, RT_ATTENTION_VALUE, 2),
        .reach = extent_of(step, RT_ATTENTION_RELATIVE, 1) / 2,
        .longest = extent_of(step, RT_ATTENTION_BIAS, 2),
        .scale = step->attributes.attention.scale,
        .causal = step->attributes.attention.causal};
    if (variant == PLAIN) {
        LAUNCH(to, "attend_packed", plain_grid(arguments.queries, arguments.heads, arguments.size),
               arguments);
    } else if (is_narrow(step) && suits_flash(&arguments)) {
        emit_flash(to, arguments);
    } else {
        return false;
    }
    return true;
}

/* Cached */

uint64_t cache_bytes(const rt_shape *shape, rt_dtype dtype) {
    const int64_t count = rt_shape_count(shape);
    return dtype == RT_Q8 ? (uint64_t)(bytes_before_steps(shape) +
                                       count / shape->extent[4] * (int64_t)sizeof(float))
                          : (uint64_t)count * rt_dtype_size(dtype);
}

static bool suits_decode(const cached_arguments *a) {
    return a->size % (a->steps != NULL ? BYTE_WIDTH : 8) == 0 && a->size <= DECODE_SIZE &&
           a->capacity <= 1 << 24 && is_aligned(a->query, 8) && is_aligned(a->key, 8) &&
           is_aligned(a->value, 8) && is_aligned(a->table, 4);
}

/* Eight warps a multiprocessor, with 4 kB in flight each, are about enough to fill the memory's
 * pipeline. With fewer, splitting pays for the merge's launch while a split has 32 keys. */
static int32_t choose_splits(const card *device, const cached_arguments *a, int64_t warps) {
    enum { ENOUGH_WARPS = 8, FEWEST_KEYS = 32, MOST_SPLITS = 32 };
    const int64_t split_bytes =
        (int64_t)a->rows * a->heads * (a->size + PARTIAL_EXTRA) * (int64_t)sizeof(float);
    int64_t splits =
        smaller((int64_t)device->multiprocessors * ENOUGH_WARPS / warps, a->capacity / FEWEST_KEYS);
    splits = smaller(splits, smaller(MOST_SPLITS, WORKSPACE_BYTES / split_bytes));
    return splits > 1 ? (int32_t)splits : 1;
}

static const char *cache_type(const cached_arguments *a) {
    return a->steps != NULL ? "int8" : a->cache.narrow ? "bf16" : "f32";
}

static void launch_decode(emitter *to, const char *kernel, cached_arguments arguments) {
    const int64_t warps = divide_up(arguments.rows, arguments.tile) * arguments.heads;
    arguments.splits = choose_splits(&to->context->device, &arguments, warps);
    arguments.partials = address_of(to->context->workspace, 0);
    const grid shape = {divide_up(warps, DECODE_WARPS), arguments.splits,
                        (int64_t)DECODE_WARPS * WARP, 0};
    LAUNCH(to, kernel, shape, arguments);
    if (arguments.splits > 1) {
        const int64_t heads = (int64_t)arguments.rows * arguments.heads;
        LAUNCH(to, "merge_splits", grid_of_threads(heads * arguments.size), arguments);
    }
}

static bool emit_decode(emitter *to, cached_arguments arguments, const rt_step *step,
                        int32_t variant) {
    const int32_t run = arguments.rows == 1 ? 1 : step->attributes.attention.longest_run;
    const int32_t size = arguments.size <= 32 ? 32 : arguments.size <= 64 ? 64 : DECODE_SIZE;
    const bool is_wide = step->inputs[RT_CACHED_CACHE].dtype == RT_F32;
    if (!suits_decode(&arguments) ||
        (variant == ON_TENSOR_CORES && (is_wide || !is_narrow(step) || arguments.size != size))) {
        return false;
    }
    const decode_tile tile =
        decode_tile_for(run, variant == ON_TENSOR_CORES || is_wide ? DECODE_QUERIES : 1);
    arguments.tile = tile.rows;
    char kernel[32];
    if (variant == ON_TENSOR_CORES) {
        snprintf(kernel, sizeof kernel, "decode_mma_%s_%d", cache_type(&arguments), size);
    } else {
        snprintf(kernel, sizeof kernel, "decode_%s_%d_%d", cache_type(&arguments), size,
                 tile.queries);
    }
    launch_decode(to, kernel, arguments);
    return true;
}

bool emit_cached_attention(emitter *to, const span *what, int32_t variant) {
    const rt_step *step = what->steps[0];
    const rt_tensor *in = step->inputs;
    const int32_t size = extent_of(step, RT_CACHED_QUERY, 2);
    matrix given[RT_CACHED_VALUE + 1];
    take_inputs(to, step, is_narrow(step) && variant == ON_TENSOR_CORES, given);
    cached_arguments arguments = {
        .query = given[RT_CACHED_QUERY],
        .key = given[RT_CACHED_KEY],
        .value = given[RT_CACHED_VALUE],
        .table = matrix_of(&in[RT_CACHED_TABLE]),
        .out = matrix_of(&step->outputs[0]),
        .cache = {data_of(&in[RT_CACHED_CACHE]), size, in[RT_CACHED_CACHE].dtype == RT_BF16},
        .slots = integers_of(&in[RT_CACHED_SLOTS]),
        .positions = integers_of(&in[RT_CACHED_POSITIONS]),
        .rows = extent_of(step, RT_CACHED_QUERY, 0),
        .heads = extent_of(step, RT_CACHED_QUERY, 1),
        .groups = extent_of(step, RT_CACHED_CACHE, 3),
        .size = size,
        .slot_count = extent_of(step, RT_CACHED_CACHE, 0),
        .capacity = extent_of(step, RT_CACHED_CACHE, 1),
        .scale = step->attributes.attention.scale};
    if (in[RT_CACHED_CACHE].dtype == RT_Q8) {
        arguments.steps = address_of(arguments.cache.data,
                                     (uint64_t)bytes_before_steps(&in[RT_CACHED_CACHE].shape));
    }
    if (variant != PLAIN) {
        return emit_decode(to, arguments, step, variant);
    }
    LAUNCH(to, "append", grid_of_threads((int64_t)arguments.rows * arguments.groups * size),
           arguments);
    LAUNCH(to, "attend_cached", plain_grid(arguments.rows, arguments.heads, size), arguments);
    return true;
}
