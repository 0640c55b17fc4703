/* Cached attention, with RoPE and the append.
 *
 * Layout: [slots][keys, values][capacity][groups] entries, so a sequence's past is two contiguous
 * runs. An entry splits a head into its low and high halves, which RoPE pairs, each padded with
 * zeros to whole vectors. In bf16 a word holds channel j of both halves, so a shift and a mask
 * widen it; in f32 and q8 the halves' vectors alternate. In q8 a position's entries are followed by
 * an f32 scale for each, which is applied to the score and to the softmax's weight.
 *
 * It is bound by memory, which a core reads fastest as a few long streams. So one pass serves all
 * the heads, and takes a position from each quarter of the past at once. The pass over the keys
 * asks for the values, and that over the values for the next row's keys.
 */
#include "kernels/functions.h"
#include "kernels/integers.h"
#include "kernels/level.h"

enum { STREAMS = 4, ITEMS_PER_THREAD = 4, AHEAD = 512 /* bytes */ };

typedef struct halves {
    vec low, high;
} halves;

/* In each half of a head */
static int64_t vectors_for(int64_t size) { return divide_up(divide_up(size, 2), LANES); }

INLINE int64_t vector_bytes(rt_dtype dtype) {
    return (int64_t)sizeof(halves) / (dtype == RT_Q8 ? 4 : dtype == RT_BF16 ? 2 : 1);
}

static int64_t position_bytes(int64_t groups, int64_t size, rt_dtype dtype) {
    const int64_t scale_bytes = dtype == RT_Q8 ? round_up(groups * 4, sizeof(vec)) : 0;
    return groups * vectors_for(size) * vector_bytes(dtype) + scale_bytes;
}

uint64_t ON_VECTORS(cache_bytes)(const rt_shape *shape, rt_dtype dtype) {
    const int64_t *extent = shape->extent;
    return (uint64_t)(extent[0] * extent[1] * 2 * position_bytes(extent[3], extent[4], dtype));
}

/* For each head: its query, and later its sums; then its scores. */
uint64_t ON_VECTORS(cached_workspace)(int64_t heads, int64_t size, int64_t capacity) {
    return (uint64_t)heads * ((uint64_t)vectors_for(size) * sizeof(halves) +
                              (uint64_t)round_up(capacity, LANES) * sizeof(float));
}

/* Vector `v` of each half, without its scale. It asks for the same place of the next pass, which is
 * `later` bytes on. */
INLINE halves load_entry(const char *entry, int64_t v, int64_t later, rt_dtype dtype) {
    entry += v * vector_bytes(dtype);
    UNROLLED for (int64_t line = 0; line < vector_bytes(dtype); line += CACHE_LINE) {
        if (v * vector_bytes(dtype) % CACHE_LINE == 0) {
            PREFETCH(entry, later + line, TO_L2);
            if (dtype == RT_Q8) {
                PREFETCH(entry, AHEAD, TO_L1);
            }
        }
    }
    if (dtype == RT_Q8) {
        return (halves){load_bytes(entry), load_bytes(entry + LANES)};
    }
    const vec first = load(entry);
    return dtype == RT_BF16 ? (halves){low_halves(first), high_halves(first)}
                            : (halves){first, load(entry + sizeof first)};
}

INLINE void store_entry(char *entry, rt_dtype dtype, halves x) {
    if (dtype == RT_Q8) {
        store_as_bytes(entry, x.low);
        store_as_bytes(entry + LANES, x.high);
    } else if (dtype == RT_BF16) {
        store(entry, join_halves(x.low, x.high));
    } else {
        memcpy(entry, &x, sizeof x);
    }
}

/* One row, and a range of its groups. */
typedef struct task {
    const cpu_step *step;
    int64_t row, position;
    cpu_range groups;
    int64_t sharers;        /* heads in a group */
    int64_t vectors;        /* in a head's half */
    int64_t entry_bytes;    /* from one group to the next */
    int64_t position_bytes; /* from one position to the next */
    int64_t scales;         /* in q8, the bytes from a position to its scales */
    char *keys, *values;
    const char *next_keys; /* the next row's, or else `values` */
    const float *angles;   /* NULL without RoPE */
    halves *heads;         /* [heads][vectors] */
    float *scores;         /* [heads][score_stride], with the four quarters interleaved */
    int64_t score_stride;
} task;

INLINE halves load_head(const task *at, int32_t input, int64_t head, int64_t v) {
    const cpu_tensor *tensor = &at->step->in[input];
    const float *x = row_of(tensor, at->row) + head * tensor->stride[1];
    const int64_t size = tensor->extent[2];
    const int64_t half = divide_up(size, 2);
    const int64_t channel = v * LANES;
    halves found = {load_up_to(x + channel, half - channel, 0),
                    load_up_to(x + half + channel, size - half - channel, 0)};
    if (input != RT_CACHED_VALUE && at->angles != NULL) {
        turn_pairs(&found.low, &found.high, at->angles, half, channel);
    }
    return found;
}

/* NaN if the head has one. */
INLINE float scale_for(const task *at, int32_t input, int64_t group) {
    vec peaks = splat(LEAST_PEAK);
    vec zeros = {0};
    for (int64_t v = 0; v < at->vectors; v++) {
        const halves x = load_head(at, input, group, v);
        peaks = larger_of(peaks, larger_of(magnitude(x.low), magnitude(x.high)));
        zeros += x.low * 0 + x.high * 0;
    }
    return largest_lane(peaks) / BYTE_LIMIT + sum_lanes(zeros);
}

INLINE float scale_at(const task *at, const char *position, int64_t group) {
    float scale;
    memcpy(&scale, position + at->scales + 4 * group, sizeof scale);
    return scale;
}

INLINE vec_four scales_at(const task *at, const char *const streams[STREAMS], int64_t group) {
    return (vec_four){scale_at(at, streams[0], group), scale_at(at, streams[1], group),
                      scale_at(at, streams[2], group), scale_at(at, streams[3], group)};
}

INLINE void append(const task *at, int32_t input, char *past, rt_dtype dtype) {
    char *position = past + at->position * at->position_bytes;
    for (int64_t group = at->groups.begin; group < at->groups.end; group++) {
        const float scale = dtype == RT_Q8 ? scale_for(at, input, group) : 1;
        if (dtype == RT_Q8) {
            memcpy(position + at->scales + 4 * group, &scale, sizeof scale);
        }
        for (int64_t v = 0; v < at->vectors; v++) {
            const halves x = load_head(at, input, group, v);
            store_entry(position + (group * at->vectors + v) * vector_bytes(dtype), dtype,
                        dtype == RT_Q8 ? (halves){x.low / scale, x.high / scale} : x);
        }
    }
}

/* Where each stream is at step `j`. One that has run out repeats the newest position. */
INLINE void find_streams(const task *at, const char *past, int64_t j, int64_t later, rt_dtype dtype,
                         const char *streams[STREAMS]) {
    const int64_t steps = at->position / STREAMS + 1;
    UNROLLED for (int64_t k = 0; k < STREAMS; k++) {
        streams[k] = past + smaller(k * steps + j, at->position) * at->position_bytes;
        if (dtype == RT_Q8) {
            PREFETCH(streams[k], later + at->scales, TO_L2);
        }
    }
}

/* One loop over the heads, as the compiler spills the addresses of a loop within a loop. */
typedef struct head_walk {
    int64_t head, group, next_group; /* the first head of the next group */
} head_walk;

INLINE head_walk first_head(const task *at) {
    const int64_t group = at->groups.begin;
    return (head_walk){group * at->sharers, group, (group + 1) * at->sharers};
}

INLINE void next_head(const task *at, head_walk *walk) {
    if (++walk->head == walk->next_group) {
        walk->group++;
        walk->next_group += at->sharers;
    }
}

INLINE void score_keys(const task at, int64_t vectors, rt_dtype dtype) {
    for (int64_t j = 0; j <= at.position / STREAMS; j++) {
        const char *streams[STREAMS];
        find_streams(&at, at.keys, j, at.values - at.keys, dtype, streams);
        for (head_walk walk = first_head(&at); walk.group < at.groups.end; next_head(&at, &walk)) {
            vec sums[STREAMS] = {{0}};
            for (int64_t v = 0; v < vectors; v++) {
                const halves query = at.heads[walk.head * vectors + v];
                UNROLLED for (int k = 0; k < STREAMS; k++) {
                    const halves key =
                        load_entry(streams[k] + walk.group * vectors * vector_bytes(dtype), v,
                                   at.values - at.keys, dtype);
                    sums[k] = multiply_add(query.low, key.low, sums[k]);
                    sums[k] = multiply_add(query.high, key.high, sums[k]);
                }
            }
            vec_four scores = sum_lanes_of_four(sums);
            if (dtype == RT_Q8) {
                scores *= scales_at(&at, streams, walk.group);
            }
            memcpy(at.scores + walk.head * at.score_stride + j * STREAMS, &scores, sizeof scores);
        }
    }
}

INLINE void mix_values(const task at, int64_t vectors, rt_dtype dtype) {
    for (int64_t j = 0; j <= at.position / STREAMS; j++) {
        const char *streams[STREAMS];
        find_streams(&at, at.values, j, at.next_keys - at.values, dtype, streams);
        for (head_walk walk = first_head(&at); walk.group < at.groups.end; next_head(&at, &walk)) {
            const float *scores = at.scores + walk.head * at.score_stride + j * STREAMS;
            vec weights[STREAMS];
            UNROLLED for (int k = 0; k < STREAMS; k++) {
                weights[k] = splat(scores[k]);
                weights[k] *= dtype == RT_Q8 ? scale_at(&at, streams[k], walk.group) : 1;
            }
            for (int64_t v = 0; v < vectors; v++) {
                halves *sums = &at.heads[walk.head * vectors + v];
                vec low = sums->low;
                vec high = sums->high;
                UNROLLED for (int k = 0; k < STREAMS; k++) {
                    const halves value =
                        load_entry(streams[k] + walk.group * vectors * vector_bytes(dtype), v,
                                   at.next_keys - at.values, dtype);
                    low = multiply_add(weights[k], value.low, low);
                    high = multiply_add(weights[k], value.high, high);
                }
                sums->low = low;
                sums->high = high;
            }
        }
    }
}

/* Turns a head's scores into probabilities, with 0 for the repeats. */
static void normalise(const task *at, float *scores) {
    const int64_t steps = at->position / STREAMS + 1;
    const int64_t count = round_up(steps * STREAMS, LANES);
    for (int64_t i = steps * STREAMS; i < count; i++) {
        scores[i] = -INFINITY;
    }
    for (int64_t k = 0; k < STREAMS; k++) {
        for (int64_t j = larger(0, at->position + 1 - k * steps); j < steps; j++) {
            scores[j * STREAMS + k] = -INFINITY;
        }
    }
    const float factor = 1 / softmax_weights(scores, count, scores);
    for (int64_t i = 0; i < count; i += LANES) {
        store(scores + i, load(scores + i) * factor);
    }
}

INLINE void attend_with(const task *at, int64_t vectors, rt_dtype dtype) {
    const cpu_range heads = {at->groups.begin * at->sharers, at->groups.end * at->sharers};
    const float scale = at->step->attributes.attention.scale;
    append(at, RT_CACHED_KEY, at->keys, dtype);
    append(at, RT_CACHED_VALUE, at->values, dtype);
    for (int64_t head = heads.begin; head < heads.end; head++) {
        for (int64_t v = 0; v < vectors; v++) {
            const halves query = load_head(at, RT_CACHED_QUERY, head, v);
            at->heads[head * vectors + v] = (halves){query.low * scale, query.high * scale};
        }
    }
    score_keys(*at, vectors, dtype);
    for (int64_t head = heads.begin; head < heads.end; head++) {
        normalise(at, at->scores + head * at->score_stride);
        memset(at->heads + head * vectors, 0, (size_t)vectors * sizeof(halves));
    }
    mix_values(*at, vectors, dtype);

    const int64_t size = at->step->out.extent[2];
    const int64_t half = divide_up(size, 2);
    for (int64_t head = heads.begin; head < heads.end; head++) {
        float *out = row_of(&at->step->out, at->row) + head * size;
        for (int64_t v = 0; v < vectors; v++) {
            const halves sums = at->heads[head * vectors + v];
            store_up_to(out + v * LANES, half - v * LANES, sums.low);
            store_up_to(out + half + v * LANES, size - half - v * LANES, sums.high);
        }
    }
}

/* Heads of 64 and 32 are the commonest, and get loops of a constant length. */
static void attend(const task *at) {
    const rt_dtype dtype = at->step->in[RT_CACHED_CACHE].dtype;
    if (dtype == RT_F32) {
        attend_with(at, at->vectors, RT_F32);
    } else if (dtype == RT_Q8 && at->vectors == 32 / LANES) {
        attend_with(at, 32 / LANES, RT_Q8);
    } else if (dtype == RT_Q8) {
        attend_with(at, at->vectors, RT_Q8);
    } else if (at->vectors == 32 / LANES) {
        attend_with(at, 32 / LANES, RT_BF16);
    } else if (at->vectors == 16 / LANES) {
        attend_with(at, 16 / LANES, RT_BF16);
    } else {
        attend_with(at, at->vectors, RT_BF16);
    }
}

/* −1 if there is no such row, or its slot is out of range. */
static int64_t slot_of(const cpu_step *step, int64_t row) {
    const int32_t slot =
        row >= 0 && row < step->out.extent[0] ? index_at(&step->in[RT_CACHED_SLOTS], row) : -1;
    return slot >= 0 && slot < step->in[RT_CACHED_CACHE].extent[0] ? slot : -1;
}

/* The rows of one slot depend on each other, so the item of the first does them all. */
static void run_item(task *at) {
    const cpu_step *step = at->step;
    const cpu_tensor *cache = &step->in[RT_CACHED_CACHE];
    const cpu_tensor *table = &step->in[RT_CACHED_TABLE];
    const int64_t slot = slot_of(step, at->row);
    if (slot >= 0 && slot == slot_of(step, at->row - 1)) {
        return;
    }
    do {
        at->position = index_at(&step->in[RT_CACHED_POSITIONS], at->row);
        if (slot < 0 || at->position < 0 || at->position >= cache->extent[1]) {
            const int64_t width = at->sharers * step->out.extent[2];
            memset(row_of(&step->out, at->row) + at->groups.begin * width, 0,
                   (size_t)((at->groups.end - at->groups.begin) * width) * sizeof(float));
        } else {
            const int64_t run = cache->extent[1] * at->position_bytes;
            const int64_t next = slot_of(step, at->row + 1);
            at->keys = (char *)cache->data + 2 * slot * run;
            at->values = at->keys + run;
            at->next_keys = next >= 0 ? (char *)cache->data + 2 * next * run : at->values;
            at->angles = table->data != NULL ? row_of(table, at->position) : NULL;
            attend(at);
        }
        at->row++;
    } while (slot >= 0 && slot == slot_of(step, at->row));
}

void ON_VECTORS(cached_attention)(const cpu_step *step, cpu_worker *worker) {
    const cpu_tensor *cache = &step->in[RT_CACHED_CACHE];
    const int64_t rows = step->out.extent[0];
    const int64_t heads = step->out.extent[1];
    const int64_t groups = cache->extent[3];
    task at = {.step = step,
               .sharers = heads / groups,
               .vectors = vectors_for(cache->extent[4]),
               .heads = own_workspace(step, worker),
               .score_stride = round_up(cache->extent[1], LANES)};
    at.position_bytes = position_bytes(groups, cache->extent[4], cache->dtype);
    at.entry_bytes = at.vectors * vector_bytes(cache->dtype);
    at.scales = groups * at.entry_bytes;
    at.scores = (float *)(at.heads + heads * at.vectors);

    /* With few sequences, the threads share each one's groups. */
    const int64_t sequences = smaller(rows, cache->extent[0]);
    const bool are_many =
        sequences >= (int64_t)ITEMS_PER_THREAD * worker->count || sequences % worker->count == 0;
    const int64_t parts = are_many ? 1 : smaller(groups, worker->count);
    cpu_queue queue = queue_open(worker, rows * parts);
    for (int64_t item; queue_take(&queue, &item);) {
        at.row = item % rows;
        at.groups = team_part(groups, item / rows, parts);
        run_item(&at);
    }
}
