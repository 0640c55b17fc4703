/* Gather and scatter. Equal indices give one result in any order of threads.
 * Scatter's operands are the target, the index and the updates. */
#ifndef RT_CUDA_INDEX_CUH
#define RT_CUDA_INDEX_CUH

#include "elementwise.cuh"

DEVICE bool is_within(int32_t index, int64_t limit) { return index >= 0 && index < limit; }

KERNEL(gather, primitive_arguments, BLOCK, 1) {
    int64_t at[2];
    if (locate_thread(a.places, at)) {
        const int32_t index = (int32_t)load_word(a, 1, at[1]);
        store_bits(a.out, a.dtype, thread_place(),
                   is_within(index, a.limit)
                       ? load_bits(a.in[0], a.dtype, at[0] + index * a.along[0])
                       : 0);
    }
}

DEVICE int32_t index_at(const primitive_arguments &a, const int64_t (&line)[3], int64_t entry) {
    return (int32_t)load_word(a, 1, line[1] + entry * a.along[1]);
}

/* `function` is 1 to accumulate. */
DEVICE void write_entry(const primitive_arguments &a, const int64_t (&line)[3], int64_t entry,
                        int32_t index) {
    if (!is_within(index, a.limit)) {
        return;
    }
    const int64_t target = line[0] + index * a.along[0];
    uint32_t bits = load_bits(a.in[2], a.dtype, line[2] + entry * a.along[2]);
    if (a.function != 0) {
        bits = as_bits(load((const float *)a.out + target) + as_float(bits));
    }
    store_bits(a.out, a.dtype, target, bits);
}

/* A thread takes a line's entries in order. */
KERNEL(scatter_lines, primitive_arguments, BLOCK, 1) {
    int64_t line[3];
    if (locate_thread(a.places, line)) {
        for (int64_t entry = 0; entry < a.length; entry++) {
            write_entry(a, line, entry, index_at(a, line, entry));
        }
    }
}

/* For a few short lines: a warp writes one entry, unless a later one has the same index. */
KERNEL(scatter_entries, primitive_arguments, BLOCK, 1) {
    if (warp_place() >= a.places.count * a.length) {
        return;
    }
    int64_t line[3];
    locate(a.places, warp_place() / a.length, line);
    const int64_t entry = warp_place() % a.length;
    const int32_t index = index_at(a, line, entry);
    bool is_repeated = false;
    for (int64_t later = entry + 1 + lane_index(); later < a.length; later += WARP) {
        is_repeated |= index_at(a, line, later) == index;
    }
    if (votes_of(is_repeated) == 0 && lane_index() == 0) {
        write_entry(a, line, entry, index);
    }
}

/* For long lines, in three launches of a thread an entry. After `winners` is filled with −1, each
 * target's is made the last entry that names it, and then that entry is written. */

DEVICE int32_t *winner_of(const primitive_arguments &a, int64_t line, int32_t index) {
    return a.winners + (a.shares_index ? 0 : line * a.limit) + index;
}

/* visit(the line's number, its places, an entry of it, that entry's index), if that is in range */
template <typename Visit>
DEVICE void visit_entry(const primitive_arguments &a, int64_t lines, Visit visit) {
    if (thread_place() < lines * a.length) {
        const int64_t number = thread_place() % lines;
        const int64_t entry = thread_place() / lines;
        int64_t line[3];
        locate(a.places, number, line);
        const int32_t index = index_at(a, line, entry);
        if (is_within(index, a.limit)) {
            visit(number, line, (int32_t)entry, index);
        }
    }
}

KERNEL(scatter_claim, primitive_arguments, BLOCK, 1) {
    visit_entry(a, a.shares_index ? 1 : a.places.count,
                [&](int64_t number, const int64_t(&)[3], int32_t entry, int32_t index) {
                    store_if_larger(winner_of(a, number, index), entry);
                });
}

KERNEL(scatter_winners, primitive_arguments, BLOCK, 1) {
    visit_entry(a, a.places.count,
                [&](int64_t number, const int64_t(&line)[3], int32_t entry, int32_t index) {
                    if (load(winner_of(a, number, index)) == entry) {
                        write_entry(a, line, entry, index);
                    }
                });
}

#endif
