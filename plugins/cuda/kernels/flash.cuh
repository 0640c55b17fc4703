/* Flash attention for packed batches, in bf16 on the tensor cores. Bound by them and by the
 * softmax's arithmetic.
 *
 * A block of four warps takes 64 or 128 queries of one sequence and head, and passes over that
 * sequence's keys 64 at a time. Scores and sums stay in registers. Shared memory holds two stages
 * of keys and values, one filling while the other is used, then the queries, and then the head's
 * row of the relative table. A head smaller than SIZE is padded with zeros there. */
#ifndef RT_CUDA_FLASH_CUH
#define RT_CUDA_FLASH_CUH

#include "sequences.cuh"

/* Where piece `column` of a row lies. The swizzle puts any eight rows' pieces of one column, which
 * is what ldmatrix reads at once, in eight different groups of banks. */
template <int SIZE> DEVICE piece *tile_place(piece *tile, unsigned row, unsigned column) {
    constexpr unsigned COLUMNS = SIZE / 8;
    const unsigned swizzle = COLUMNS % 8 == 0   ? row % 8
                             : COLUMNS % 4 == 0 ? row / 2 % 4
                                                : row / 4 % 2;
    return tile + row * COLUMNS + (column ^ swizzle);
}

/* Starts copying ROWS rows of one head, of which `present` exist. A thread keeps to the same
 * columns, which spares registers for addresses. */
template <int SIZE, int ROWS>
DEVICE void fetch_tile(piece *tile, const matrix &from, int first, int present, int head,
                       int size) {
    constexpr unsigned COLUMNS = SIZE / 8;
    constexpr unsigned ACROSS = COLUMNS % 8 == 0 ? 8 : COLUMNS % 4 == 0 ? 4 : 2;
    constexpr unsigned DOWN = FLASH_WARPS * WARP / ACROSS;
    const unsigned row = threadIdx.x / ACROSS;
    const unsigned column = threadIdx.x % ACROSS;
    const piece *source = (const piece *)((const uint16_t *)from.data +
                                          (first + (int)row) * from.stride + head * size) +
                          column;
    UNROLLED for (unsigned down = 0; down < ROWS; down += DOWN) {
        UNROLLED for (unsigned across = 0; across < COLUMNS; across += ACROSS) {
            const bool exists = (int)(row + down) < present && (int)(column + across) * 8 < size;
            copy_async(tile_place<SIZE>(tile, row, column) + down * COLUMNS + across,
                       exists ? source + across : from.data, exists);
        }
        source += DOWN / 8 * from.stride;
    }
}

/* The fragments of 16 queries. Of each pair, the first is for row lane / 4 and the second for
 * the row 8 below. */
template <int SIZE> struct query_tile {
    float scores[FLASH_KEYS / 8][4];
    float sums[SIZE / 8][4];
    float peak[2], total[2];
};

template <int SIZE, int TILES>
DEVICE void score_keys(query_tile<SIZE> (&tiles)[TILES], piece *queries, piece *keys) {
    const unsigned lane = threadIdx.x % WARP;
    UNROLLED for (int t = 0; t < TILES; t++) {
        UNROLLED for (int i = 0; i < FLASH_KEYS / 2; i++) { tiles[t].scores[i / 4][i % 4] = 0; }
    }
    UNROLLED for (int k = 0; k < SIZE / 16; k++) {
        uint32_t left[TILES][4];
        UNROLLED for (int t = 0; t < TILES; t++) {
            load_matrices<false>(left[t], tile_place<SIZE>(queries, lane % 16, 2 * k + lane / 16) +
                                              16 * t * (SIZE / 8));
        }
        UNROLLED for (int n = 0; n < FLASH_KEYS / 16; n++) {
            uint32_t right[4];
            load_matrices<false>(
                right, tile_place<SIZE>(keys, lane / 16 * 8 + lane % 8, 2 * k + lane / 8 % 2) +
                           16 * n * (SIZE / 8));
            UNROLLED for (int t = 0; t < TILES; t++) {
                multiply_add(tiles[t].scores[2 * n], left[t], right[0], right[1]);
                multiply_add(tiles[t].scores[2 * n + 1], left[t], right[2], right[3]);
            }
        }
    }
}

/* score = change(score, query, key), counting from the tile's first of each. */
template <int SIZE, typename Change>
DEVICE void change_scores(query_tile<SIZE> &tile, Change change) {
    UNROLLED for (int i = 0; i < FLASH_KEYS / 2; i++) {
        float &score = tile.scores[i / 4][i % 4];
        score = change(score, lane_index() / 4 + i / 2 % 2 * 8,
                       i / 4 * 8 + lane_index() % 4 * 2 + i % 2);
    }
}

/* Turns scores into weights, 2^(factor × (score − peak)). A lane's total is of its own columns. */
template <int SIZE> DEVICE void weigh_scores(query_tile<SIZE> &tile, float factor) {
    UNROLLED for (int half = 0; half < 2; half++) {
        float peak = tile.peak[half];
        UNROLLED for (int i = 0; i < FLASH_KEYS / 4; i++) {
            peak = fmaxf(peak, tile.scores[i / 2][2 * half + i % 2]);
        }
        peak = fold_lanes<taking_larger, 1, 4>(peak);
        const float shift = shift_for(peak) * factor;
        const float fading = fast_exp2((tile.peak[half] - shift_for(peak)) * factor);
        tile.peak[half] = peak;
        tile.total[half] *= fading;
        UNROLLED for (int i = 0; i < SIZE / 4; i++) {
            tile.sums[i / 2][2 * half + i % 2] *= fading;
        }
        UNROLLED for (int i = 0; i < FLASH_KEYS / 4; i++) {
            float &score = tile.scores[i / 2][2 * half + i % 2];
            score = fast_exp2(fmaf(score, factor, -shift));
            tile.total[half] += score;
        }
    }
}

/* Two neighbouring fragments of weights are laid out as one left operand. */
template <int SIZE, int TILES>
DEVICE void sum_values(query_tile<SIZE> (&tiles)[TILES], piece *values) {
    const unsigned lane = threadIdx.x % WARP;
    UNROLLED for (int k = 0; k < FLASH_KEYS / 16; k++) {
        uint32_t left[TILES][4];
        UNROLLED for (int i = 0; i < 4 * TILES; i++) {
            const float(&weights)[4] = tiles[i / 4].scores[2 * k + i / 2 % 2];
            left[i / 4][i % 4] = round_pair(weights[i % 2 * 2], weights[i % 2 * 2 + 1]);
        }
        UNROLLED for (int n = 0; n < SIZE / 16; n++) {
            uint32_t right[4];
            load_matrices<true>(right, tile_place<SIZE>(values, lane % 16, 2 * n + lane / 16) +
                                           16 * k * (SIZE / 8));
            UNROLLED for (int t = 0; t < TILES; t++) {
                multiply_add(tiles[t].sums[2 * n], left[t], right[0], right[1]);
                multiply_add(tiles[t].sums[2 * n + 1], left[t], right[2], right[3]);
            }
        }
    }
}

template <int SIZE>
DEVICE void write_tile(const attention_arguments &a, const query_tile<SIZE> &tile, int first,
                       int present, int head) {
    UNROLLED for (int half = 0; half < 2; half++) {
        const float inverse = inverse_of(fold_lanes<adding, 1, 4>(tile.total[half]));
        const int row = lane_index() / 4 + 8 * half;
        UNROLLED for (int n = 0; n < SIZE / 8; n++) {
            const float pair[] = {tile.sums[n][2 * half] * inverse,
                                  tile.sums[n][2 * half + 1] * inverse};
            if (row < present && 8 * n < a.size) {
                store_row<2>(a.out, first + row, head * a.size + 8 * n + lane_index() % 4 * 2,
                             pair);
            }
        }
    }
}

/* Sequence s has the blocks from its first query / ROWS + s on, which leaves each enough. The scale
 * is positive, and there is no dense bias. */
template <int SIZE, bool BIASED> DEVICE void flash(const attention_arguments &a) {
    constexpr int ROWS = FLASH_ROWS(SIZE);
    constexpr int TILES = ROWS / (16 * FLASH_WARPS);
    constexpr int TILE_PIECES = FLASH_KEYS * SIZE / 8;
    const int block = (int)blockIdx.x;
    const sequence in =
        find_sequence(a, [&](int number, int first) { return first / ROWS + number <= block; });
    /* Last rows first, since under a causal mask they take longest. */
    const int first_row =
        ((in.queries + ROWS - 1) / ROWS - 1 - (block - in.first_query / ROWS - in.number)) * ROWS;
    if (first_row < 0) {
        return;
    }
    const int head = (int)blockIdx.y;
    const int group = head / (a.heads / a.groups);
    const int gap = in.keys - in.queries;
    const int seen = a.causal ? smaller(in.keys, first_row + ROWS + gap) : in.keys;
    const int warp_row = (int)threadIdx.x / WARP * 16 * TILES;

    const auto stage_of = [](int first_key) {
        return (piece *)shared_memory() + first_key / FLASH_KEYS % 2 * 2 * TILE_PIECES;
    };
    const auto fetch_keys = [&](int first) {
        if (first < seen) {
            fetch_tile<SIZE, FLASH_KEYS>(stage_of(first), a.key, in.first_key + first, seen - first,
                                         group, a.size);
            fetch_tile<SIZE, FLASH_KEYS>(stage_of(first) + TILE_PIECES, a.value,
                                         in.first_key + first, seen - first, group, a.size);
        }
        commit_copies();
    };
    piece *const queries = (piece *)shared_memory() + 4 * TILE_PIECES;
    float *const relative = (float *)(queries + ROWS * SIZE / 8);
    if (seen > 0) {
        fetch_tile<SIZE, ROWS>(queries, a.query, in.first_query + first_row, in.queries - first_row,
                               head, a.size);
    }
    fetch_keys(0);
    for (int i = (int)threadIdx.x; BIASED && i <= 2 * a.reach; i += FLASH_WARPS * WARP) {
        store(relative + i, element(a.relative, head, i));
    }
    query_tile<SIZE> tiles[TILES] = {};
    UNROLLED for (int t = 0; t < TILES; t++) { tiles[t].peak[0] = tiles[t].peak[1] = -INFINITY; }

    const int first_query = first_row + warp_row;
    for (int first = 0; first < seen; first += FLASH_KEYS) {
        /* Past this barrier, this stage is full and nobody still reads the other. */
        wait_copies<0>();
        sync_block();
        fetch_keys(first + FLASH_KEYS);
        if (first_query >= in.queries || (a.causal && first >= first_query + 16 * TILES + gap)) {
            continue;
        }
        score_keys(tiles, queries + warp_row * (SIZE / 8), stage_of(first));
        UNROLLED for (int t = 0; t < TILES; t++) {
            const int top = first_query + 16 * t;
            const int lead = first - (top + gap); /* of the first key over the first query */
            if (BIASED && (lead - 15 >= a.reach || lead + FLASH_KEYS - 1 <= -a.reach)) {
                const float farthest = load(relative + (lead > 0 ? 2 * a.reach : 0));
                change_scores(tiles[t], [&](float score, int, int) {
                    return fmaf(score, a.scale, farthest);
                });
            } else if (BIASED) {
                change_scores(tiles[t], [&](float score, int query, int key) {
                    return fmaf(
                        score, a.scale,
                        load(relative + a.reach + clamped(lead + key - query, -a.reach, a.reach)));
                });
            }
            if (first + FLASH_KEYS > (a.causal ? smaller(seen, top + gap + 1) : seen)) {
                change_scores(tiles[t], [&](float score, int query, int key) {
                    const int limit = a.causal ? smaller(seen, top + query + gap + 1) : seen;
                    return first + key < limit ? score : -INFINITY;
                });
            }
            weigh_scores(tiles[t], BIASED ? LOG2_E : a.scale * LOG2_E);
        }
        sum_values(tiles, stage_of(first) + TILE_PIECES);
    }
    UNROLLED for (int t = 0; t < TILES; t++) {
        const int top = first_query + 16 * t;
        write_tile(a, tiles[t], in.first_query + top, in.queries - top, head);
    }
}

#define FLASH_KERNELS(size)                                                                        \
    AMPERE_KERNEL(flash_##size, attention_arguments, (FLASH_WARPS * WARP), 2) {                    \
        flash<size, false>(a);                                                                     \
    }                                                                                              \
    AMPERE_KERNEL(flash_##size##_biased, attention_arguments, (FLASH_WARPS * WARP), 2) {           \
        flash<size, true>(a);                                                                      \
    }
FLASH_KERNELS(16)
FLASH_KERNELS(32)
FLASH_KERNELS(64)
FLASH_KERNELS(96)
FLASH_KERNELS(128)

#endif
