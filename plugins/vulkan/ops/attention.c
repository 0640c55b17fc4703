/* Both attention ops. The host does not know the lengths, so its estimates take the longest. */
#include "ops/emit.h"

enum { PIECE_BYTES = 16, MOST_SLICES = 4 };
enum { MOST_QUERY_CHANNELS = 2048 }; /* with them, `decode` fits the least shared memory */

void emit_attention(emitter *to, const rt_step *step) {
    const rt_tensor *in = step->inputs;
    const rt_tensor *relative = &in[RT_ATTENTION_RELATIVE];
    const rt_tensor *bias = &in[RT_ATTENTION_BIAS];
    const struct attention_arguments a = {
        .queries = (int)extent_of(&in[RT_ATTENTION_QUERY], 0),
        .keys = (int)extent_of(&in[RT_ATTENTION_KEY], 0),
        .sequences = (int)extent_of(&in[RT_ATTENTION_QUERY_OFFSETS], 0) - 1,
        .reach = is_present(relative) ? (int)extent_of(relative, 1) / 2 : -1,
        .longest = is_present(bias) ? (int)extent_of(bias, 2) : -1,
        .heads = extent_of(&in[RT_ATTENTION_QUERY], 1),
        .groups = extent_of(&in[RT_ATTENTION_KEY], 1),
        .size = extent_of(&in[RT_ATTENTION_QUERY], 2),
        .value_size = extent_of(&in[RT_ATTENTION_VALUE], 2),
        .query_stride = stride_of(&in[RT_ATTENTION_QUERY], 0),
        .key_stride = stride_of(&in[RT_ATTENTION_KEY], 0),
        .value_stride = stride_of(&in[RT_ATTENTION_VALUE], 0),
        .query_offset_stride = stride_of(&in[RT_ATTENTION_QUERY_OFFSETS], 0),
        .key_offset_stride = stride_of(&in[RT_ATTENTION_KEY_OFFSETS], 0),
        .relative_stride = stride_of(relative, 0),
        .bias_stride = stride_of(bias, 0),
        .causal = step->attributes.attention.causal,
        .rounds = step->attributes.attention.precision == RT_PRECISION_BF16,
        .scale = step->attributes.attention.scale};
    dispatch work = {.kernel.name = "attention_plain"};
    work.arguments.attention = a;
    for (uint32_t i = 0; i < OUTPUT; i++) {
        bind_tensor(&work, i, &in[i]);
    }
    bind_tensor(&work, OUTPUT, &step->outputs[0]);
    if (to->context->tuned[TUNED_ATTENTION]) {
        const int64_t slices = smaller(divide_up(a.value_size, KEY_TILE), MOST_SLICES);
        const int64_t products =
            divide_up(a.keys + 1, KEY_TILE) * (divide_up(a.size, KEY_TILE) + slices);
        work.kernel = (kernel){"attention_tiled", {(uint32_t)slices}};
        work.groups = (a.queries / (int64_t)QUERY_TILE + a.sequences + 2) * a.heads *
                      divide_up(a.value_size, slices * KEY_TILE);
        work.turns = 14 * products;
        work.loads = (double)products * 2 * THREADS * 3 * KEY_TILE;
    } else {
        spread(&work, rt_shape_count(&step->outputs[0].shape), 1, (int64_t)a.keys * (a.size + 1));
    }
    emit(to, &work);
}

/* Cached */

static int64_t width_of(rt_dtype dtype) { return PIECE_BYTES / bytes_of_number(dtype); }
static int64_t pieces_of(const rt_shape *cache, rt_dtype dtype) {
    return divide_up(cache->extent[4], width_of(dtype));
}

static int64_t group_pieces_of(const rt_shape *cache, rt_dtype dtype) {
    const int64_t heads = 2 * cache->extent[1];
    return heads * pieces_of(cache, dtype) +
           (dtype == RT_Q8 ? divide_up(heads, PIECE_BYTES / sizeof(float)) : 0);
}

static shelving slots_of(const rt_context *context, const rt_shape *cache, rt_dtype dtype) {
    return shelve(context, cache->extent[3] * group_pieces_of(cache, dtype) * PIECE_BYTES,
                  cache->extent[0]);
}

/* Eight queries of 16 channels a thread would not fit in registers. */
static int64_t most_queries(int64_t pieces, rt_dtype dtype) {
    const int64_t fitting = MOST_QUERY_CHANNELS / (pieces * width_of(dtype));
    return fitting >= 8 && dtype != RT_Q8 ? 8 : fitting >= 4 ? 4 : 1;
}

uint64_t vulkan_cache_bytes(rt_context *context, const rt_shape *shape, rt_dtype dtype) {
    return shelved_bytes(slots_of(context, shape, dtype));
}

void emit_cached_attention(emitter *to, const rt_step *step) {
    const rt_tensor *in = step->inputs;
    const rt_tensor *cache = &in[RT_CACHED_CACHE];
    const shelving layout = slots_of(to->context, &cache->shape, cache->dtype);

    struct cached_arguments a = {.rows = extent_of(&in[RT_CACHED_QUERY], 0),
                                 .heads = extent_of(&in[RT_CACHED_QUERY], 1),
                                 .groups = extent_of(cache, 3),
                                 .size = extent_of(cache, 4),
                                 .pieces = (uint32_t)pieces_of(&cache->shape, cache->dtype),
                                 .capacity = extent_of(cache, 1),
                                 .group_pieces =
                                     (uint32_t)group_pieces_of(&cache->shape, cache->dtype),
                                 .slot_count = extent_of(cache, 0),
                                 .query_stride = stride_of(&in[RT_CACHED_QUERY], 0),
                                 .key_stride = stride_of(&in[RT_CACHED_KEY], 0),
                                 .value_stride = stride_of(&in[RT_CACHED_VALUE], 0),
                                 .slot_stride = stride_of(&in[RT_CACHED_SLOTS], 0),
                                 .position_stride = stride_of(&in[RT_CACHED_POSITIONS], 0),
                                 .has_table = is_present(&in[RT_CACHED_TABLE]),
                                 .table_stride = stride_of(&in[RT_CACHED_TABLE], 0),
                                 .scale = step->attributes.attention.scale};
    dispatch append = {.kernel = {"append", {cache->dtype}}};
    for (uint32_t i = RT_CACHED_SLOTS; i <= RT_CACHED_TABLE; i++) {
        bind_tensor(&append, i, &in[i]);
    }
    dispatch attend = append;
    bind_tensor(&append, 0, &in[RT_CACHED_KEY]);
    bind_tensor(&append, RT_CACHED_VALUE, &in[RT_CACHED_VALUE]);
    spread(&append, (int64_t)a.rows * a.groups * a.pieces, 1,
           16 + (cache->dtype == RT_Q8 ? 4 * a.size : 0));
    bind_tensor(&attend, 0, &in[RT_CACHED_QUERY]);
    bind_tensor(&attend, OUTPUT, &step->outputs[0]);
    if (to->context->tuned[TUNED_DECODE] && a.pieces <= THREADS) {
        const decode_tile tile = decode_tile_for(step->attributes.attention.longest_run,
                                                 most_queries(a.pieces, cache->dtype));
        a.tile = (uint32_t)tile.rows;
        attend.kernel = (kernel){"decode", {cache->dtype, a.pieces, (uint32_t)tile.queries}};
        spread(&attend, divide_up(a.rows, tile.rows) * a.heads, THREADS,
               3 * (int64_t)a.capacity * (a.pieces + 1) * tile.rows);
    } else {
        attend.kernel.name = "decode_plain";
        spread(&attend, (int64_t)a.rows * a.heads * a.size, 1, (int64_t)a.capacity * (a.size + 1));
    }
    /* All the appends come first, since they need no barrier between them. */
    for (dispatch *work = &append; work != NULL; work = work == &append ? &attend : NULL) {
        for (int64_t first = 0; first < layout.units; first += layout.per_window) {
            a.first_slot = (uint32_t)first;
            a.slots = (uint32_t)smaller(layout.per_window, layout.units - first);
            work->arguments.cached = a;
            work->spans[work == &append ? OUTPUT : RT_CACHED_CACHE] =
                window_at(layout, cache, first);
            emit(to, work);
        }
    }
}
