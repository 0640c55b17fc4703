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

/* Combines each column with its number in a vector. Groups of eight lie STEP apart there. */
template <typename Fold, int STEP, int N>
DEVICE void fold_columns(float (&values)[N], int width, const float *vector) {
    UNROLLED for (int i = 0; i < N; i += 4) {
        float terms[2] = {};
        if (i / 4 * 8 < width) {
            load_values<2>(vector, false, i / 4 * STEP + 2 * (lane_index() % 4), terms);
        }
        UNROLLED for (int j = 0; j < 4; j++) {
            values[i + j] = Fold::apply(values[i + j], terms[j % 2]);
        }
    }
}

struct multiplying {
    DEVICE float apply(float a, float b) { return a * b; }
};

/* Neighbouring lanes trade a pair, so that four of them store a whole 32-byte sector. */
template <int N>
DEVICE void store_narrow(const matrix &to, const int64_t (&rows)[2], const bool (&exist)[2],
                         int first, int width, const float (&values)[N]) {
    const int c = lane_index() % 4;
    const bool is_odd = c % 2 == 1;
    UNROLLED for (int half = 0; half < 2; half++) {
        uint16_t *start =
            (uint16_t *)to.data + rows[half] * to.stride + first + (is_odd ? 6 : 0) + 2 * c;
        UNROLLED for (int i = 2 * half; i < N; i += 8) {
            const uint32_t low = round_pair(values[i], values[i + 1]);
            const uint32_t high = round_pair(values[i + 4], values[i + 5]);
            const uint32_t traded = shuffle_xor(is_odd ? low : high, 1);
            if (exist[half] && i / 8 * 16 < width) {
                store((pack<uint32_t, 2> *)(start + i / 8 * 16),
                      {{is_odd ? traded : low, is_odd ? high : traded}});
            }
        }
    }
}

/* What multiplies each row of sums: its step, or what a norm would have made of it. */
template <bool BYTES>
DEVICE void find_factors(const fused_arguments &a, const int64_t (&rows)[2], float (&factors)[2]) {
    UNROLLED for (int half = 0; half < 2; half++) {
        factors[half] = BYTES ? load(a.then.row_steps + rows[half]) : 1;
    }
    if (BYTES || a.given_squares == nullptr) {
        return;
    }
    float squares[2] = {};
    NOT_UNROLLED for (int part = lane_index() % 4; part < a.square_parts; part += 4) {
        UNROLLED for (int half = 0; half < 2; half++) {
            squares[half] += load(a.given_squares + part * a.then.rows + rows[half]);
        }
    }
    UNROLLED for (int half = 0; half < 2; half++) {
        factors[half] =
            1 / sqrtf(fold_lanes<adding, 1, 4>(squares[half]) / (float)a.depth + a.epsilon);
    }
}

template <int N>
DEVICE void start_norm(const fused_arguments &a, const int64_t (&rows)[2], const bool (&exist)[2],
                       int tile, int first, int width, float (&values)[N]) {
    float squares[2] = {};
    for_each_pair(values, width, [&](int half, int, const float *pair) {
        squares[half] = fmaf(pair[0], pair[0], fmaf(pair[1], pair[1], squares[half]));
    });
    if (a.gain != nullptr) {
        fold_columns<multiplying, 8>(values, width, a.gain + first);
    }
    UNROLLED for (int half = 0; half < 2; half++) {
        const float square = fold_lanes<adding, 1, 4>(squares[half]);
        if (exist[half] && lane_index() % 4 == 0) {
            store(a.made_squares + tile * a.then.rows + rows[half], square);
        }
    }
    store_narrow(a.copy, rows, exist, first, width, values);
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
    float factors[2];
    find_factors<BYTES>(a, rows, factors);
    const auto take = [&](int partner, float(&values)[N]) {
        UNROLLED for (int i = 0; i < N; i++) {
            values[i] = sum(GATED ? i / 4 * 8 + partner * 4 + i % 4 : i) * factors[i / 2 % 2];
        }
        if (BYTES) {
            fold_columns<multiplying, GATED ? 2 * GATE_RUN : 8>(
                values, width, then.column_steps + tile * COLUMNS + partner * GATE_RUN);
        }
        if (then.bias != nullptr) {
            fold_columns<adding, 8>(values, width, then.bias + partner * then.width + first);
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
        store_narrow(then.out, rows, exist, first, width, values);
        return;
    }
    float *const starts[] = {start_of(then.out, 0), start_of(then.out, 1)};
    for_each_pair(values, width, [&](int half, int column, const float *pair) {
        if (exist[half]) {
            store_values<2>(starts[half], false, column, pair);
        }
    });
    if (!BYTES && !GATED && a.made_squares != nullptr) {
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
