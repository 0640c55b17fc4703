/* What a fused product does with its sums while they are still in registers.
 *
 * A warp has 16 rows of a tile. Lane 4r + c has, of every eight columns, 2c and 2c + 1 in row r and
 * then in row r + 8. Each stage passes over all of them, so that its loads are in flight together.
 * The output's width is a multiple of 16, and there is an activation only if it is bf16. */
#ifndef RT_CUDA_EPILOGUE_CUH
#define RT_CUDA_EPILOGUE_CUH

#include "activations.cuh"

/* visit(which of the lane's two rows, the pair's column in the tile, its two numbers) */
template <int N, typename Visit>
DEVICE void for_each_pair(float (&values)[N], int width, Visit visit) {
    UNROLLED for (int i = 0; i < N; i += 2) {
        if (i / 4 * 8 < width) {
            visit(i / 2 % 2, i / 4 * 8, values + i);
        }
    }
}

/* value = fold(value, its column's number in a vector, which of the lane's two rows). Groups of
 * eight lie STEP apart there. */
template <int STEP, int N, typename Fold>
DEVICE void fold_columns(float (&values)[N], int width, const float *vector, Fold fold) {
    UNROLLED for (int i = 0; i < N; i += 4) {
        float terms[2] = {};
        if (i / 4 * 8 < width) {
            load_values<2>(vector, false, i / 4 * STEP + 2 * (lane_index() % 4), terms);
        }
        UNROLLED for (int j = 0; j < 4; j++) {
            values[i + j] = fold(values[i + j], terms[j % 2], j / 2);
        }
    }
}

template <int STEP, int N>
DEVICE void scale_columns(float (&values)[N], int width, const float *vector) {
    fold_columns<STEP>(values, width, vector,
                       [](float x, float factor, int) { return x * factor; });
}

/* The tile's columns from `least` up to `width`. Neighbouring lanes trade a pair, so that four of
 * them store a whole 32-byte sector. */
template <int N>
DEVICE void store_narrow(const matrix &to, const int64_t (&rows)[2], const bool (&exist)[2],
                         int first, int least, int width, const float (&values)[N]) {
    const int c = lane_index() % 4;
    const bool is_odd = c % 2 == 1;
    UNROLLED for (int half = 0; half < 2; half++) {
        uint16_t *start =
            (uint16_t *)to.data + rows[half] * to.stride + first + (is_odd ? 6 : 0) + 2 * c;
        UNROLLED for (int i = 2 * half; i < N; i += 8) {
            const uint32_t low = round_pair(values[i], values[i + 1]);
            const uint32_t high = round_pair(values[i + 4], values[i + 5]);
            const uint32_t traded = shuffle_xor(is_odd ? low : high, 1);
            if (exist[half] && i / 8 * 16 >= least && i / 8 * 16 < width) {
                store((pack<uint32_t, 2> *)(start + i / 8 * 16),
                      {{is_odd ? traded : low, is_odd ? high : traded}});
            }
        }
    }
}

/* Norms */

/* Of the lane's two rows of x */
struct norm_rows {
    float means[2];
    float factors[2]; /* 1 / the root mean square */
};

DEVICE part_moments moments_in(const fused_arguments &a, int part, int64_t row) {
    return load(a.given_moments + part * a.then.rows + row);
}

/* The four lanes of a row share out its parts. */
DEVICE norm_rows join_moments(const fused_arguments &a, const int64_t (&rows)[2]) {
    const auto mean_of = [&](int half, auto term) {
        float sum = 0;
        NOT_UNROLLED for (int part = lane_index() % 4; part < a.parts; part += 4) {
            sum += term(moments_in(a, part, rows[half]),
                        (float)smaller(a.part_width, a.depth - part * a.part_width));
        }
        return fold_lanes<adding, 1, 4>(sum) / (float)a.depth;
    };
    norm_rows joined = {};
    UNROLLED for (int half = 0; half < 2; half++) {
        if (a.centred) {
            joined.means[half] =
                mean_of(half, [](part_moments own, float count) { return own.mean * count; });
        }
        const float square = mean_of(half, [&](part_moments own, float count) {
            const float gap = own.mean - joined.means[half];
            return own.squares + count * gap * gap;
        });
        joined.factors[half] = 1 / sqrtf(square + a.epsilon);
    }
    return joined;
}

/* `folded` is at the tile's first column. */
template <int STEP, int N>
DEVICE void add_folded(const fused_arguments &a, const int64_t (&rows)[2], const norm_rows &norm,
                       const float *folded, int width, float (&values)[N]) {
    NOT_UNROLLED for (int part = 0; part <= a.parts; part++) {
        float shares[] = {1, 1};
        UNROLLED for (int half = 0; half < 2; half++) {
            if (part < a.parts) {
                shares[half] =
                    (moments_in(a, part, rows[half]).mean - norm.means[half]) * norm.factors[half];
            }
        }
        fold_columns<STEP>(
            values, width, folded + part * a.columns,
            [&](float x, float term, int half) { return fmaf(term, shares[half], x); });
    }
}

template <int N>
DEVICE void start_norm(const fused_arguments &a, const int64_t (&rows)[2], const bool (&exist)[2],
                       int tile, int first, int width, float (&values)[N]) {
    part_moments own[2] = {};
    if (a.centred) {
        for_each_pair(values, width, [&](int half, int, const float *pair) {
            own[half].mean += pair[0] + pair[1];
        });
        UNROLLED for (int half = 0; half < 2; half++) {
            own[half].mean =
                fold_lanes<adding, 1, 4>(own[half].mean) / (float)smaller(width, 2 * N);
        }
        UNROLLED for (int i = 0; i < N; i++) { values[i] -= own[i / 2 % 2].mean; }
    }
    for_each_pair(values, width, [&](int half, int, const float *pair) {
        own[half].squares = fmaf(pair[0], pair[0], fmaf(pair[1], pair[1], own[half].squares));
    });
    if (a.gain != nullptr) {
        scale_columns<8>(values, width, a.gain + first);
    }
    UNROLLED for (int half = 0; half < 2; half++) {
        own[half].squares = fold_lanes<adding, 1, 4>(own[half].squares);
        if (exist[half] && lane_index() % 4 == 0) {
            store(a.made_moments + tile * a.then.rows + rows[half], own[half]);
        }
    }
    store_narrow(a.copy, rows, exist, first, 0, width, values);
}

/* RoPE, for the heads in the tile's first `width` columns. A lane has each channel's partner. */
template <int SIZE, int N>
DEVICE void turn_heads(const rope_arguments &rope, const int64_t (&rows)[2], int width,
                       float (&values)[N]) {
    UNROLLED for (int half = 0; half < 2 && SIZE <= 2 * N; half++) {
        const int position = element(rope.positions, rows[half]);
        const bool is_real = position >= 0 && position < rope.table_rows;
        UNROLLED for (int channel = 0; channel < SIZE / 2; channel += 8) {
            float cosines[2] = {}, sines[2] = {};
            if (is_real) {
                const int column = channel + 2 * (lane_index() % 4);
                load_wide<2>(rope.table, position, column, cosines);
                load_wide<2>(rope.table, position, SIZE / 2 + column, sines);
            }
            UNROLLED for (int i = 0; i < 4 * N / SIZE; i++) {
                const int low = (i / 2 * SIZE + channel) / 2 + 2 * half + i % 2;
                if (i / 2 * SIZE < width) {
                    turn_pair(values[low], values[low + SIZE / 4], cosines[i % 2], sines[i % 2],
                              is_real);
                }
            }
        }
    }
}

template <int N>
DEVICE void finish_rope(const rope_arguments &rope, const int64_t (&rows)[2],
                        const bool (&exist)[2], int first, int width, float (&values)[N]) {
    if (rope.size == 16) {
        turn_heads<16>(rope, rows, width, values);
    } else if (rope.size == 32) {
        turn_heads<32>(rope, rows, width, values);
    } else if (rope.size == 64) {
        turn_heads<64>(rope, rows, width, values);
    } else {
        turn_heads<128>(rope, rows, width, values);
    }
    store_narrow(rope.out, rows, exist, first, 0, width, values);
}

/* For the lane whose first row is `row`, in tile number `tile` across, which may lie past the end.
 * sum(i) is the lane's number i. */
template <int COLUMNS, bool BYTES, bool GATED, typename Sum>
DEVICE void finish_sums(const fused_arguments &a, int row, int tile, Sum sum) {
    constexpr int N = GATED ? COLUMNS / 4 : COLUMNS / 2;
    const finish_arguments &then = a.then;
    const int first = tile * 2 * N;
    const int width = (int)then.width - first;
    if (width <= 0) {
        return;
    }
    /* A row past the end loads what the last does, and stores nothing. */
    const bool exist[] = {row < then.rows, row + 8 < then.rows};
    const int64_t rows[] = {exist[0] ? row : then.rows - 1, exist[1] ? row + 8 : then.rows - 1};
    norm_rows norm = {{0, 0}, {1, 1}};
    if (BYTES) {
        norm = {{0, 0}, {load(then.row_steps + rows[0]), load(then.row_steps + rows[1])}};
    } else if (a.given_moments != nullptr) {
        norm = join_moments(a, rows);
    }
    const auto take = [&](int partner, float(&values)[N]) {
        UNROLLED for (int i = 0; i < N; i++) {
            values[i] = sum(GATED ? i / 4 * 8 + partner * 4 + i % 4 : i) * norm.factors[i / 2 % 2];
        }
        /* These go by the weight's rows, as they are packed. */
        constexpr int STEP = GATED ? 2 * GATE_RUN : 8;
        const int packed = tile * COLUMNS + partner * GATE_RUN;
        if (BYTES) {
            scale_columns<STEP>(values, width, then.column_steps + packed);
        } else if (a.folded != nullptr) {
            add_folded<STEP>(a, rows, norm, a.folded + packed, width, values);
        }
        if (then.bias != nullptr) {
            fold_columns<8>(values, width, then.bias + partner * then.width + first,
                            [](float x, float term, int) { return x + term; });
        }
    };
    float values[N];
    take(0, values);
    activate(values, then.activation, true);
    if constexpr (GATED) {
        float partners[N];
        take(1, partners);
        UNROLLED for (int i = 0; i < N; i++) { values[i] *= partners[i]; }
    }
    if (then.scale != 1) {
        UNROLLED for (int i = 0; i < N; i++) { values[i] *= then.scale; }
    }
    const auto start_of = [&](const matrix &of, int half) {
        return (float *)of.data + rows[half] * of.stride + first + 2 * (lane_index() % 4);
    };
    if (then.residual.data != nullptr) {
        const float *const starts[] = {start_of(then.residual, 0), start_of(then.residual, 1)};
        for_each_pair(values, width, [&](int half, int column, float *pair) {
            float terms[2];
            load_values<2>(starts[half], false, column, terms);
            pair[0] += terms[0];
            pair[1] += terms[1];
        });
    }
    if (then.out.narrow) {
        const int turned = GATED ? 0 : a.rope.heads * a.rope.size - first;
        if (turned > 0) {
            finish_rope(a.rope, rows, exist, first, turned, values);
        }
        if (turned < 2 * N) {
            store_narrow(then.out, rows, exist, first, turned, width, values);
        }
        return;
    }
    float *const starts[] = {start_of(then.out, 0), start_of(then.out, 1)};
    for_each_pair(values, width, [&](int half, int column, const float *pair) {
        if (exist[half]) {
            store_values<2>(starts[half], false, column, pair);
        }
    });
    if (!BYTES && !GATED && a.made_moments != nullptr) {
        start_norm(a, rows, exist, tile, first, width, values);
    }
}

template <int COLUMNS, bool BYTES, typename Sum>
DEVICE void finish_tile(const fused_arguments &a, int row, int tile, Sum sum) {
    if (a.then.gated) {
        finish_sums<COLUMNS, BYTES, true>(a, row, tile, sum);
    } else {
        finish_sums<COLUMNS, BYTES, false>(a, row, tile, sum);
    }
}

#endif
