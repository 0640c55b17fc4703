/* The primitives along the last axis. */
#ifndef RT_CUDA_SCAN_CUH
#define RT_CUDA_SCAN_CUH

#include "elementwise.cuh"

DEVICE uint32_t identity_of(int32_t function, rt_dtype dtype) {
    return function == RT_BINARY_ADD
               ? 0
               : bits_for(function == RT_BINARY_MIN ? INFINITY : -INFINITY, dtype);
}

/* False for a warp past the last line. */
DEVICE bool locate_warp(const walk &places, int64_t (&line)[1]) {
    locate(places, warp_place(), line);
    return warp_place() < places.count;
}

/* Calls visit(i, element) for a lane's elements of a line, 32 apart, while any lane has one. Those
 * past the end are `padding`. Eight loads are in flight. */
template <typename Visit>
DEVICE void walk_line(const primitive_arguments &a, int64_t line, uint32_t padding, Visit visit) {
    constexpr int LOADS = 8;
    for (int64_t first = 0; first < a.length; first += LOADS * WARP) {
        uint32_t words[LOADS];
        UNROLLED for (int k = 0; k < LOADS; k++) {
            const int64_t i = first + k * WARP + lane_index();
            words[k] = i < a.length ? load_word(a, 0, line + i * a.along[0]) : padding;
        }
        UNROLLED for (int k = 0; k < LOADS; k++) {
            if (first + k * WARP < a.length) {
                visit(first + k * WARP + lane_index(), words[k]);
            }
        }
    }
}

/* A warp a line. */
KERNEL(reduce, primitive_arguments, BLOCK, 1) {
    int64_t line[1];
    if (!locate_warp(a.places, line)) {
        return;
    }
    uint32_t value = identity_of(a.function, a.dtype);
    walk_line(a, line[0], value, [&](int64_t, uint32_t word) {
        value = apply_binary(a.function, a.dtype, value, word);
    });
    for (int mask = 1; mask < WARP; mask *= 2) {
        value = apply_binary(a.function, a.dtype, value, shuffle_xor(value, mask));
    }
    if (lane_index() == 0) {
        store((uint32_t *)a.out + warp_place(), value);
    }
}

/* A thread folds every a.parts-th element of a line, with eight loads in flight. Neighbouring
 * threads take neighbouring lines if `lines_first`, and else neighbouring parts, so that they read
 * neighbouring elements. The results are in the threads' order. */
KERNEL(reduce_parts, primitive_arguments, BLOCK, 4) {
    constexpr int LOADS = 8;
    const int64_t lines = a.places.count;
    if (thread_place() >= lines * a.parts) {
        return;
    }
    const int64_t slow = thread_place() / (a.lines_first ? lines : a.parts);
    const int64_t fast = thread_place() - slow * (a.lines_first ? lines : a.parts);
    int64_t line[1];
    locate(a.places, a.lines_first ? fast : slow, line);
    const uint32_t identity = identity_of(a.function, a.dtype);
    uint32_t value = identity;
    for (int64_t first = a.lines_first ? slow : fast; first < a.length; first += LOADS * a.parts) {
        uint32_t words[LOADS];
        UNROLLED for (int k = 0; k < LOADS; k++) {
            const int64_t i = first + k * a.parts;
            words[k] = i < a.length ? load_word(a, 0, line[0] + i * a.along[0]) : identity;
        }
        UNROLLED for (int k = 0; k < LOADS; k++) {
            value = apply_binary(a.function, a.dtype, value, words[k]);
        }
    }
    store((uint32_t *)a.out + thread_place(), value);
}

/* A warp a line, 32 elements at a time. */
KERNEL(prefix_sum, primitive_arguments, BLOCK, 1) {
    int64_t line[1];
    if (!locate_warp(a.places, line)) {
        return;
    }
    const int lane = lane_index();
    uint32_t carry = 0;
    walk_line(a, line[0], 0, [&](int64_t i, uint32_t sum) {
        for (int distance = 1; distance < WARP; distance *= 2) {
            const uint32_t before = shuffle(sum, larger(lane - distance, 0));
            sum = lane >= distance ? apply_binary(RT_BINARY_ADD, a.dtype, before, sum) : sum;
        }
        sum = apply_binary(RT_BINARY_ADD, a.dtype, carry, sum);
        if (i < a.length) {
            store((uint32_t *)a.out + warp_place() * a.length + i, sum);
        }
        carry = shuffle(sum, WARP - 1);
    });
}

DEVICE uint32_t sort_key(const primitive_arguments &a, int64_t line, int64_t i) {
    const float value = as_float(load_word(a, 0, line + i * a.along[0]));
    return value != value ? 0 : order_of(value);
}

/* A thread finds an element's rank by counting, so the work is quadratic in a line's length. */
KERNEL(argsort, primitive_arguments, BLOCK, 1) {
    if (thread_place() >= a.places.count * a.length) {
        return;
    }
    int64_t line[1];
    locate(a.places, thread_place() / a.length, line);
    const int64_t own = thread_place() % a.length;
    const uint32_t key = sort_key(a, line[0], own);
    int64_t rank = 0;
    for (int64_t i = 0; i < a.length; i++) {
        const uint32_t other = sort_key(a, line[0], i);
        rank += other > key || (other == key && i < own);
    }
    store((int32_t *)a.out + thread_place() - own + rank, (int32_t)own);
}

#endif
