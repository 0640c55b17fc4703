/* What the decode kernels share: finding a slot's new rows, storing numbers as the cache holds
 * them, and merging the parts of keys that were split. */
#ifndef RT_CUDA_RUNS_CUH
#define RT_CUDA_RUNS_CUH

#include "bytes.cuh"
#include "sequences.cuh"

/* A row among the adjacent rows of its slot. */
struct run {
    int slot, position;
    int before; /* rows; −1 for padding */
};

DEVICE int count_trailing_ones(uint32_t bits) { return count_ones(bits & ~(bits + 1)); }

DEVICE run find_run(const cached_arguments &a, int row) {
    run own = {0, 0, -1};
    for (int found = WARP; found == WARP; own.before += found) {
        const int distance = own.before + 1 + lane_index();
        const int slot = distance <= row ? element(a.slots, row - distance) : -1;
        const int position = distance <= row ? element(a.positions, row - distance) : -1;
        if (own.before < 0) {
            own.slot = shuffle(slot, 0);
            own.position = shuffle(position, 0);
        }
        found = count_trailing_ones(votes_of(slot == own.slot && is_real(a, slot, position) &&
                                             position + distance == own.position));
    }
    return own;
}

/* The rows of the run from `row` on, up to `most`. */
template <int QUERIES>
DEVICE int count_queries(const cached_arguments &a, int row, int most, const run &own) {
    if (QUERIES == 1) {
        return 1;
    }
    const int lane = lane_index();
    return count_trailing_ones(votes_of(lane < most && lane < a.capacity - own.position &&
                                        element(a.slots, row + lane) == own.slot &&
                                        element(a.positions, row + lane) == own.position + lane));
}

/* A lane's channels of a key or a value, as the cache holds them. The lanes that differ in the bits
 * from FIRST up to LIMIT have the rest, and the whole warp calls this. It gives the step of bytes.
 */
template <int FIRST, int LIMIT, int COUNT, int WORDS>
DEVICE float encode(const float (&values)[COUNT], uint32_t (&words)[WORDS]) {
    if constexpr (COUNT == 4 * WORDS) {
        float peak = 0;
        UNROLLED for (int i = 0; i < COUNT; i++) { peak = taking_peak::apply(peak, values[i]); }
        peak = fold_lanes<taking_peak, FIRST, LIMIT>(peak);
        const float factor = steps_a_unit(peak);
        UNROLLED for (int i = 0; i < WORDS; i++) {
            words[i] = four_bytes<128>(values + 4 * i, factor);
        }
        return peak * (1.0F / 127);
    } else {
        UNROLLED for (int i = 0; i < WORDS; i++) {
            words[i] = COUNT == WORDS
                           ? as_bits(values[i])
                           : round_pair(values[2 * i % COUNT], values[(2 * i + 1) % COUNT]);
        }
        return 0;
    }
}

DEVICE float *partial_of(const cached_arguments &a, int64_t row, int head, int split) {
    return a.partials + ((row * a.heads + head) * a.splits + split) * (a.size + PARTIAL_EXTRA);
}

/* A thread makes one channel. */
KERNEL(merge_splits, cached_arguments, BLOCK, 1) {
    const int channel = (int)(thread_place() % a.size);
    const int head = (int)(thread_place() / a.size % a.heads);
    const int64_t row = thread_place() / a.size / a.heads;
    if (row >= a.rows) {
        return;
    }
    float peak = -INFINITY;
    for (int split = 0; split < a.splits; split++) {
        peak = fmaxf(peak, load(partial_of(a, row, head, split) + a.size));
    }
    float total = 0;
    float sum = 0;
    for (int split = 0; split < a.splits; split++) {
        const float *partial = partial_of(a, row, head, split);
        const float fading = fast_exp2(load(partial + a.size) - shift_for(peak));
        total += fading * load(partial + a.size + 1);
        sum += fading * load(partial + channel);
    }
    sum *= inverse_of(total);
    store_row<1>(a.out, row, (int64_t)head * a.size + channel, &sum);
}

#endif
