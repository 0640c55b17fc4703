/* Decode attention in f32 arithmetic, with RoPE and the append. It reads each cached byte once, and
 * is bound by memory, or with an int8 cache by its instructions.
 *
 * A warp serves one head of one sequence, whose keys are one contiguous run of the cache, as are
 * its values. LANES lanes share a key, 16 bytes each, so a warp's load is up to 512 adjacent bytes,
 * and up to eight loads are in flight before the first is used. Each such team of lanes keeps its
 * own online softmax, and the teams are merged at the end.
 *
 * The keys of this very step come from the op's inputs and never from the cache, so no warp waits
 * for another. With QUERIES over 1, a warp has a tile of up to that many rows, and those of one
 * slot share a pass. With splits, the grid's y shares out the cached keys, and `merge_splits`
 * follows. */
#ifndef RT_CUDA_DECODE_CUH
#define RT_CUDA_DECODE_CUH

#include "runs.cuh"

/* One lane's channels of one query. Scores are in units of log 2. */
template <int WIDTH> struct query_state {
    float query[WIDTH], sums[WIDTH];
    float peak, total;
};

/* A lane's share of a key or a value. Only bytes have a step. */
struct share_of_head {
    piece numbers;
    float step;
};

template <int WIDTH> DEVICE float channel_of(const share_of_head &from, int i) {
    const uint32_t word = from.numbers.at[4 * i / WIDTH];
    return WIDTH == 4            ? as_float(word)
           : WIDTH == BYTE_WIDTH ? byte_of(word, i % 4)
           : i % 2 == 0          ? low_half(word)
                                 : high_half(word);
}

template <int WIDTH> DEVICE float stepped(float x, const share_of_head &of) {
    return WIDTH == BYTE_WIDTH ? x * of.step : x;
}

template <int LANES, int WIDTH> DEVICE share_of_head share_of(const float (&values)[WIDTH]) {
    share_of_head made;
    made.step = encode<1, LANES>(values, made.numbers.at);
    return made;
}

template <int WIDTH>
DEVICE void load_plain(const matrix &x, int row, int64_t column, float (&values)[WIDTH]) {
    constexpr int PART = WIDTH < 8 ? WIDTH : 8;
    UNROLLED for (int i = 0; i < WIDTH; i += PART) {
        load_row<PART>(x, row, column + i, values + i);
    }
}

template <int WIDTH>
DEVICE void load_head(const cached_arguments &a, const matrix &x, int row, int head, int channel,
                      int position, float (&values)[WIDTH]) {
    /* With one test, and not one in each call, all the loads can start together. */
    const auto load_as = [&](bool narrow) {
        UNROLLED for (int i = 0; i < WIDTH; i += 4) {
            load_turned<4>({x.data, x.stride, narrow}, row, head, a.size, channel + i, a.table,
                           position, values + i);
        }
    };
    if (a.table.data == nullptr) {
        load_plain(x, row, (int64_t)head * a.size + channel, values);
    } else if (WIDTH >= 8 && x.narrow) {
        load_as(true);
    } else {
        load_as(false);
    }
}

/* Takes in a team's keys at first, first + WARP / LANES, …, but none from `limit` on. */
template <int LANES, int WIDTH, int DEPTH>
DEVICE void absorb(query_state<WIDTH> &state, const share_of_head (&keys)[DEPTH],
                   const share_of_head (&values)[DEPTH], int first, int limit) {
    float scores[DEPTH];
    const float old_peak = state.peak;
    UNROLLED for (int d = 0; d < DEPTH; d++) {
        float product = 0;
        UNROLLED for (int i = 0; i < WIDTH; i++) {
            product += state.query[i] * channel_of<WIDTH>(keys[d], i);
        }
        product = fold_lanes<adding, 1, LANES>(stepped<WIDTH>(product, keys[d]));
        scores[d] = d * (WARP / LANES) < limit - first ? product : -INFINITY;
        state.peak = fmaxf(state.peak, scores[d]);
    }
    const float shift = shift_for(state.peak);
    const float fading = fast_exp2(old_peak - shift);
    state.total *= fading;
    UNROLLED for (int i = 0; i < WIDTH; i++) { state.sums[i] *= fading; }
    UNROLLED for (int d = 0; d < DEPTH; d++) {
        const float weight = fast_exp2(scores[d] - shift);
        state.total += weight;
        UNROLLED for (int i = 0; i < WIDTH; i++) {
            state.sums[i] += stepped<WIDTH>(weight, values[d]) * channel_of<WIDTH>(values[d], i);
        }
    }
}

/* Merges the teams, and writes the result or this split's part of it. */
template <int LANES, int WIDTH>
DEVICE void conclude(const cached_arguments &a, query_state<WIDTH> &state, int row, int head,
                     int channel) {
    const float peak = fold_lanes<taking_larger, LANES>(state.peak);
    const float fading = fast_exp2(state.peak - shift_for(peak));
    const float total = fold_lanes<adding, LANES>(state.total * fading);
    const float factor = a.splits > 1 ? fading : fading * inverse_of(total);
    UNROLLED for (int i = 0; i < WIDTH; i++) {
        state.sums[i] = fold_lanes<adding, LANES>(state.sums[i] * factor);
    }
    if (lane_index() >= LANES || channel >= a.size) {
        return;
    }
    if (a.splits == 1) {
        constexpr int PART = WIDTH < 8 ? WIDTH : 8;
        UNROLLED for (int i = 0; i < WIDTH; i += PART) {
            store_row<PART>(a.out, row, (int64_t)head * a.size + channel + i, state.sums + i);
        }
        return;
    }
    float *partial = partial_of(a, row, head, (int)blockIdx.y);
    UNROLLED for (int i = 0; i < WIDTH; i += 4) {
        store_values<4>(partial, false, channel + i, state.sums + i);
    }
    if (channel == 0) {
        store((pack<float, 2> *)(partial + a.size), {{peak, total}});
    }
}

/* Serves up to `most` rows of one slot from `row` on, and returns how many. WIDTH is the channels
 * in 16 bytes of the cache: 16 of int8, 8 of bf16, or 4 of f32. */
template <int WIDTH, int LANES, int QUERIES>
DEVICE int decode_run(const cached_arguments &a, int row, int most, int head) {
    constexpr int TEAMS = WARP / LANES;
    constexpr int DEPTH = QUERIES == 1 ? (WIDTH == BYTE_WIDTH ? 3 : 4) : 2;
    const int team = lane_index() / LANES;
    const int channel = lane_index() % LANES * WIDTH;
    const bool has_channels = channel < a.size;

    query_state<WIDTH> states[QUERIES] = {};
    UNROLLED for (int q = 0; q < QUERIES; q++) { states[q].peak = -INFINITY; }
    const run own = find_run(a, row);
    if (own.before < 0) {
        conclude<LANES>(a, states[0], row, head, channel);
        return 1;
    }
    const int group = head / (a.heads / a.groups);
    const int pitch = a.size / WIDTH;
    piece *const first_key = (piece *)a.cache.data + first_key_row(a, own.slot, group) * pitch;
    piece *const cached_keys = first_key + channel / WIDTH;
    piece *const cached_values = cached_keys + (int64_t)a.capacity * pitch;
    float *const steps =
        WIDTH == BYTE_WIDTH ? a.steps + first_key_row(a, own.slot, group) : nullptr;
    const int cached = own.position - own.before;
    const int share = (cached + a.splits * TEAMS - 1) / (a.splits * TEAMS) * TEAMS;
    const int end = smaller(cached, ((int)blockIdx.y + 1) * share);

    /* A line of keys and one of values a lane, to keep memory busy while the new rows are turned.
     */
    const int ahead = (int)blockIdx.y * share * pitch + lane_index() * 8;
    if (ahead < end * pitch) {
        prefetch(first_key + ahead);
        prefetch(first_key + (int64_t)a.capacity * pitch + ahead);
    }

    const int queries = count_queries<QUERIES>(a, row, most, own);
    UNROLLED for (int q = 0; q < QUERIES; q++) {
        if (q < queries && has_channels) {
            load_head(a, a.query, row + q, head, channel, own.position + q, states[q].query);
        }
        UNROLLED for (int i = 0; i < WIDTH; i++) { states[q].query[i] *= a.scale * LOG2_E; }
    }

    /* The last split has the fewest cached keys, so it takes the new ones. */
    const int newest = blockIdx.y + 1 == gridDim.y ? own.position + queries : 0;
    for (int first = cached; first < newest; first += TEAMS) {
        const int position = first + team;
        const int source = row + position - own.position;
        const bool is_present = position < newest && has_channels;
        float key_numbers[WIDTH] = {}, value_numbers[WIDTH] = {};
        if (is_present) {
            load_head(a, a.key, source, group, channel, position, key_numbers);
            load_plain(a.value, source, (int64_t)group * a.size + channel, value_numbers);
        }
        const share_of_head key[] = {share_of<LANES>(key_numbers)};
        const share_of_head value[] = {share_of<LANES>(value_numbers)};
        if (is_present && source >= row && head == group * (a.heads / a.groups)) {
            store(cached_keys + (int64_t)position * pitch, key[0].numbers);
            store(cached_values + (int64_t)position * pitch, value[0].numbers);
            if (WIDTH == BYTE_WIDTH && channel == 0) {
                store(steps + position, key[0].step);
                store(steps + a.capacity + position, value[0].step);
            }
        }
        UNROLLED for (int q = 0; q < QUERIES; q++) {
            if (q < queries) {
                absorb<LANES>(states[q], key, value, position, own.position + q + 1);
            }
        }
    }

    for (int first = (int)blockIdx.y * share; first < end; first += DEPTH * TEAMS) {
        /* Several queries leave room for few warps and few loads, so L2 is kept as far ahead. */
        const int next = first * pitch + WARP * 8 + lane_index() * 8;
        if (QUERIES > 1 && lane_index() * 8 < DEPTH * TEAMS * pitch && next < end * pitch) {
            prefetch(first_key + next);
            prefetch(first_key + (int64_t)a.capacity * pitch + next);
        }
        share_of_head keys[DEPTH] = {}, values[DEPTH] = {};
        UNROLLED for (int d = 0; d < DEPTH; d++) {
            const int position = first + d * TEAMS + team;
            if (position < end && has_channels) {
                keys[d].numbers = load_streaming(cached_keys + position * pitch);
                values[d].numbers = load_streaming(cached_values + position * pitch);
                keys[d].step = WIDTH == BYTE_WIDTH ? load(steps + position) : 0;
                values[d].step = WIDTH == BYTE_WIDTH ? load(steps + a.capacity + position) : 0;
            }
        }
        UNROLLED for (int q = 0; q < QUERIES; q++) {
            if (q < queries) {
                absorb<LANES>(states[q], keys, values, first + team, end);
            }
        }
    }
    UNROLLED for (int q = 0; q < QUERIES; q++) {
        if (q < queries) {
            conclude<LANES>(a, states[q], row + q, head, channel);
        }
    }
    return queries;
}

template <int WIDTH, int LANES, int QUERIES> DEVICE void decode(const cached_arguments &a) {
    const unsigned warp = blockIdx.x * DECODE_WARPS + threadIdx.x / WARP;
    const int head = (int)(warp % (unsigned)a.heads);
    const int tile = QUERIES == 1 ? 1 : a.tile;
    int row = (int)(warp / (unsigned)a.heads) * tile;
    for (const int end = smaller(row + tile, a.rows); row < end;) {
        row += decode_run<WIDTH, LANES, QUERIES>(a, row, end - row, head);
        if (QUERIES == 1) {
            break;
        }
    }
}

/* decode_TYPE_SIZE_QUERIES serves heads of up to SIZE channels. Only an f32 cache brings so many
 * bytes that there is time for several queries. */
#define DECODE_KERNEL(type, width, size, queries, blocks)                                          \
    KERNEL(decode_##type##_##size##_##queries, cached_arguments, (DECODE_WARPS * WARP), blocks) {  \
        decode<width, (size) / (width), queries>(a);                                               \
    }
#define DECODE_KERNELS(size)                                                                       \
    DECODE_KERNEL(int8, BYTE_WIDTH, size, 1, 4)                                                    \
    DECODE_KERNEL(bf16, 8, size, 1, 6)                                                             \
    DECODE_KERNEL(f32, 4, size, 1, 6)                                                              \
    DECODE_KERNEL(f32, 4, size, 4, 3)                                                              \
    DECODE_KERNEL(f32, 4, size, 8, 2)
DECODE_KERNELS(32)
DECODE_KERNELS(64)
DECODE_KERNELS(128)

#endif
