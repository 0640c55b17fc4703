/* Cached attention, with RoPE and the append.
 *
 * Layout: [slots][groups][keys, values][capacity] entries, so a head's past is two contiguous runs.
 * An entry splits a head into its low and high halves, which RoPE pairs, each padded with zeros to
 * whole vectors. In bf16 a word holds channel j of both halves, so a shift and a mask widen it; in
 * f32 the halves' vectors alternate.
 *
 * It is bound by memory. The pass over the keys prefetches the values, and the pass over the values
 * prefetches the next head's keys, so the reads never pause.
 */
#include "kernels/functions.h"
#include "kernels/level.h"

enum { LARGEST_HEAD = 256, MOST_VECTORS = LARGEST_HEAD / 2 / LANES };

/* In each half of a head */
static int64_t vectors_for(int64_t size) { return divide_up(divide_up(size, 2), LANES); }

INLINE int64_t entry_bytes(int64_t vectors, rt_dtype dtype) {
    return vectors * (int64_t)sizeof(vec) * (dtype == RT_BF16 ? 1 : 2);
}

uint64_t AT_LEVEL(cache_bytes)(const rt_shape *shape, rt_dtype dtype) {
    const int64_t size = shape->extent[4];
    const int64_t entries = rt_shape_count(shape) / size;
    return size > LARGEST_HEAD ? 0 : (uint64_t)(entries * entry_bytes(vectors_for(size), dtype));
}

typedef struct halves {
    vec low, high;
} halves;

INLINE halves load_entry(const char *entry, int64_t v, rt_dtype dtype) {
    if (dtype == RT_BF16) {
        const vec pairs = load(entry + (size_t)v * sizeof(vec));
        return (halves){low_halves(pairs), high_halves(pairs)};
    }
    const char *both = entry + (size_t)v * sizeof(halves);
    return (halves){load(both), load(both + sizeof(vec))};
}

INLINE void store_entry(char *entry, int64_t v, rt_dtype dtype, halves x) {
    if (dtype == RT_BF16) {
        store(entry + (size_t)v * sizeof(vec), join_halves(x.low, x.high));
    } else {
        memcpy(entry + (size_t)v * sizeof x, &x, sizeof x);
    }
}

INLINE void prefetch_entry(const char *entry, int64_t bytes) {
    UNROLLED for (int64_t at = 0; at < bytes; at += CACHE_LINE) { PREFETCH(entry, at, TO_L2); }
}

/* One row and group. */
typedef struct task {
    const cpu_step *step;
    int64_t row, group, position;
    char *keys, *values;
    const char *next_keys;
    const float *angles; /* NULL without RoPE */
    float *scores;
} task;

INLINE halves load_head(const task *at, int32_t input, int64_t head, int64_t v, bool turned) {
    const cpu_tensor *tensor = &at->step->in[input];
    const float *x = row_of(tensor, at->row) + head * tensor->stride[1];
    const int64_t size = tensor->extent[2];
    const int64_t half = divide_up(size, 2);
    const int64_t channel = v * LANES;
    halves found = {load_up_to(x + channel, half - channel, 0),
                    load_up_to(x + half + channel, size - half - channel, 0)};
    if (turned && at->angles != NULL) {
        turn_pairs(&found.low, &found.high, at->angles, half, channel);
    }
    return found;
}

INLINE void score_keys(const task *at, int64_t head, int64_t vectors, rt_dtype dtype) {
    halves query[MOST_VECTORS];
    for (int64_t v = 0; v < vectors; v++) {
        query[v] = load_head(at, RT_CACHED_QUERY, head, v, true);
        query[v].low *= at->step->attributes.attention.scale;
        query[v].high *= at->step->attributes.attention.scale;
    }
    const int64_t bytes = entry_bytes(vectors, dtype);
    const char *keys = at->keys;
    const char *values = at->values;
    float *scores = at->scores;
    for (int64_t j = 0, count = at->position + 1; j < count; j++) {
        prefetch_entry(values + j * bytes, bytes);
        halves sums = {{0}, {0}};
        for (int64_t v = 0; v < vectors; v++) {
            const halves key = load_entry(keys + j * bytes, v, dtype);
            sums.low = multiply_add(query[v].low, key.low, sums.low);
            sums.high = multiply_add(query[v].high, key.high, sums.high);
        }
        scores[j] = sum_lanes(sums.low + sums.high);
    }
}

INLINE void mix_values(const task *at, int64_t head, int64_t vectors, rt_dtype dtype) {
    const int64_t count = at->position + 1;
    const float factor = 1 / softmax_weights(at->scores, count, at->scores);
    const int64_t bytes = entry_bytes(vectors, dtype);
    halves sums[MOST_VECTORS];
    for (int64_t v = 0; v < vectors; v++) {
        sums[v] = (halves){{0}, {0}};
    }
    for (int64_t j = 0; j < count; j++) {
        prefetch_entry(at->next_keys + j * bytes, bytes);
        const vec weight = splat(at->scores[j]);
        for (int64_t v = 0; v < vectors; v++) {
            const halves value = load_entry(at->values + j * bytes, v, dtype);
            sums[v].low = multiply_add(weight, value.low, sums[v].low);
            sums[v].high = multiply_add(weight, value.high, sums[v].high);
        }
    }
    const int64_t size = at->step->out.extent[2];
    const int64_t half = divide_up(size, 2);
    float *out = row_of(&at->step->out, at->row) + head * size;
    for (int64_t v = 0; v < vectors; v++) {
        store_up_to(out + v * LANES, half - v * LANES, sums[v].low * factor);
        store_up_to(out + half + v * LANES, size - half - v * LANES, sums[v].high * factor);
    }
}

INLINE void attend_with(const task *at, int64_t vectors, rt_dtype dtype) {
    const int64_t newest = at->position * entry_bytes(vectors, dtype);
    const int64_t sharers = at->step->out.extent[1] / at->step->in[RT_CACHED_KEY].extent[1];
    for (int64_t v = 0; v < vectors; v++) {
        store_entry(at->keys + newest, v, dtype, load_head(at, RT_CACHED_KEY, at->group, v, true));
    }
    for (int64_t i = 0; i < sharers; i++) {
        score_keys(at, at->group * sharers + i, vectors, dtype);
        /* Only now has the value's place been prefetched. */
        for (int64_t v = 0; i == 0 && v < vectors; v++) {
            store_entry(at->values + newest, v, dtype,
                        load_head(at, RT_CACHED_VALUE, at->group, v, false));
        }
        mix_values(at, at->group * sharers + i, vectors, dtype);
    }
}

/* A constant count of vectors keeps the query and the sums in registers. */
INLINE void attend_as(const task *at, int64_t vectors, rt_dtype dtype) {
    if (vectors == 1) {
        attend_with(at, 1, dtype);
    } else if (vectors == 2) {
        attend_with(at, 2, dtype);
    } else if (vectors == 4) {
        attend_with(at, 4, dtype);
    } else {
        attend_with(at, vectors, dtype);
    }
}

static void attend(const task *at) {
    const cpu_tensor *cache = &at->step->in[RT_CACHED_CACHE];
    if (cache->dtype == RT_BF16) {
        attend_as(at, vectors_for(cache->extent[4]), RT_BF16);
    } else {
        attend_as(at, vectors_for(cache->extent[4]), RT_F32);
    }
}

/* The bytes of one head's keys, or of its values. */
static int64_t run_bytes(const cpu_tensor *cache) {
    return cache->extent[1] * entry_bytes(vectors_for(cache->extent[4]), cache->dtype);
}

/* NULL if there is no such row, or its slot is out of range. */
static char *keys_of(const cpu_step *step, int64_t row, int64_t group) {
    const cpu_tensor *cache = &step->in[RT_CACHED_CACHE];
    const int32_t slot = row < step->out.extent[0] ? index_at(&step->in[RT_CACHED_SLOTS], row) : -1;
    if (slot < 0 || slot >= cache->extent[0]) {
        return NULL;
    }
    return (char *)cache->data + (slot * cache->extent[3] + group) * 2 * run_bytes(cache);
}

/* The rows of one slot depend on each other, so the item of the first does them all. */
static void run_item(task at) {
    const cpu_step *step = at.step;
    const cpu_tensor *cache = &step->in[RT_CACHED_CACHE];
    const cpu_tensor *table = &step->in[RT_CACHED_TABLE];
    const int64_t groups = cache->extent[3];
    const int64_t width = step->out.extent[1] / groups * step->out.extent[2];
    at.keys = keys_of(step, at.row, at.group);
    if (at.keys != NULL && at.row > 0 && keys_of(step, at.row - 1, at.group) == at.keys) {
        return;
    }
    at.next_keys =
        at.group + 1 < groups ? keys_of(step, at.row, at.group + 1) : keys_of(step, at.row + 1, 0);
    at.next_keys = at.next_keys != NULL ? at.next_keys : at.keys;
    do {
        at.position = index_at(&step->in[RT_CACHED_POSITIONS], at.row);
        if (at.keys == NULL || at.position < 0 || at.position >= cache->extent[1]) {
            memset(row_of(&step->out, at.row) + at.group * width, 0, (size_t)width * sizeof(float));
        } else {
            at.values = at.keys + run_bytes(cache);
            at.angles = table->data != NULL ? row_of(table, at.position) : NULL;
            attend(&at);
        }
        at.row++;
    } while (at.keys != NULL && keys_of(step, at.row, at.group) == at.keys);
}

void AT_LEVEL(cached_attention)(const cpu_step *step, cpu_worker *worker) {
    const int64_t groups = step->in[RT_CACHED_CACHE].extent[3];
    cpu_queue queue = queue_open(worker, step->out.extent[0] * groups);
    for (int64_t item; queue_take(&queue, &item);) {
        run_item((task){.step = step,
                        .row = item / groups,
                        .group = item % groups,
                        .scores = own_workspace(step, worker)});
    }
}
