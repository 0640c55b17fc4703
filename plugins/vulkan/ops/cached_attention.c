/* Cached attention. The host does not know the positions, so its estimates take the capacity. */
#include "ops/emit.h"

enum { MOST_QUERY_CHANNELS = 2048 }; /* with them, `decode` fits the least shared memory */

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

static struct cached_arguments arguments_of(const rt_step *step) {
    const rt_tensor *in = step->inputs;
    const rt_tensor *cache = &in[RT_CACHED_CACHE];
    return (struct cached_arguments){.rows = extent_of(&in[RT_CACHED_QUERY], 0),
                                     .heads = extent_of(&in[RT_CACHED_QUERY], 1),
                                     .groups = extent_of(cache, 3),
                                     .size = extent_of(cache, 4),
                                     .pieces = (uint32_t)pieces_of(&cache->shape, cache->dtype),
                                     .capacity = extent_of(cache, 1),
                                     .group_pieces =
                                         (uint32_t)group_pieces_of(&cache->shape, cache->dtype),
                                     .parts = 1,
                                     .slot_count = extent_of(cache, 0),
                                     .query_stride = stride_of(&in[RT_CACHED_QUERY], 0),
                                     .key_stride = stride_of(&in[RT_CACHED_KEY], 0),
                                     .value_stride = stride_of(&in[RT_CACHED_VALUE], 0),
                                     .slot_stride = stride_of(&in[RT_CACHED_SLOTS], 0),
                                     .position_stride = stride_of(&in[RT_CACHED_POSITIONS], 0),
                                     .has_table = is_present(&in[RT_CACHED_TABLE]),
                                     .table_stride = stride_of(&in[RT_CACHED_TABLE], 0),
                                     .scale = step->attributes.attention.scale};
}

static decode_tile tile_of(const rt_step *step) {
    const rt_tensor *cache = &step->inputs[RT_CACHED_CACHE];
    return decode_tile_for(step->attributes.attention.longest_run,
                           most_queries(pieces_of(&cache->shape, cache->dtype), cache->dtype));
}

/* Each tile turns all of its slot's earlier rows again, so a prompt's long runs do not suit. */
static bool suits_subgroups(const emitter *to, const rt_step *step) {
    enum { LONGEST_RUN = 16 };
    const rt_tensor *cache = &step->inputs[RT_CACHED_CACHE];
    const rt_tensor *table = &step->inputs[RT_CACHED_TABLE];
    const int32_t run = step->attributes.attention.longest_run;
    bool suits = may_use(to, TUNED_SUBGROUP_DECODE) && run > 0 && run <= LONGEST_RUN &&
                 extent_of(cache, 4) % 8 == 0 &&
                 pieces_of(&cache->shape, cache->dtype) <= to->context->card.subgroup &&
                 (!is_present(table) || has_aligned_runs(table, 1, 4));
    for (int32_t i = RT_CACHED_QUERY; i <= RT_CACHED_VALUE; i++) {
        suits = suits && has_aligned_runs(&step->inputs[i], 2, 4);
    }
    return suits;
}

/* Enough that each multiprocessor has 16 subgroups, so long as a part's keys may take longer than
 * the dispatch that joins them. */
static int64_t parts_for(const emitter *to, const rt_step *step) {
    enum { BUSY = 16, LEAST_KEYS = 256, MOST_PARTS = 64 };
    const rt_tensor *query = &step->inputs[RT_CACHED_QUERY];
    const int64_t subgroups =
        divide_up(extent_of(query, 0), tile_of(step).rows) * extent_of(query, 1);
    const int64_t most =
        smaller(extent_of(&step->inputs[RT_CACHED_CACHE], 1) / LEAST_KEYS, MOST_PARTS);
    return suits_subgroups(to, step) ? smaller(BUSY * to->context->card.units / subgroups, most)
                                     : 1;
}

static rt_tensor parts_of(const rt_step *step, int64_t parts) {
    const int64_t *query = step->inputs[RT_CACHED_QUERY].shape.extent;
    return workspace_as(step, RT_SHAPE(query[0], query[1], parts, query[2] + 4));
}

uint64_t cached_workspace_bytes(const emitter *to, const rt_step *step) {
    const int64_t parts = parts_for(to, step);
    return parts > 1 ? parts_of(step, parts).bytes : 0;
}

static void emit_on_each_window(emitter *to, dispatch work, uint32_t slot, const rt_tensor *cache) {
    const shelving layout = slots_of(to->context, &cache->shape, cache->dtype);
    for (int64_t first = 0; first < layout.units; first += layout.per_window) {
        work.arguments.cached.first_slot = (uint32_t)first;
        work.arguments.cached.slots = (uint32_t)smaller(layout.per_window, layout.units - first);
        work.spans[slot] = window_at(layout, cache, first);
        emit(to, &work);
    }
}

static void emit_by_subgroups(emitter *to, const rt_step *step, dispatch work) {
    const rt_tensor *cache = &step->inputs[RT_CACHED_CACHE];
    struct cached_arguments *a = &work.arguments.cached;
    const int64_t parts = smaller(parts_for(to, deciding_step(to, step)),
                                  (int64_t)(step->workspace.bytes / parts_of(step, 1).bytes));
    const rt_tensor sums = parts_of(step, parts);
    const uint32_t subgroup = to->context->card.subgroup;
    uint32_t lanes = 1;
    while (lanes < a->pieces) {
        lanes *= 2;
    }
    a->tile = (uint32_t)tile_of(step).rows;
    a->parts = parts > 1 ? (uint32_t)parts : 1;
    work.part = TUNED_SUBGROUP_DECODE;
    dispatch merge = work;
    work.kernel = (kernel){"decode_subgroup",
                           {cache->dtype, lanes, (uint32_t)tile_of(step).queries, subgroup}};
    work.also_written = 1U << RT_CACHED_CACHE;
    bind_tensor(&work, OUTPUT, parts > 1 ? &sums : &step->outputs[0]);
    spread(&work, divide_up(a->rows, a->tile) * a->heads * a->parts, subgroup,
           2 * divide_up(a->capacity, a->parts) * lanes * a->tile);
    emit_on_each_window(to, work, RT_CACHED_CACHE, cache);
    if (parts > 1) {
        merge.kernel = (kernel){.name = "decode_merge"};
        bind_tensor(&merge, RT_CACHED_CACHE, &sums);
        bind_tensor(&merge, OUTPUT, &step->outputs[0]);
        spread(&merge, rt_shape_count(&step->outputs[0].shape) / 4, 1, parts);
        emit(to, &merge);
    }
}

void emit_cached_attention(emitter *to, const rt_step *step) {
    const rt_tensor *cache = &step->inputs[RT_CACHED_CACHE];
    dispatch work = {.arguments.cached = arguments_of(step)};
    struct cached_arguments *a = &work.arguments.cached;
    bind_inputs(&work, step);
    if (suits_subgroups(to, deciding_step(to, step))) {
        emit_by_subgroups(to, step, work);
        return;
    }
    /* All the appends come first, since they need no barrier between them. */
    const int64_t lanes = smaller(a->pieces, THREADS);
    work.kernel = (kernel){"append", {cache->dtype}};
    spread(&work, divide_up((int64_t)a->rows * a->groups, THREADS / lanes), THREADS,
           16 * (int64_t)a->pieces + THREADS * lanes);
    emit_on_each_window(to, work, OUTPUT, cache);
    bind_tensor(&work, OUTPUT, &step->outputs[0]);
    if (may_use(to, TUNED_DECODE) && a->pieces <= THREADS) {
        a->tile = (uint32_t)tile_of(step).rows;
        work.part = TUNED_DECODE;
        work.kernel =
            (kernel){"decode", {cache->dtype, a->pieces, (uint32_t)tile_of(step).queries}};
        spread(&work, divide_up(a->rows, a->tile) * a->heads, THREADS,
               3 * (int64_t)a->capacity * (a->pieces + 1) * a->tile);
    } else {
        work.kernel.name = "decode_plain";
        spread(&work, (int64_t)a->rows * a->heads * divide_up(a->size, 4), 1,
               (int64_t)a->capacity * (a->size + 1));
    }
    emit_on_each_window(to, work, RT_CACHED_CACHE, cache);
}
