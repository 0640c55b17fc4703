/* Attention's gradient by tiles, in two kernels of which each owns its results. So it is linear in
 * memory, and no sum depends on the order of threads. Bound by the tiles' products, of which it
 * makes nine where five would do with atomic sums.
 *
 * A block of four warps owns 64 rows of one sequence, and passes over the other side's 64 at a
 * time. The first kernel owns queries. One pass gives their softmax's rows, and a second the
 * gradients of the queries and the bias. The second kernel owns keys, and has its scores
 * transposed. Shared memory holds two stages, and then the block's own two tiles. */
#ifndef RT_CUDA_FLASH_GRADIENT_CUH
#define RT_CUDA_FLASH_GRADIENT_CUH

#include "tiles.cuh"

/* The rows that meet in a score, and those that meet in its weight's gradient. */
struct tile_pair {
    head_rows scored, valued;
};

template <int SIZE>
DEVICE tile_pair query_tiles(const attention_gradient_arguments &g, const sequence &in, int head,
                             int first, piece *staged) {
    const int size = g.forward.size;
    return {{g.forward.query, in.first_query + first, in.queries - first, head, size, staged},
            {g.gradient, in.first_query + first, in.queries - first, head, size,
             staged + TILE_PIECES<SIZE>}};
}

template <int SIZE>
DEVICE tile_pair key_tiles(const attention_arguments &a, const sequence &in, int group, int first,
                           piece *staged) {
    return {{a.key, in.first_key + first, in.keys - first, group, a.size, staged},
            {a.value, in.first_key + first, in.keys - first, group, a.size,
             staged + TILE_PIECES<SIZE>}};
}

template <int SIZE, bool WIDE> DEVICE void fetch_pair(const tile_pair &pair) {
    fetch_tile<SIZE, FLASH_KEYS, WIDE>(pair.scored);
    fetch_tile<SIZE, FLASH_KEYS, WIDE>(pair.valued);
}

template <bool WIDE, int SIZE>
DEVICE void score_pair(warp_tile<SIZE> (&weights)[1], warp_tile<SIZE> (&slopes)[1],
                       const tile_pair &own, const tile_pair &other) {
    const int warp_row = (int)threadIdx.x / WARP * 16;
    score_rows<WIDE>(weights, own.scored, warp_row, other.scored);
    score_rows<WIDE>(slopes, own.valued, warp_row, other.valued);
}

DEVICE float weight_of(float score, const softmax_row &row) {
    return fast_exp2((score - row.shift) * LOG2_E) * row.inverse;
}

template <int SIZE, bool WIDE> DEVICE void query_gradients(const attention_gradient_arguments &g) {
    const attention_arguments &a = g.forward;
    const sequence in = find_sequence(a, has_block<FLASH_KEYS>());
    const int first_row = rows_of_block<FLASH_KEYS>(in.number, in.first_query, in.queries);
    if (first_row < 0) {
        return;
    }
    const int head = (int)blockIdx.y;
    const int top = first_row + (int)threadIdx.x / WARP * 16;
    const int turns = count_tiles(keys_seen(a, in, first_row + FLASH_KEYS - 1));
    const tile_pair own = query_tiles<SIZE>(g, in, head, first_row, after_stages<SIZE>());
    const auto keys_at = [&](int turn) {
        return key_tiles<SIZE>(a, in, head / (a.heads / a.groups), turn * FLASH_KEYS,
                               stage_of<SIZE>(turn));
    };
    warp_tile<SIZE> weights[1] = {}, slopes[1] = {};
    /* use(the tile's first key), once its scores and slopes are made */
    const auto pass_over_keys = [&](auto use) {
        stream_tiles<WIDE>(
            turns, [&](int turn) { fetch_pair<SIZE, WIDE>(keys_at(turn)); },
            [&](int turn) {
                if (top < in.queries && turn * FLASH_KEYS < keys_seen(a, in, top + 15)) {
                    score_pair<WIDE>(weights, slopes, own, keys_at(turn));
                    finish_scores<false>(a, in, head, weights[0], top, turn * FLASH_KEYS);
                    use(turn);
                }
            });
    };
    if (turns > 0) {
        fetch_pair<SIZE, WIDE>(own);
    }

    /* The slopes' weighted sum stands among the sums, where weigh_scores fades it. */
    weights[0].peak[0] = weights[0].peak[1] = -INFINITY;
    pass_over_keys([&](int) {
        weigh_scores(weights[0], LOG2_E);
        for_each_score([&](int n, int i, int, int) {
            weights[0].sums[0][i / 2 * 2] += weights[0].scores[n][i] * slopes[0].scores[n][i];
        });
    });
    softmax_row rows[2];
    UNROLLED for (int half = 0; half < 2; half++) {
        const float inverse = inverse_of(fold_lanes<adding, 1, 4>(weights[0].total[half]));
        rows[half] = {shift_for(weights[0].peak[half]), inverse,
                      fold_lanes<adding, 1, 4>(weights[0].sums[0][2 * half]) * inverse, 0};
        const int query = top + lane_index() / 4 + 8 * half;
        if (query < in.queries && lane_index() % 4 == 0) {
            store(softmax_row_of(g, in, head, query), rows[half]);
        }
    }

    if (!WIDE) {
        sync_block();
    }
    pass_over_keys([&](int turn) {
        for_each_score([&](int n, int i, int, int) {
            float &slope = slopes[0].scores[n][i];
            slope =
                weight_of(weights[0].scores[n][i], rows[i / 2]) * (slope - rows[i / 2].mean_slope);
        });
        if (g.of_bias != nullptr) {
            change_in_loop(slopes[0], [&](float gradient, int row, int column) {
                if (sees(a, in, top + row, turn * FLASH_KEYS + column)) {
                    store_bias_gradient(g, in, head, top + row, turn * FLASH_KEYS + column,
                                        gradient);
                }
                return gradient;
            });
        }
        sum_rows<WIDE>(slopes, keys_at(turn).scored);
    });
    write_tile({g.of_query, in.first_query + top, in.queries - top, head, a.size, nullptr},
               slopes[0], {a.scale, a.scale});
}

/* Makes weights of the scores, and the scores' gradients of the slopes, where queries are columns.
 * A lane holds the softmax's row of every 32nd. */
template <int SIZE>
DEVICE void weigh_columns(const softmax_row (&held)[FLASH_KEYS / WARP], warp_tile<SIZE> &weights,
                          warp_tile<SIZE> &slopes) {
    UNROLLED for (int pair = 0; pair < FLASH_KEYS / 4; pair++) {
        const int n = pair / 2;
        const softmax_row &some = held[8 * n / WARP];
        const int holder = 8 * n % WARP + column_in_fragment(pair);
        const softmax_row row = {shuffle(some.shift, holder), shuffle(some.inverse, holder),
                                 shuffle(some.mean_slope, holder), 0};
        UNROLLED for (int i = pair % 2; i < 4; i += 2) {
            weights.scores[n][i] = weight_of(weights.scores[n][i], row);
            slopes.scores[n][i] = weights.scores[n][i] * (slopes.scores[n][i] - row.mean_slope);
        }
    }
}

/* Its turns go through the queries that see its keys, for each head of the group. */
template <int SIZE, bool WIDE> DEVICE void key_gradients(const attention_gradient_arguments &g) {
    const attention_arguments &a = g.forward;
    const sequence in = find_by_keys(a, has_block<FLASH_KEYS>());
    const int first_row = rows_of_block<FLASH_KEYS>(in.number, in.first_key, in.keys);
    if (first_row < 0) {
        return;
    }
    const int group = (int)blockIdx.y;
    const int shared = a.heads / a.groups;
    const int top = first_row + (int)threadIdx.x / WARP * 16;
    const int start = first_seeing(a, in, first_row);
    const int turns = count_tiles(in.queries - start) * shared;
    const tile_pair own = key_tiles<SIZE>(a, in, group, first_row, after_stages<SIZE>());
    const auto queries_at = [&](int turn) {
        return query_tiles<SIZE>(g, in, group * shared + turn % shared,
                                 start + turn / shared * FLASH_KEYS, stage_of<SIZE>(turn));
    };
    if (turns > 0) {
        fetch_pair<SIZE, WIDE>(own);
    }
    warp_tile<SIZE> weights[1] = {}, slopes[1] = {};
    stream_tiles<WIDE>(
        turns, [&](int turn) { fetch_pair<SIZE, WIDE>(queries_at(turn)); },
        [&](int turn) {
            const tile_pair queries = queries_at(turn);
            const int head = queries.scored.head;
            const int first = queries.scored.first - in.first_query;
            if (top >= in.keys || first + FLASH_KEYS <= first_seeing(a, in, top)) {
                return;
            }
            softmax_row held[FLASH_KEYS / WARP];
            UNROLLED for (int i = 0; i < FLASH_KEYS / WARP; i++) {
                const int query = smaller(first + i * WARP + lane_index(), in.queries - 1);
                held[i] = load(softmax_row_of(g, in, head, query));
            }
            score_pair<WIDE>(weights, slopes, own, queries);
            finish_scores<true>(a, in, head, weights[0], top, first);
            weigh_columns(held, weights[0], slopes[0]);
            sum_rows<WIDE>(weights, queries.valued);
            sum_rows<WIDE>(slopes, queries.scored);
        });
    const auto results = [&](const matrix &of) {
        return head_rows{of, in.first_key + top, in.keys - top, group, a.size, nullptr};
    };
    write_tile(results(g.of_key), slopes[0], {a.scale, a.scale});
    write_tile(results(g.of_value), weights[0], {1, 1});
}

#define GRADIENT_KERNEL(kind, name, code, size, wide)                                              \
    kind(flash_gradient_##name##_##size, attention_gradient_arguments, (FLASH_WARPS * WARP), 2) {  \
        code<size, wide>(a);                                                                       \
    }
#define FLASH_GRADIENT_KERNELS(size)                                                               \
    GRADIENT_KERNEL(AMPERE_KERNEL, queries_bf16, query_gradients, size, false)                     \
    GRADIENT_KERNEL(AMPERE_KERNEL, keys_bf16, key_gradients, size, false)                          \
    GRADIENT_KERNEL(KERNEL, queries_f32, query_gradients, size, true)                              \
    GRADIENT_KERNEL(KERNEL, keys_f32, key_gradients, size, true)
FLASH_GRADIENT_KERNELS(32)
FLASH_GRADIENT_KERNELS(64)
FLASH_GRADIENT_KERNELS(128)

#endif
