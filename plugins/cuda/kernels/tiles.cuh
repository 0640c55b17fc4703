/* What flash attention and its gradient share: the scores of a warp's 16 rows against a tile of 64,
 * and the sum of that tile's rows by them. Both stay in registers, as mma.sync lays them out.
 *
 * bf16 is multiplied on the tensor cores. Its tiles go through two stages of shared memory, one
 * filling while the other is used, where a head smaller than SIZE is padded with zeros. WIDE is
 * true f32, which needs no shared memory and no barrier: each lane reads what it multiplies through
 * L1, whose rate bounds it. */
#ifndef RT_CUDA_TILES_CUH
#define RT_CUDA_TILES_CUH

#include "sequences.cuh"

/* Some rows of one head, from `first` on, of which `present` exist. */
struct head_rows {
    const matrix &in;
    int first, present, head, size;
    piece *staged;
};

/* Of each pair of peaks, totals or fragments' halves, the first is for row lane / 4 and the second
 * for the row 8 below. */
template <int SIZE> struct warp_tile {
    float scores[FLASH_KEYS / 8][4];
    float sums[SIZE / 8][4];
    float peak[2], total[2];
};

/* Of a lane's number i of a fragment */
DEVICE int row_in_tile(int i) { return lane_index() / 4 + i / 2 * 8; }
DEVICE int column_in_fragment(int i) { return lane_index() % 4 * 2 + i % 2; }

/* visit(n, i, its row, its column) for each of a lane's scores[n][i] */
template <typename Visit> DEVICE void for_each_score(Visit visit) {
    UNROLLED for (int i = 0; i < FLASH_KEYS / 2; i++) {
        visit(i / 4, i % 4, row_in_tile(i % 4), i / 4 * 8 + column_in_fragment(i % 4));
    }
}

/* score = change(score, its row, its column) */
template <int SIZE, typename Change>
DEVICE void change_scores(warp_tile<SIZE> &tile, Change change) {
    for_each_score([&](int n, int i, int row, int column) {
        tile.scores[n][i] = change(tile.scores[n][i], row, column);
    });
}

/* visit(its first column, its four scores) for each fragment, in a loop that is not unrolled, which
 * keeps long bodies from being built eight times. Registers cannot be indexed, so they go round. */
template <int SIZE, typename Visit>
DEVICE void loop_over_scores(warp_tile<SIZE> &tile, Visit visit) {
    NOT_UNROLLED for (int column = 0; column < FLASH_KEYS; column += 8) {
        float first[4];
        UNROLLED for (int i = 0; i < 4; i++) { first[i] = tile.scores[0][i]; }
        visit(column, first);
        UNROLLED for (int i = 0; i < FLASH_KEYS / 2; i++) {
            tile.scores[i / 4][i % 4] =
                i + 4 < FLASH_KEYS / 2 ? tile.scores[(i / 4 + 1) % 8][i % 4] : first[i % 4];
        }
    }
}

/* change_scores, in such a loop */
template <int SIZE, typename Change>
DEVICE void change_in_loop(warp_tile<SIZE> &tile, Change change) {
    loop_over_scores(tile, [&](int first, float(&scores)[4]) {
        UNROLLED for (int i = 0; i < 4; i++) {
            scores[i] = change(scores[i], row_in_tile(i), first + column_in_fragment(i));
        }
    });
}

/* Blocks. Sequence s has those from its first row / ROWS + s on, which leaves each enough. */

template <int ROWS> DEVICE auto has_block() {
    return [](int number, int first) { return first / ROWS + number <= (int)blockIdx.x; };
}

/* The block's first row in its sequence, which is negative for a spare block. The last rows come
 * first, since the last queries take longest under a causal mask. */
template <int ROWS> DEVICE int rows_of_block(int number, int first, int count) {
    return ((count + ROWS - 1) / ROWS - 1 - ((int)blockIdx.x - first / ROWS - number)) * ROWS;
}

DEVICE int count_tiles(int rows) { return (larger(rows, 0) + FLASH_KEYS - 1) / FLASH_KEYS; }

/* Staging */

template <int SIZE> constexpr int TILE_PIECES = FLASH_KEYS *SIZE / 8;

/* A stage has two tiles. */
template <int SIZE> DEVICE piece *stage_of(int turn) {
    return (piece *)shared_memory() + turn % 2 * 2 * TILE_PIECES<SIZE>;
}

template <int SIZE> DEVICE piece *after_stages() {
    return (piece *)shared_memory() + 4 * TILE_PIECES<SIZE>;
}

/* Where piece `column` of a row lies. The swizzle puts any eight rows' pieces of one column, which
 * is what ldmatrix reads at once, in eight different groups of banks. */
template <int SIZE> DEVICE piece *tile_place(piece *tile, unsigned row, unsigned column) {
    constexpr unsigned COLUMNS = SIZE / 8;
    const unsigned swizzle = COLUMNS % 8 == 0   ? row % 8
                             : COLUMNS % 4 == 0 ? row / 2 % 4
                                                : row / 4 % 2;
    return tile + row * COLUMNS + (column ^ swizzle);
}

/* Starts copying ROWS rows. A thread keeps to the same columns, which spares registers for
 * addresses. */
template <int SIZE, int ROWS, bool WIDE> DEVICE void fetch_tile(const head_rows &of) {
    constexpr unsigned COLUMNS = SIZE / 8;
    constexpr unsigned ACROSS = COLUMNS % 8 == 0 ? 8 : COLUMNS % 4 == 0 ? 4 : 2;
    constexpr unsigned DOWN = FLASH_WARPS * WARP / ACROSS;
    const unsigned row = threadIdx.x / ACROSS;
    const unsigned column = threadIdx.x % ACROSS;
    const piece *source =
        (const piece *)((const uint16_t *)of.in.data + (of.first + (int)row) * of.in.stride +
                        of.head * of.size) +
        column;
    if constexpr (!WIDE) {
        UNROLLED for (unsigned down = 0; down < ROWS; down += DOWN) {
            UNROLLED for (unsigned across = 0; across < COLUMNS; across += ACROSS) {
                const bool exists =
                    (int)(row + down) < of.present && (int)(column + across) * 8 < of.size;
                copy_async(tile_place<SIZE>(of.staged, row, column) + down * COLUMNS + across,
                           exists ? source + across : of.in.data, exists);
            }
            source += DOWN / 8 * of.in.stride;
        }
    }
}

/* Calls use(turn) for each turn, once what fetch(turn) started, and all before it, has arrived. */
template <bool WIDE, typename Fetch, typename Use>
DEVICE void stream_tiles(int turns, Fetch fetch, Use use) {
    for (int turn = -1; turn < turns; turn++) {
        if constexpr (!WIDE) {
            /* Past this barrier, this stage is full and nobody still reads the other. */
            if (turn >= 0) {
                wait_copies<0>();
                sync_block();
            }
            if (turn + 1 < turns) {
                fetch(turn + 1);
            }
            commit_copies();
        }
        if (turn >= 0) {
            use(turn);
        }
    }
}

/* The two products */

/* A row past the end repeats the last. */
DEVICE const float *wide_row(const head_rows &of, int row) {
    return (const float *)of.in.data + (of.first + smaller(row, of.present - 1)) * of.in.stride +
           of.head * of.size;
}

template <int SIZE>
DEVICE void score_in_f32(warp_tile<SIZE> &tile, const head_rows &own, int top,
                         const head_rows &other) {
    const int lane = lane_index();
    const float *const rows[] = {wide_row(own, top + lane / 4), wide_row(own, top + lane / 4 + 8)};
    const float *others[FLASH_KEYS / 4];
    UNROLLED for (int i = 0; i < FLASH_KEYS / 4; i++) {
        others[i] = wide_row(other, i / 2 * 8 + lane % 4 * 2 + i % 2);
    }
    NOT_UNROLLED for (int channel = 0; channel < own.size; channel += 4) {
        float left[2][4];
        load_values<4>(rows[0], false, channel, left[0]);
        load_values<4>(rows[1], false, channel, left[1]);
        UNROLLED for (int i = 0; i < FLASH_KEYS / 4; i++) {
            float right[4];
            load_values<4>(others[i], false, channel, right);
            UNROLLED for (int k = 0; k < 8; k++) {
                tile.scores[i / 2][k / 4 * 2 + i % 2] += left[k / 4][k % 4] * right[k % 4];
            }
        }
    }
}

template <int SIZE, int TILES>
DEVICE void score_in_bf16(warp_tile<SIZE> (&tiles)[TILES], piece *own, piece *other) {
    const unsigned lane = threadIdx.x % WARP;
    UNROLLED for (int k = 0; k < SIZE / 16; k++) {
        uint32_t left[TILES][4];
        UNROLLED for (int t = 0; t < TILES; t++) {
            load_matrices<false>(left[t], tile_place<SIZE>(own, lane % 16, 2 * k + lane / 16) +
                                              16 * t * (SIZE / 8));
        }
        UNROLLED for (int n = 0; n < FLASH_KEYS / 16; n++) {
            uint32_t right[4];
            load_matrices<false>(
                right, tile_place<SIZE>(other, lane / 16 * 8 + lane % 8, 2 * k + lane / 8 % 2) +
                           16 * n * (SIZE / 8));
            UNROLLED for (int t = 0; t < TILES; t++) {
                multiply_add(tiles[t].scores[2 * n], left[t], right[0], right[1]);
                multiply_add(tiles[t].scores[2 * n + 1], left[t], right[2], right[3]);
            }
        }
    }
}

/* The scores become the products of the rows of `own`, from `top` on, with those of `other`. */
template <bool WIDE, int SIZE, int TILES>
DEVICE void score_rows(warp_tile<SIZE> (&tiles)[TILES], const head_rows &own, int top,
                       const head_rows &other) {
    UNROLLED for (int t = 0; t < TILES; t++) {
        UNROLLED for (int i = 0; i < FLASH_KEYS / 2; i++) { tiles[t].scores[i / 4][i % 4] = 0; }
    }
    if constexpr (WIDE) {
        score_in_f32(tiles[0], own, top, other);
    } else {
        score_in_bf16(tiles, own.staged + top * (SIZE / 8), other.staged);
    }
}

/* Each of the four lanes of a row hands its scores to the others in turn. */
template <int SIZE> DEVICE void sum_in_f32(warp_tile<SIZE> &tile, const head_rows &other) {
    const int lane = lane_index();
    loop_over_scores(tile, [&](int first, const float(&scores)[4]) {
        NOT_UNROLLED for (int giver = 0; giver < 4; giver++) {
            UNROLLED for (int i = 0; i < 2; i++) {
                const float *const row = wide_row(other, first + 2 * giver + i) + lane % 4 * 2;
                const float weights[] = {shuffle(scores[i], lane / 4 * 4 + giver),
                                         shuffle(scores[2 + i], lane / 4 * 4 + giver)};
                UNROLLED for (int n = 0; n < SIZE / 8; n++) {
                    float pair[2] = {};
                    if (8 * n < other.size) {
                        load_values<2>(row, false, 8 * n, pair);
                    }
                    UNROLLED for (int k = 0; k < 4; k++) {
                        tile.sums[n][k] += weights[k / 2] * pair[k % 2];
                    }
                }
            }
        }
    });
}

/* Two neighbouring fragments of scores are laid out as one left operand. */
template <int SIZE, int TILES>
DEVICE void sum_in_bf16(warp_tile<SIZE> (&tiles)[TILES], piece *other) {
    const unsigned lane = threadIdx.x % WARP;
    UNROLLED for (int k = 0; k < FLASH_KEYS / 16; k++) {
        uint32_t left[TILES][4];
        UNROLLED for (int i = 0; i < 4 * TILES; i++) {
            const float(&weights)[4] = tiles[i / 4].scores[2 * k + i / 2 % 2];
            left[i / 4][i % 4] = round_pair(weights[i % 2 * 2], weights[i % 2 * 2 + 1]);
        }
        UNROLLED for (int n = 0; n < SIZE / 16; n++) {
            uint32_t right[4];
            load_matrices<true>(right, tile_place<SIZE>(other, lane % 16, 2 * n + lane / 16) +
                                           16 * k * (SIZE / 8));
            UNROLLED for (int t = 0; t < TILES; t++) {
                multiply_add(tiles[t].sums[2 * n], left[t], right[0], right[1]);
                multiply_add(tiles[t].sums[2 * n + 1], left[t], right[2], right[3]);
            }
        }
    }
}

/* Adds the rows of `other`, weighted by the scores, to the sums. */
template <bool WIDE, int SIZE, int TILES>
DEVICE void sum_rows(warp_tile<SIZE> (&tiles)[TILES], const head_rows &other) {
    if constexpr (WIDE) {
        sum_in_f32(tiles[0], other);
    } else {
        sum_in_bf16(tiles, other.staged);
    }
}

/* Scores */

/* Scales the products, adds the tables and masks. The rows start at query `top` and the columns at
 * key `first`, or the other way round. */
template <bool ROWS_ARE_KEYS, int SIZE>
DEVICE void finish_scores(const attention_arguments &a, const sequence &in, int head,
                          warp_tile<SIZE> &tile, int top, int first) {
    const auto finishing = [&](auto bias) {
        return [&, bias](float score, int row, int column) {
            const int query = ROWS_ARE_KEYS ? first + column : top + row;
            const int key = ROWS_ARE_KEYS ? top + row : first + column;
            return sees(a, in, query, key) ? fmaf(score, a.scale, bias(query, key)) : -INFINITY;
        };
    };
    if (a.relative.data == nullptr && a.bias.data == nullptr) {
        change_scores(tile, finishing([](int, int) { return 0.0F; }));
    } else {
        change_in_loop(
            tile, finishing([&](int query, int key) { return bias_of(a, in, head, query, key); }));
    }
}

/* Turns scores into weights, 2^(factor × (score − peak)). A lane's total is of its own columns. */
template <int SIZE> DEVICE void weigh_scores(warp_tile<SIZE> &tile, float factor) {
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

/* The sums, each times its row's factor */
template <int SIZE>
DEVICE void write_tile(const head_rows &to, const warp_tile<SIZE> &tile,
                       const float (&factors)[2]) {
    UNROLLED for (int half = 0; half < 2; half++) {
        const int row = lane_index() / 4 + 8 * half;
        UNROLLED for (int n = 0; n < SIZE / 8; n++) {
            const float pair[] = {tile.sums[n][2 * half] * factors[half],
                                  tile.sums[n][2 * half + 1] * factors[half]};
            if (row < to.present && 8 * n < to.size) {
                store_row<2>(to.in, to.first + row,
                             to.head * to.size + 8 * n + lane_index() % 4 * 2, pair);
            }
        }
    }
}

#endif
