/* Decode attention on the tensor cores, with RoPE and the append, for a bf16 or an int8 cache and
 * bf16 inputs. It reads each cached byte once, and is bound by memory.
 *
 * A warp serves one head of up to eight new rows of a slot, and takes the keys 16 at a time. It
 * needs no shared memory. Lane 4r + c has:
 *
 * - a quarter of query r, and the same channels of keys r and r + 8, for the scores Q Kᵀ. A dot
 *   product ignores the channels' order, so what a lane loads is an operand as it lies;
 * - query r's scores for keys 2c, 2c + 1, 2c + 8 and 2c + 9, which as weights are the right operand
 *   of Vᵀ Pᵀ;
 * - an eighth of those four keys' values, and the same channels of the sums of queries 2c and
 *   2c + 1.
 *
 * This step's own keys and values are made in those places from the op's inputs, as half a tile, so
 * no warp waits for another. Bytes become fp16, which holds them exactly. With splits, the grid's y
 * shares out the cached keys, and `merge_splits` follows. */
#ifndef RT_CUDA_DECODE_MMA_CUH
#define RT_CUDA_DECODE_MMA_CUH

#include "runs.cuh"

/* How LANES lanes share a head of SIZE channels. Each has at least LOADS runs of up to 16 bytes,
 * and the lanes' runs lie side by side. */
template <int SIZE, bool BYTES, int LANES, int LOADS> struct head_share {
    static constexpr int CHANNELS = SIZE / LANES;
    static constexpr int WORDS = CHANNELS / (BYTES ? 4 : 2);
    static constexpr int LOAD_WORDS = WORDS / LOADS < 4 ? WORDS / LOADS : 4;
    static constexpr int LOAD_CHANNELS = LOAD_WORDS * (BYTES ? 4 : 2);
    static constexpr int RUN = LOAD_CHANNELS < 8 ? LOAD_CHANNELS : 8; /* of inputs and outputs */
    typedef pack<uint32_t, LOAD_WORDS> unit;

    /* Where a lane's channel i is in the head */
    DEVICE int channel(int lane, int i) {
        return (i / LOAD_CHANNELS * LANES + lane) * LOAD_CHANNELS + i % LOAD_CHANNELS;
    }

    DEVICE void fetch(const char *row, int lane, uint32_t (&words)[WORDS]) {
        UNROLLED for (int i = 0; i < WORDS; i += LOAD_WORDS) {
            const unit some = load_streaming((const unit *)row + lane + i / LOAD_WORDS * LANES);
            UNROLLED for (int j = 0; j < LOAD_WORDS; j++) { words[i + j] = some.at[j]; }
        }
    }

    DEVICE void append(char *row, int lane, const uint32_t (&words)[WORDS]) {
        UNROLLED for (int i = 0; i < WORDS; i += LOAD_WORDS) {
            unit some;
            UNROLLED for (int j = 0; j < LOAD_WORDS; j++) { some.at[j] = words[i + j]; }
            store((unit *)row + lane + i / LOAD_WORDS * LANES, some);
        }
    }
};

/* The second half of a lane's channels of a key are the first half's partners in RoPE. */
template <int SIZE, bool BYTES> using key_share = head_share<SIZE, BYTES, 4, 2>;
template <int SIZE, bool BYTES> using value_share = head_share<SIZE, BYTES, 8, 1>;

/* A lane's part of HALVES × 8 keys and values. The steps are those of its scores' keys. */
template <int SIZE, bool BYTES, int HALVES> struct key_tile {
    uint32_t keys[HALVES][key_share<SIZE, BYTES>::WORDS];
    uint32_t values[2 * HALVES][value_share<SIZE, BYTES>::WORDS];
    float key_steps[2 * HALVES], value_steps[2 * HALVES];
};

DEVICE int key_of_score(int i) { return 2 * (lane_index() % 4) + i % 2 + i / 2 * 8; }

/* Scores are in units of log 2. A lane's total is of its own keys. */
template <int SIZE> struct query_rows {
    uint32_t pairs[SIZE / 8];
    float start;  /* of a product: with bytes, it takes off what their offset adds */
    float factor; /* from a product to a score */
    float peak, total;
    float sums[SIZE / 16][4];
    float unit; /* of the sums, with bytes: the largest value step so far */
};

/* Twice 1,152 in fp16: 1,024, whose last digits a byte becomes, and the byte's own 128 */
constexpr uint32_t BYTE_OFFSETS = 0x64806480U;

/* The numbers in bytes 0 and 1 of a word, or 2 and 3, plus BYTE_OFFSETS. */
DEVICE uint32_t offset_pair(uint32_t word, int pair) {
    return pick_bytes(word, 0x64646464U, pair == 0 ? 0x4140 : 0x4342);
}

template <int SIZE, bool BYTES, int HALVES>
DEVICE void score_tile(const query_rows<SIZE> &rows, const key_tile<SIZE, BYTES, HALVES> &tile,
                       float (&scores)[2 * HALVES]) {
    UNROLLED for (int half = 0; half < HALVES; half++) {
        float products[4] = {rows.start, rows.start};
        UNROLLED for (int k = 0; k < SIZE / 16; k++) {
            const auto pair = [&](int i) {
                return BYTES ? offset_pair(tile.keys[half][i / 2], i % 2)
                             : tile.keys[half][BYTES ? 0 : i];
            };
            multiply_add<BYTES>(products, {rows.pairs[2 * k], 0, rows.pairs[2 * k + 1], 0},
                                pair(2 * k), pair(2 * k + 1));
        }
        UNROLLED for (int i = 2 * half; i < 2 * half + 2; i++) {
            scores[i] = products[i % 2] * (BYTES ? tile.key_steps[i] * rows.factor : rows.factor);
        }
    }
}

/* Rows r and r + 8 of product t are a lane's channels 2t and 2t + 1. */
template <int SIZE, bool BYTES, int HALVES>
DEVICE void sum_tile(query_rows<SIZE> &rows, const key_tile<SIZE, BYTES, HALVES> &tile,
                     const float (&weights)[2 * HALVES], float fading) {
    const float fadings[] = {shuffle(fading, 4 * key_of_score(0)),
                             shuffle(fading, 4 * key_of_score(1))};
    uint32_t right[2] = {};
    UNROLLED for (int half = 0; half < HALVES; half++) {
        right[half] = BYTES ? round_fp16_pair(weights[2 * half], weights[2 * half + 1])
                            : round_pair(weights[2 * half], weights[2 * half + 1]);
    }
    UNROLLED for (int t = 0; t < SIZE / 16; t++) {
        uint32_t left[4] = {};
        UNROLLED for (int i = 0; i < 2 * HALVES; i++) {
            const uint32_t first = tile.values[i / 2 * 2][BYTES ? t / 2 : t];
            const uint32_t second = tile.values[i / 2 * 2 + 1][BYTES ? t / 2 : t];
            const uint32_t both = pick_bytes(first, second, t % 2 == 0 ? 0x5140 : 0x7362);
            left[i] = BYTES ? subtract_fp16_pairs(offset_pair(both, i % 2), BYTE_OFFSETS)
                            : pick_bytes(first, second, i % 2 == 0 ? 0x5410 : 0x7632);
        }
        UNROLLED for (int i = 0; i < 4; i++) { rows.sums[t][i] *= fadings[i % 2]; }
        multiply_add<BYTES>(rows.sums[t], left, right[0], right[1]);
    }
}

/* Takes in a tile, of which this lane's query sees the first `seen` keys. */
template <int SIZE, bool BYTES, int HALVES>
DEVICE void absorb_tile(query_rows<SIZE> &rows, const key_tile<SIZE, BYTES, HALVES> &tile,
                        int seen) {
    float weights[2 * HALVES];
    score_tile(rows, tile, weights);
    float peak = rows.peak;
    UNROLLED for (int i = 0; i < 2 * HALVES; i++) {
        weights[i] = key_of_score(i) < seen ? weights[i] : -INFINITY;
        peak = fmaxf(peak, weights[i]);
    }
    peak = fold_lanes<taking_larger, 1, 4>(peak);
    float fading = fast_exp2(rows.peak - peak);
    rows.peak = peak;
    rows.total *= fading;
    UNROLLED for (int i = 0; i < 2 * HALVES; i++) {
        weights[i] = fast_exp2(weights[i] - peak);
        rows.total += weights[i];
    }
    if (BYTES) {
        /* The weights take the values' steps, in a unit that keeps them within fp16's range. */
        float largest = 0;
        UNROLLED for (int i = 0; i < 2 * HALVES; i++) {
            largest = fmaxf(largest, tile.value_steps[i]);
        }
        const float unit = fmaxf(rows.unit, fold_lanes<taking_larger, 1, 4>(largest) * 0x1p-14F);
        const float inverse = fast_inverse(unit);
        fading *= rows.unit * inverse;
        rows.unit = unit;
        UNROLLED for (int i = 0; i < 2 * HALVES; i++) {
            weights[i] *= tile.value_steps[i] * inverse;
        }
    }
    sum_tile(rows, tile, weights, fading);
}

/* One head's part of the cache. */
struct cached_head {
    char *keys, *values;
    float *key_steps, *value_steps;
};

template <int SIZE, bool BYTES>
DEVICE void absorb_cached(query_rows<SIZE> &rows, const cached_head &cache, int first, int end) {
    constexpr int PITCH = BYTES ? SIZE : 2 * SIZE;
    const int lane = lane_index();
    const char *keys = cache.keys + (int64_t)(first + lane / 4) * PITCH;
    const char *values = cache.values + (int64_t)(first + key_of_score(0)) * PITCH;
    const float *steps = (lane < DECODE_KEYS ? cache.key_steps : cache.value_steps) +
                         (BYTES ? first + lane % DECODE_KEYS : 0);
    const auto absorb_next = [&](int count) {
        key_tile<SIZE, BYTES, 2> tile = {};
        UNROLLED for (int half = 0; half < 2; half++) {
            if (lane / 4 + 8 * half < count) {
                key_share<SIZE, BYTES>::fetch(keys + 8 * half * PITCH, lane % 4, tile.keys[half]);
            }
        }
        UNROLLED for (int i = 0; i < 4; i++) {
            if (key_of_score(i) < count) {
                value_share<SIZE, BYTES>::fetch(values + (i % 2 + i / 2 * 8) * PITCH, lane / 4,
                                                tile.values[i]);
            }
        }
        if (BYTES) {
            const float step = lane % DECODE_KEYS < count ? load(steps) : 0;
            UNROLLED for (int i = 0; i < 4; i++) {
                tile.key_steps[i] = shuffle(step, key_of_score(i));
                tile.value_steps[i] = shuffle(step, DECODE_KEYS + key_of_score(i));
            }
            steps += DECODE_KEYS;
        }
        absorb_tile(rows, tile, count);
        keys += DECODE_KEYS * PITCH;
        values += DECODE_KEYS * PITCH;
    };
    /* Whole tiles need no mask. */
    int left = end - first;
    NOT_UNROLLED for (; left >= DECODE_KEYS; left -= DECODE_KEYS) { absorb_next(DECODE_KEYS); }
    if (left > 0) {
        absorb_next(left);
    }
}

/* The channels of `Share` that `lane` has of one head in a row of x. */
template <typename Share, bool NARROW>
DEVICE void load_share(const matrix &x, int row, int first, int lane,
                       float (&values)[Share::CHANNELS]) {
    const char *start = (const char *)x.data +
                        (row * x.stride + first + Share::channel(lane, 0)) * (NARROW ? 2 : 4);
    UNROLLED for (int i = 0; i < Share::CHANNELS; i += Share::RUN) {
        load_values<Share::RUN>(start, NARROW, Share::channel(0, i), values + i);
    }
}

/* A lane's channels of a query or a key, turned if there is a table. */
template <int SIZE, bool BYTES>
DEVICE void load_turned_share(const cached_arguments &a, const matrix &x, int row, int head,
                              int position, float (&values)[SIZE / 4]) {
    constexpr int HALF = SIZE / 8;
    load_share<key_share<SIZE, BYTES>, true>(x, row, head * SIZE, lane_index() % 4, values);
    if (a.table.data != nullptr) {
        float angles[SIZE / 4];
        load_share<key_share<SIZE, BYTES>, false>(a.table, position, 0, lane_index() % 4, angles);
        UNROLLED for (int i = 0; i < HALF; i++) {
            const float low = values[i];
            values[i] = low * angles[i] - values[HALF + i] * angles[HALF + i];
            values[HALF + i] = values[HALF + i] * angles[i] + low * angles[HALF + i];
        }
    }
}

/* For fp16, each query is scaled by a power of two, so that its largest number is from 1 to 2. */
template <int SIZE, bool BYTES>
DEVICE void load_queries(const cached_arguments &a, int row, int head, int position,
                         query_rows<SIZE> &rows) {
    float query[SIZE / 4];
    load_turned_share<SIZE, BYTES>(a, a.query, row, head, position, query);
    rows.factor = a.scale * LOG2_E;
    float inverse = 1;
    if (BYTES) {
        float largest = 0x1p-100F;
        UNROLLED for (int i = 0; i < SIZE / 4; i++) { largest = fmaxf(largest, fabsf(query[i])); }
        const uint32_t power = as_bits(fold_lanes<taking_larger, 1, 4>(largest)) & 0x7F800000U;
        rows.factor *= as_float(power);
        inverse = as_float(0x7F000000U - power);
    }
    UNROLLED for (int i = 0; i < SIZE / 8; i++) {
        rows.pairs[i] = BYTES ? round_fp16_pair(query[2 * i] * inverse, query[2 * i + 1] * inverse)
                              : round_pair(query[2 * i], query[2 * i + 1]);
    }
    if (BYTES) {
        float offsets[4] = {};
        UNROLLED for (int k = 0; k < SIZE / 16; k++) {
            multiply_add<true>(offsets, {rows.pairs[2 * k], 0, rows.pairs[2 * k + 1], 0},
                               BYTE_OFFSETS, BYTE_OFFSETS);
        }
        rows.start = -offsets[0];
    }
}

/* Takes in `count` new rows from `row` on, of which this lane's query sees `seen`. The lanes past
 * the last repeat it, and no query sees theirs. */
template <int SIZE, bool BYTES>
DEVICE void absorb_new(const cached_arguments &a, query_rows<SIZE> &rows, const cached_head &cache,
                       int row, int position, int count, int seen, int group, bool appends) {
    typedef key_share<SIZE, BYTES> key;
    typedef value_share<SIZE, BYTES> value;
    constexpr int64_t PITCH = BYTES ? SIZE : 2 * SIZE;
    const int r = lane_index() / 4;
    const int c = lane_index() % 4;
    float key_numbers[key::CHANNELS], value_numbers[2][value::CHANNELS];
    const int own = smaller(r, count - 1);
    UNROLLED for (int i = 0; i < 2; i++) {
        load_share<value, true>(a.value, row + smaller(2 * c + i, count - 1), group * SIZE, r,
                                value_numbers[i]);
    }
    load_turned_share<SIZE, BYTES>(a, a.key, row + own, group, position + own, key_numbers);

    key_tile<SIZE, BYTES, 1> tile;
    const float key_step = encode<1, 4>(key_numbers, tile.keys[0]);
    if (appends && r < count) {
        key::append(cache.keys + (position + r) * PITCH, c, tile.keys[0]);
    }
    UNROLLED for (int i = 0; i < 2; i++) {
        const int place = position + 2 * c + i;
        tile.key_steps[i] = BYTES ? shuffle(key_step, 4 * (2 * c + i)) : 0;
        tile.value_steps[i] = encode<4, WARP>(value_numbers[i], tile.values[i]);
        if (appends && 2 * c + i < count) {
            value::append(cache.values + place * PITCH, r, tile.values[i]);
            if (BYTES && r == 0) {
                store(cache.key_steps + place, tile.key_steps[i]);
                store(cache.value_steps + place, tile.value_steps[i]);
            }
        }
    }
    absorb_tile(rows, tile, seen);
}

/* Writes `count` rows of the result, or this split's part of them. */
template <int SIZE, bool BYTES>
DEVICE void write_rows(const cached_arguments &a, const query_rows<SIZE> &rows, int row, int count,
                       int head) {
    typedef value_share<SIZE, BYTES> value;
    const int r = lane_index() / 4;
    const float total = fold_lanes<adding, 1, 4>(rows.total);
    const float factor =
        (BYTES ? rows.unit : 1) * (a.splits > 1 || total == 0 ? 1 : fast_inverse(total));
    UNROLLED for (int j = 0; j < 2; j++) {
        const int query = key_of_score(j);
        const float own_factor = shuffle(factor, 4 * query);
        float sums[value::CHANNELS];
        UNROLLED for (int i = 0; i < value::CHANNELS; i++) {
            sums[i] = rows.sums[i / 2][i % 2 * 2 + j] * own_factor;
        }
        UNROLLED for (int i = 0; i < value::CHANNELS; i += value::RUN) {
            if (query < count && a.splits == 1) {
                store_row<value::RUN>(a.out, row + query, head * SIZE + value::channel(r, i),
                                      sums + i);
            } else if (query < count) {
                store_values<value::RUN>(partial_of(a, row + query, head, (int)blockIdx.y), false,
                                         value::channel(r, i), sums + i);
            }
        }
    }
    if (a.splits > 1 && r < count && lane_index() % 4 == 0) {
        store((pack<float, 2> *)(partial_of(a, row + r, head, (int)blockIdx.y) + SIZE),
              {{rows.peak, total}});
    }
}

template <int SIZE, bool BYTES>
DEVICE void attend_rows(const cached_arguments &a, const run &own, int row, int count, int head,
                        query_rows<SIZE> &rows) {
    constexpr int PITCH = BYTES ? SIZE : 2 * SIZE;
    constexpr int LINE = 128;
    const int lane = lane_index();
    const int group = a.heads == a.groups ? head : head / (a.heads / a.groups);
    const int64_t first_row = first_key_row(a, own.slot, group);
    char *const keys = (char *)a.cache.data + first_row * PITCH;
    const cached_head cache = {keys, keys + (int64_t)a.capacity * PITCH,
                               BYTES ? a.steps + first_row : nullptr,
                               BYTES ? a.steps + first_row + a.capacity : nullptr};
    const int cached = own.position - own.before;
    const int share =
        a.splits == 1 ? cached : (cached / (a.splits * DECODE_KEYS) + 1) * DECODE_KEYS;
    const int first = (int)blockIdx.y * share;
    const int end = smaller(cached, first + share);

    /* A line of keys and one of values a lane, to keep memory busy while the new rows are turned.
     */
    const int ahead = first + lane * LINE / PITCH;
    if (ahead < end) {
        prefetch(cache.keys + (int64_t)first * PITCH + lane * LINE);
        prefetch(cache.values + (int64_t)first * PITCH + lane * LINE);
        if (BYTES) {
            prefetch((lane % 2 == 0 ? cache.key_steps : cache.value_steps) + ahead);
        }
    }

    const int query = smaller(lane / 4, count - 1);
    load_queries<SIZE, BYTES>(a, row + query, head, own.position + query, rows);
    /* The last split has the fewest cached keys, so it takes the new ones. Another warp appends
     * those of the run's earlier rows. */
    NOT_UNROLLED for (int back = own.before; back >= 0 && blockIdx.y + 1 == gridDim.y;
                      back -= DECODE_QUERIES) {
        absorb_new<SIZE, BYTES>(a, rows, cache, row - back, own.position - back,
                                back > 0 ? DECODE_QUERIES : count, back + query + 1, group,
                                back == 0 && head * a.groups == group * a.heads);
    }
    absorb_cached<SIZE, BYTES>(rows, cache, first, end);
}

/* A run is served DECODE_QUERIES rows at a time, by the warps in whose tiles those start. So runs
 * of any lengths read the cache as seldom as they can. */
template <int SIZE, bool BYTES> DEVICE void decode_mma(const cached_arguments &a) {
    const unsigned warp = blockIdx.x * DECODE_WARPS + threadIdx.x / WARP;
    const int head = (int)(warp % (unsigned)a.heads);
    int row = (int)(warp / (unsigned)a.heads) * a.tile;
    NOT_UNROLLED for (const int end = smaller(row + a.tile, a.rows); row < end;) {
        const run own = find_run(a, row);
        const int served = own.before < 0 ? 0 : own.before % DECODE_QUERIES;
        const int most = smaller(DECODE_QUERIES - served, a.rows - row);
        const int count = own.before < 0 ? 1 : count_queries<DECODE_QUERIES>(a, row, most, own);
        if (served == 0) {
            /* The peak starts finite, so that no difference of two is NaN. */
            query_rows<SIZE> rows = {};
            rows.peak = -0x1p127F;
            rows.unit = 0x1p-120F;
            if (own.before >= 0) {
                attend_rows<SIZE, BYTES>(a, own, row, count, head, rows);
            }
            write_rows<SIZE, BYTES>(a, rows, row, count, head);
        }
        row += count;
    }
}

#define DECODE_MMA_KERNELS(size, blocks)                                                           \
    AMPERE_KERNEL(decode_mma_bf16_##size, cached_arguments, (DECODE_WARPS * WARP), blocks) {       \
        decode_mma<size, false>(a);                                                                \
    }                                                                                              \
    AMPERE_KERNEL(decode_mma_int8_##size, cached_arguments, (DECODE_WARPS * WARP), blocks) {       \
        decode_mma<size, true>(a);                                                                 \
    }
DECODE_MMA_KERNELS(32, 5)
DECODE_MMA_KERNELS(64, 4)
DECODE_MMA_KERNELS(128, 2)

#endif
