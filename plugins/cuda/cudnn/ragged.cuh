/* Goes before cuDNN's attention. A thread writes one sequence's offsets and lengths, and a warp
 * zeroes those of RAGGED_ROWS rows of the bf16 output that see no key. Bound by its launch. */
#ifndef RT_CUDA_CUDNN_RAGGED_CUH
#define RT_CUDA_CUDNN_RAGGED_CUH

#include "../kernels/sequences.cuh"
#include "ragged.h"

/* cuDNN before 9.25 gives NaN for queries that have no key, so it is told of neither. */
DEVICE void describe_sequence(const ragged_arguments &a, int number) {
    const attention_arguments &of = a.of;
    const int first_query = clamped(element(of.query_offsets, number), 0, of.queries);
    const int first_key = clamped(element(of.key_offsets, number), 0, of.keys);
    store(a.offsets[RAGGED_QUERY] + number, first_query * of.query.stride);
    store(a.offsets[RAGGED_KEY] + number, first_key * of.key.stride);
    store(a.offsets[RAGGED_VALUE] + number, first_key * of.value.stride);
    store(a.offsets[RAGGED_OUT] + number, first_query * of.out.stride);
    if (number < of.sequences) {
        const int queries =
            clamped(element(of.query_offsets, number + 1), 0, of.queries) - first_query;
        const int keys = clamped(element(of.key_offsets, number + 1), 0, of.keys) - first_key;
        const bool is_used = queries > 0 && keys > 0;
        store(a.query_lengths + number, is_used ? queries : 0);
        store(a.key_lengths + number, is_used ? keys : 0);
    }
}

DEVICE void zero_unseeing_rows(const attention_arguments &a, int row, int end) {
    while (row < end) {
        const sequence in = find_sequence(a, [&](int, int first) { return first <= row; });
        const int next = clamped(in.first_query + in.queries, row + 1, end);
        for (; in.keys == 0 && row < next; row++) {
            piece *const line = (piece *)((uint16_t *)a.out.data + row * a.out.stride);
            for (int i = lane_index(); i < a.heads * a.size / 8; i += WARP) {
                store(line + i, piece{});
            }
        }
        row = next;
    }
}

KERNEL(make_ragged, ragged_arguments, BLOCK, 1) {
    if (thread_place() <= a.of.sequences) {
        describe_sequence(a, (int)thread_place());
    }
    const int first = (int)warp_place() * RAGGED_ROWS;
    zero_unseeing_rows(a.of, first, smaller(first + RAGGED_ROWS, a.of.queries));
}

#endif
