/* Kernels for probe.c. Each takes a buffer whose first 64 pieces have been written. */
#include "common.cuh"

constexpr int GIVEN = 64;

/* One warp applies each wrapper to the given pieces, and each lane adds eight pieces of results. */
AMPERE_KERNEL(wrappers, sweep_arguments, WARP, 1) {
    const int lane = lane_index();
    piece *given = (piece *)a.data;
    piece *tile = (piece *)shared_memory();
    copy_async(tile + lane, given + lane, true);
    commit_copies();
    copy_async(tile + WARP + lane, given + WARP + lane, lane % 4 != 3);
    commit_copies();
    wait_copies<0>();
    sync_warp();

    piece results[8];
    load_matrices<false>(results[0].at, tile + lane);
    load_matrices<true>(results[1].at, tile + WARP + lane);
    float sums[4] = {1, 2, 3, (float)lane};
    multiply_add(sums, results[0].at, results[1].at[0], results[1].at[1]);
    results[2] = {{as_bits(sums[0]), as_bits(sums[1]), as_bits(sums[2]), as_bits(sums[3])}};
    results[3] = load_streaming(given + lane);
    const uint64_t wide = shuffle_xor((uint64_t)lane << 32 | 7, 5);
    results[4] = {{(uint32_t)shuffle(lane, lane * 3 % WARP), (uint32_t)(wide >> 32), (uint32_t)wide,
                   votes_of(lane % 3 == 0)}};
    results[5] = {{round_pair((float)(256 + lane), -(float)lane / 3),
                   round_pair(larger_or_nan(1, lane < 99 ? NAN : 0), 3.4e38F),
                   as_bits(fast_exp2(lane < 30 ? (float)(lane - 15) : -INFINITY)),
                   pick_bytes(0x13121100U + count_ones((uint32_t)lane), 0x4B161514U,
                              0x7400U + 16 * (lane % 7))}};

    /* Small whole numbers in fp16, and then a tie, a subnormal and an overflow */
    uint32_t left[4];
    UNROLLED for (int i = 0; i < 4; i++) {
        left[i] = subtract_fp16_pairs(
            round_fp16_pair((float)(1024 + lane * i), (float)(1100 - lane + i)), 0x64806480U);
    }
    float more[4] = {};
    multiply_add<true>(more, left, round_fp16_pair((float)lane, -3),
                       round_fp16_pair(2, (float)(lane % 5)));
    results[6] = {{as_bits(more[0]), as_bits(more[1]), as_bits(more[2]), as_bits(more[3])}};
    results[7] = {{round_fp16_pair((float)(2048 + lane), (float)lane * 0x1.8p-25F),
                   round_fp16_pair(-7e4F, 65519),
                   load_streaming((const pack<uint32_t, 2> *)given + lane).at[1],
                   load_streaming((const pack<uint32_t, 1> *)given + lane).at[0]}};
    UNROLLED for (int i = 0; i < 8; i++) { store(given + GIVEN + 8 * lane + i, results[i]); }
}

/* Faults, for the harness to catch. They get two blocks of two warps. */

DEVICE uint32_t *words_of(const sweep_arguments &a) { return (uint32_t *)a.data; }

KERNEL(read_past_the_end, sweep_arguments, BLOCK, 1) { load(words_of(a) + 4 * a.count); }
KERNEL(read_before_the_start, sweep_arguments, BLOCK, 1) { load(words_of(a) - 1); }
KERNEL(read_unwritten, sweep_arguments, BLOCK, 1) { load(words_of(a) + 4 * GIVEN); }
KERNEL(read_misaligned, sweep_arguments, BLOCK, 1) { load((const piece *)(words_of(a) + 2)); }
KERNEL(write_past_shared_memory, sweep_arguments, BLOCK, 1) {
    store((piece *)shared_memory() + a.count, piece{});
}
KERNEL(race_between_blocks, sweep_arguments, BLOCK, 1) {
    store(words_of(a) + threadIdx.x, blockIdx.x);
}

KERNEL(shuffle_in_half_a_warp, sweep_arguments, BLOCK, 1) {
    if (lane_index() < a.count % 16 + 8) {
        shuffle(0, 0);
    }
}

KERNEL(barrier_in_half_a_block, sweep_arguments, BLOCK, 1) {
    if (threadIdx.x < WARP && a.count > 0) {
        sync_block();
    }
}
