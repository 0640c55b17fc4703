/* Attention's gradient, with or without a bias, in f32. An item is one group of one sequence, so no
 * two threads add to the same key. Its keys and values are staged by channel, with positions along
 * the lanes, and so are their gradients. The softmax is computed again, four queries at a time.
 * Bound by the multipliers, and at small heads by the softmax too. */
#include "kernels/functions.h"
#include "kernels/level.h"
#include "kernels/transpose.h"

#include <float.h>

enum { QUERY, KEY, VALUE, QUERY_OFFSETS, KEY_OFFSETS, GRADIENT, RELATIVE, BIAS };
enum { TILE = 4, BLOCK = REGISTERS / 8 };

/* [channels][pitch], with zeros past the keys */
typedef struct staged {
    float *numbers, *gradients;
    int64_t channels;
} staged;

typedef struct item {
    const cpu_step *step;
    cpu_range queries, keys;
    int64_t pitch;
    staged key, value;
    float *weights, *shares; /* [TILE][pitch]: the softmax, and the gradient of the scores */
} item;

/* An odd number of cache lines, so that the channels do not compete for the same sets. */
static int64_t pitch_for(int64_t keys) { return (divide_up(keys, 16) | 1) * 16; }

uint64_t ON_VECTORS(gradient_workspace)(int64_t keys, int64_t size, int64_t value_size) {
    return (uint64_t)(2 * (size + value_size + TILE) * pitch_for(keys)) * sizeof(float);
}

static float *head_of(const cpu_tensor *tensor, int64_t row, int64_t head) {
    return row_of(tensor, row) + head * tensor->stride[1];
}

static cpu_range range_of(const cpu_tensor *offsets, int64_t sequence, int64_t count) {
    const int64_t begin = smaller(larger(index_at(offsets, sequence), 0), count);
    return (cpu_range){begin, smaller(larger(index_at(offsets, sequence + 1), begin), count)};
}

static staged stage(const item *at, const cpu_tensor *from, int64_t group, float *memory) {
    const staged made = {memory, memory + from->extent[2] * at->pitch, from->extent[2]};
    memset(memory, 0, (size_t)(2 * made.channels * at->pitch) * sizeof *memory);
    for (int64_t j = at->keys.begin; j < at->keys.end; j += LANES) {
        for (int64_t c = 0; c < made.channels; c += LANES) {
            vec square[LANES];
            UNROLLED for (int64_t i = 0; i < LANES; i++) {
                square[i] = j + i < at->keys.end
                                ? load_up_to(head_of(from, j + i, group) + c, made.channels - c, 0)
                                : splat(0);
            }
            transpose(square);
            for (int64_t i = 0; i < smaller(LANES, made.channels - c); i++) {
                store(made.numbers + (c + i) * at->pitch + j - at->keys.begin, square[i]);
            }
        }
    }
    return made;
}

static void unstage(const item *at, staged from, const cpu_tensor *to, int64_t group) {
    for (int64_t j = at->keys.begin; j < at->keys.end; j += LANES) {
        for (int64_t c = 0; c < from.channels; c += LANES) {
            const float *first = from.gradients + c * at->pitch + j - at->keys.begin;
            vec square[LANES];
            UNROLLED for (int64_t i = 0; i < LANES; i++) {
                square[i] = c + i < from.channels ? load(first + i * at->pitch) : splat(0);
            }
            transpose(square);
            for (int64_t i = 0; i < smaller(LANES, at->keys.end - j); i++) {
                store_up_to(head_of(to, j + i, group) + c, from.channels - c, square[i]);
            }
        }
    }
}

/* Each of the three products takes TILE queries by `width` vectors of keys, or by `width` channels.
 * That is BLOCK, and then 1 for the rest. The width changes no sum's order. */

/* out[t][j] = Σ rows[t][c] × numbers[c][j], from key j on */
INLINE void score_block(const float *const rows[TILE], staged by, int64_t pitch, int64_t j,
                        int64_t width, float *out) {
    vec sums[TILE][BLOCK] = {{{0}}};
    for (int64_t c = 0; c < by.channels; c++) {
        UNROLLED for (int64_t v = 0; v < width; v++) {
            const vec numbers = load(by.numbers + c * pitch + j + v * LANES);
            UNROLLED for (int64_t t = 0; t < TILE; t++) {
                sums[t][v] = multiply_add(splat(rows[t][c]), numbers, sums[t][v]);
            }
        }
    }
    UNROLLED for (int64_t i = 0; i < TILE * width; i++) {
        store(out + i / width * pitch + j + i % width * LANES, sums[i / width][i % width]);
    }
}

/* gradients[c][j] += Σ rows[t][c] × factors[t][j], from channel c on */
INLINE void spread_block(const float *const rows[TILE], staged to, const float *factors,
                         int64_t pitch, int64_t count, int64_t c, int64_t width) {
    vec row[BLOCK][TILE];
    UNROLLED for (int64_t i = 0; i < TILE * width; i++) {
        row[i / TILE][i % TILE] = splat(rows[i % TILE][c + i / TILE]);
    }
    for (int64_t j = 0; j < count; j += LANES) {
        vec factor[TILE];
        UNROLLED for (int64_t t = 0; t < TILE; t++) { factor[t] = load(factors + t * pitch + j); }
        UNROLLED for (int64_t i = 0; i < width; i++) {
            vec sum = load(to.gradients + (c + i) * pitch + j);
            UNROLLED for (int64_t t = 0; t < TILE; t++) {
                sum = multiply_add(row[i][t], factor[t], sum);
            }
            store(to.gradients + (c + i) * pitch + j, sum);
        }
    }
}

/* out[t][c] = Σ factors[t][j] × numbers[c][j], from channel c on. A row that repeats another comes
 * after it, and so is written first. */
INLINE void gather_block(float *const out[TILE], staged by, const float *factors, int64_t pitch,
                         int64_t count, int64_t c, int64_t width) {
    vec sums[BLOCK][TILE] = {{{0}}};
    for (int64_t j = 0; j < count; j += LANES) {
        UNROLLED for (int64_t i = 0; i < width; i++) {
            const vec numbers = load(by.numbers + (c + i) * pitch + j);
            UNROLLED for (int64_t t = 0; t < TILE; t++) {
                sums[i][t] = multiply_add(load(factors + t * pitch + j), numbers, sums[i][t]);
            }
        }
    }
    UNROLLED for (int64_t i = 0; i < width; i++) {
        const vec_four totals = sum_lanes_of_four(sums[i]);
        UNROLLED for (int64_t t = TILE - 1; t >= 0; t--) { out[t][c + i] = totals[t]; }
    }
}

/* `count` keys, a multiple of 16, in each of these */

static void score(const float *const rows[TILE], staged by, int64_t pitch, int64_t count,
                  float *out) {
    int64_t j = 0;
    for (; j + (int64_t)BLOCK * LANES <= count; j += (int64_t)BLOCK * LANES) {
        score_block(rows, by, pitch, j, BLOCK, out);
    }
    for (; j < count; j += LANES) {
        score_block(rows, by, pitch, j, 1, out);
    }
}

static void spread(const float *const rows[TILE], staged to, const float *factors, int64_t pitch,
                   int64_t count) {
    int64_t c = 0;
    for (; c + BLOCK <= to.channels; c += BLOCK) {
        spread_block(rows, to, factors, pitch, count, c, BLOCK);
    }
    for (; c < to.channels; c++) {
        spread_block(rows, to, factors, pitch, count, c, 1);
    }
}

static void gather(float *const out[TILE], staged by, const float *factors, int64_t pitch,
                   int64_t count) {
    int64_t c = 0;
    for (; c + BLOCK <= by.channels; c += BLOCK) {
        gather_block(out, by, factors, pitch, count, c, BLOCK);
    }
    for (; c < by.channels; c++) {
        gather_block(out, by, factors, pitch, count, c, 1);
    }
}

/* Turns dot products into the scores of a query and the first `seen` keys. */
static void finish_scores(const item *at, int64_t query, int64_t head, int64_t seen,
                          float *scores) {
    const cpu_tensor *in = at->step->in;
    for (int64_t j = 0; j < seen; j += LANES) {
        store(scores + j, load(scores + j) * at->step->attributes.attention.scale);
    }
    if (in[RELATIVE].data != NULL) {
        const int64_t reach = in[RELATIVE].extent[1] / 2;
        const int64_t position = at->keys.end - at->keys.begin - (at->queries.end - query);
        const float *centre = row_of(&in[RELATIVE], head) + reach;
        for (int64_t j = 0; j < seen; j++) {
            scores[j] += centre[smaller(larger(j - position, -reach), reach)];
        }
    }
    const int64_t biased = in[BIAS].data != NULL ? smaller(seen, in[BIAS].extent[2]) : 0;
    for (int64_t j = 0; j < biased; j += LANES) {
        const vec bias = load_up_to(head_of(&in[BIAS], head, query) + j, biased - j, 0);
        store(scores + j, load(scores + j) + bias);
    }
}

/* Turns scores into the softmax of `scale` times the first `seen`, and its gradient into theirs.
 * `scale` is positive. */
static void go_through_softmax(float *weights, float *shares, int64_t seen, int64_t count,
                               float scale) {
    for (int64_t j = seen / LANES * LANES; j < count; j += LANES) {
        store(weights + j, load_up_to(weights + j, seen - j, -INFINITY));
        store(shares + j, load_up_to(shares + j, seen - j, 0));
    }
    vec peaks = splat(-FLT_MAX);
    for (int64_t j = 0; j < count; j += LANES) {
        peaks = larger_of(load(weights + j), peaks);
    }
    const float peak = largest_lane(peaks);
    vec totals = {0};
    vec sums = {0};
    for (int64_t j = 0; j < count; j += LANES) {
        const vec weight =
            power_of_two((load(weights + j) - peak) * (scale * (float)M_LOG2E), false);
        store(weights + j, weight);
        totals += weight;
        sums = multiply_add(weight, load(shares + j), sums);
    }
    const float factor = seen > 0 ? 1 / sum_lanes(totals) : 0;
    const float mean = sum_lanes(sums) * factor;
    for (int64_t j = 0; j < count; j += LANES) {
        /* Else their products could be subnormal, and slow. */
        vec weight = load(weights + j) * factor;
        weight = CHOOSE(weight < 0x1p-40F, splat(0), weight);
        store(weights + j, weight);
        store(shares + j, weight * (load(shares + j) - mean) * scale);
    }
}

/* The scores' gradient is the bias's, and scaled it is the dot products'. */
static void pass_on(const item *at, int64_t query, int64_t head, int64_t seen, float *shares) {
    const cpu_tensor *of_bias = &at->step->further[2];
    if (of_bias->data != NULL && seen > 0) {
        memcpy(head_of(of_bias, head, query), shares,
               (size_t)smaller(seen, of_bias->extent[2]) * sizeof *shares);
    }
    for (int64_t j = 0; j < seen; j += LANES) {
        store(shares + j, load(shares + j) * at->step->attributes.attention.scale);
    }
}

/* From a query's dot products and its weights' gradient, to its weights and the products' gradient.
 * With no bias, the softmax takes the scale in passing. */
static void finish_row(const item *at, int64_t query, int64_t head, int64_t seen, int64_t count,
                       int64_t place) {
    const cpu_tensor *in = at->step->in;
    const float scale = at->step->attributes.attention.scale;
    float *weights = at->weights + place * at->pitch;
    float *shares = at->shares + place * at->pitch;
    if (in[RELATIVE].data == NULL && in[BIAS].data == NULL && scale > 0) {
        go_through_softmax(weights, shares, seen, count, scale);
        return;
    }
    finish_scores(at, query, head, seen, weights);
    go_through_softmax(weights, shares, seen, count, 1);
    pass_on(at, query, head, seen, shares);
}

static int64_t keys_seen(const item *at, int64_t query) {
    const int64_t later = at->step->attributes.attention.causal ? at->queries.end - 1 - query : 0;
    return larger(0, at->keys.end - at->keys.begin - later);
}

static bool are_zeros(const float *const rows[TILE], int64_t width) {
    for (int64_t t = 0; t < TILE; t++) {
        for (int64_t c = 0; c < width; c++) {
            if (rows[t][c] != 0) {
                return false;
            }
        }
    }
    return true;
}

/* The rows of a batch are pages apart, where the processor does not look ahead. */
INLINE void prefetch_later(const cpu_tensor *tensor, const float *head) {
    for (int64_t c = 0; c < tensor->extent[2]; c += CACHE_LINE / 4) {
        PREFETCH(head + c, 4 * tensor->stride[0] * TILE, TO_L1);
    }
}

/* Under a loss on a few rows, most queries of the last block have no gradient. */
static void run_tile(const item *at, int64_t first, int64_t head) {
    const cpu_step *step = at->step;
    const int64_t height = smaller(TILE, at->queries.end - first);
    const int64_t count = round_up(keys_seen(at, first + height - 1), 16);
    const float *queries[TILE];
    const float *gradients[TILE];
    float *out[TILE];
    for (int64_t t = 0; t < TILE; t++) {
        const int64_t row = first + smaller(t, height - 1);
        queries[t] = head_of(&step->in[QUERY], row, head);
        gradients[t] = head_of(&step->in[GRADIENT], row, head);
        out[t] = head_of(&step->out, row, head);
        prefetch_later(&step->in[QUERY], queries[t]);
        prefetch_later(&step->in[GRADIENT], gradients[t]);
        prefetch_later(&step->out, out[t]);
    }
    if (are_zeros(gradients, at->value.channels)) {
        for (int64_t t = 0; t < height; t++) {
            memset(out[t], 0, (size_t)at->key.channels * sizeof(float));
        }
        return;
    }
    score(queries, at->key, at->pitch, count, at->weights);
    score(gradients, at->value, at->pitch, count, at->shares);
    for (int64_t t = 0; t < TILE; t++) {
        const int64_t seen = t < height ? keys_seen(at, first + t) : 0;
        finish_row(at, first + t, head, seen, count, t);
    }
    spread(gradients, at->value, at->weights, at->pitch, count);
    spread(queries, at->key, at->shares, at->pitch, count);
    gather(out, at->key, at->shares, at->pitch, count);
}

/* Rows that are in no sequence */
static void clear_outside(const cpu_tensor *out, const cpu_tensor *offsets) {
    const int64_t rows = out->extent[0];
    const int64_t sequences = offsets->extent[0] - 1;
    const int64_t begin = sequences > 0 ? range_of(offsets, 0, rows).begin : 0;
    const int64_t end = sequences > 0 ? range_of(offsets, sequences - 1, rows).end : 0;
    const size_t row_bytes = (size_t)(out->extent[1] * out->extent[2]) * sizeof(float);
    memset(out->data, 0, (size_t)begin * row_bytes);
    memset(row_of(out, end), 0, (size_t)(rows - end) * row_bytes);
}

void ON_VECTORS(attention_gradient)(const cpu_step *step, cpu_worker *worker) {
    const cpu_tensor *in = step->in;
    const int64_t groups = in[KEY].extent[1];
    const int64_t sharers = in[QUERY].extent[1] / groups;
    if (worker->phase == 0 && worker->index == 0) {
        clear_outside(&step->out, &in[QUERY_OFFSETS]);
        clear_outside(&step->further[0], &in[KEY_OFFSETS]);
        clear_outside(&step->further[1], &in[KEY_OFFSETS]);
    }
    const cpu_tensor *of_bias = &step->further[2];
    if (worker->phase == 0 && of_bias->data != NULL) {
        for (int64_t head = worker->index; head < of_bias->extent[0]; head += worker->count) {
            memset(row_of(of_bias, head), 0, (size_t)of_bias->stride[0] * sizeof(float));
        }
        worker->has_more = true;
        return;
    }
    cpu_queue queue = queue_open(worker, (in[QUERY_OFFSETS].extent[0] - 1) * groups);
    for (int64_t number; queue_take(&queue, &number);) {
        const int64_t group = number % groups;
        item at = {.step = step,
                   .queries = range_of(&in[QUERY_OFFSETS], number / groups, in[QUERY].extent[0]),
                   .keys = range_of(&in[KEY_OFFSETS], number / groups, in[KEY].extent[0]),
                   .weights = own_workspace(step, worker)};
        at.pitch = pitch_for(at.keys.end - at.keys.begin);
        at.shares = at.weights + TILE * at.pitch;
        at.key = stage(&at, &in[KEY], group, at.shares + TILE * at.pitch);
        at.value = stage(&at, &in[VALUE], group, at.key.gradients + at.key.channels * at.pitch);
        for (int64_t head = group * sharers; head < (group + 1) * sharers; head++) {
            for (int64_t first = at.queries.begin; first < at.queries.end; first += TILE) {
                run_tile(&at, first, head);
            }
        }
        unstage(&at, at.key, &step->further[0], group);
        unstage(&at, at.value, &step->further[1], group);
    }
}
