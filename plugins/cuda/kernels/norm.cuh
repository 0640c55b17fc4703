/* Norms, and the rounding of rows to 8 bits for a product. Bound by memory.
 *
 * A team of threads loads a whole row at once, and keeps it in registers. The team is a warp, which
 * needs no barrier, or a block for rows that are few or long. */
#ifndef RT_CUDA_NORM_CUH
#define RT_CUDA_NORM_CUH

#include "bytes.cuh"

/* A thread has PARTS runs of N numbers. Those past the row's end are zeros. */
template <int N, int PARTS, bool BY_WARP> struct held_row { float parts[PARTS][N]; };

template <bool BY_WARP> DEVICE int64_t team_row() { return BY_WARP ? warp_place() : blockIdx.x; }

template <typename Fold, bool BY_WARP, typename T> DEVICE T fold_team(T value) {
    return BY_WARP ? fold_lanes<Fold>(value) : fold_block<Fold>(value);
}

/* visit(the run's first column, its number), for each run that starts before `width` */
template <int N, int PARTS, bool BY_WARP, typename Visit>
DEVICE void for_each_part(const held_row<N, PARTS, BY_WARP> &, int width, Visit visit) {
    const int first = N * (BY_WARP ? lane_index() : (int)threadIdx.x);
    const int step = N * (BY_WARP ? (int)WARP : (int)blockDim.x);
    UNROLLED for (int part = 0; part < PARTS; part++) {
        if (first + part * step < width) {
            visit(first + part * step, part);
        }
    }
}

/* The same, with the run's numbers. */
template <int N, int PARTS, bool BY_WARP, typename Visit>
DEVICE void for_each_run(held_row<N, PARTS, BY_WARP> &held, int width, Visit visit) {
    for_each_part(held, width, [&](int column, int part) { visit(column, held.parts[part]); });
}

template <int N, int PARTS, bool BY_WARP>
DEVICE void hold_row(const matrix &x, int64_t row, int width, held_row<N, PARTS, BY_WARP> &held) {
    /* A load past the end repeats the last run, so that no branch comes between the loads. */
    const auto load_as = [&](bool narrow) {
        for_each_run(held, INT32_MAX, [&](int column, float(&values)[N]) {
            load_row<N>({x.data, x.stride, narrow}, row, smaller(column, width - N), values);
        });
    };
    if (x.narrow) {
        load_as(true);
    } else {
        load_as(false);
    }
    for_each_run(held, INT32_MAX, [&](int column, float(&values)[N]) {
        UNROLLED for (int i = 0; i < N; i++) { values[i] = column < width ? values[i] : 0; }
    });
}

template <int N, int PARTS, bool BY_WARP>
DEVICE void hold(const row_arguments &a, held_row<N, PARTS, BY_WARP> &held) {
    const int64_t row = team_row<BY_WARP>();
    hold_row(a.x, row, a.width, held);
    if (a.addend.data != nullptr) {
        for_each_run(held, a.width, [&](int column, float(&values)[N]) {
            add_row(a.addend.data, row * a.addend.stride + column, values);
        });
        for_each_run(held, a.width, [&](int column, float(&values)[N]) {
            store_values<N>(a.sum.data, false, row * a.sum.stride + column, values);
        });
    }
}

/* Takes the mean off if the norm is centred, and gives 1 / the root mean square. */
template <int N, int PARTS, bool BY_WARP>
DEVICE float centre(const row_arguments &a, held_row<N, PARTS, BY_WARP> &held) {
    if (a.centred) {
        float sum = 0;
        for_each_run(held, INT32_MAX, [&](int, float(&values)[N]) {
            UNROLLED for (int i = 0; i < N; i++) { sum += values[i]; }
        });
        const float mean = fold_team<adding, BY_WARP>(sum) / (float)a.width;
        for_each_run(held, a.width, [&](int, float(&values)[N]) {
            UNROLLED for (int i = 0; i < N; i++) { values[i] -= mean; }
        });
    }
    float square = 0;
    for_each_run(held, INT32_MAX, [&](int, float(&values)[N]) {
        UNROLLED for (int i = 0; i < N; i++) { square += values[i] * values[i]; }
    });
    return 1 / sqrtf(fold_team<adding, BY_WARP>(square) / (float)a.width + a.epsilon);
}

template <int N, int PARTS, bool BY_WARP>
DEVICE void normalise(const row_arguments &a, held_row<N, PARTS, BY_WARP> &held) {
    const float factor = centre(a, held);
    for_each_run(held, a.width, [&](int column, float(&values)[N]) {
        float gains[N];
        if (a.gain != nullptr) {
            load_values<N>(a.gain, false, column, gains);
        }
        UNROLLED for (int i = 0; i < N; i++) {
            values[i] = values[i] * factor * (a.gain != nullptr ? gains[i] : 1);
        }
        add_row(a.bias, column, values);
    });
}

template <int PARTS, bool BY_WARP> DEVICE void norm(const row_arguments &a) {
    const int64_t row = team_row<BY_WARP>();
    if (row >= a.rows) {
        return;
    }
    held_row<4, PARTS, BY_WARP> held;
    hold(a, held);
    normalise(a, held);
    for_each_run(held, a.width,
                 [&](int column, float(&values)[4]) { store_row<4>(a.out, row, column, values); });
}

KERNEL(norm_block, row_arguments, 1024, 1) { norm<NORM_PARTS, false>(a); }
KERNEL(norm_warp_short, row_arguments, BLOCK, 4) { norm<SHORT_ROW / (4 * WARP), true>(a); }
KERNEL(norm_warp_long, row_arguments, BLOCK, 2) { norm<2 * SHORT_ROW / (4 * WARP), true>(a); }

template <typename Term> DEVICE float mean_over_block(int width, Term term) {
    float sum = 0;
    for (int64_t i = threadIdx.x; i < width; i += blockDim.x) {
        sum += term(i);
    }
    return fold_block<adding>(sum) / (float)width;
}

struct row_moments {
    float mean;   /* or 0, if the norm is not centred */
    float factor; /* 1 / the root mean square */
};

/* Of the block's row. */
DEVICE row_moments moments_of(const row_arguments &a) {
    const auto number = [&](int64_t i) { return element(a.x, blockIdx.x, i); };
    const float mean = a.centred ? mean_over_block(a.width, number) : 0;
    const float square = mean_over_block(a.width, [&](int64_t i) {
        const float centred = number(i) - mean;
        return centred * centred;
    });
    return {mean, 1 / sqrtf(square + a.epsilon)};
}

/* A block a row, which it reads three times. It has no addend. */
KERNEL(norm_plain, row_arguments, 1024, 1) {
    const int64_t row = blockIdx.x;
    const row_moments own = moments_of(a);
    for (int64_t i = threadIdx.x; i < a.width; i += blockDim.x) {
        float value[] = {(element(a.x, row, i) - own.mean) * own.factor};
        value[0] *= a.gain != nullptr ? load(a.gain + i) : 1;
        add_row(a.bias, i, value);
        store_row<1>(a.out, row, i, value);
    }
}

/* What a norm that is fused into a product adds to its sums: see fused_arguments. A warp takes a
 * row of the weight, and a lane eight numbers at a time. */
KERNEL(fold_norm, fold_arguments, BLOCK, 4) {
    const int64_t row = warp_place();
    if (row >= a.weight_rows) {
        return;
    }
    float of_shift = 0;
    int part = 0;
    for (int first = 0; first < a.depth; first += a.part_width, part++) {
        float of_gain = 0;
        const int end = smaller(first + a.part_width, a.depth);
        for (int column = first + 8 * lane_index(); column < end; column += 8 * WARP) {
            float weights[8], gains[] = {1, 1, 1, 1, 1, 1, 1, 1}, shifts[8] = {};
            load_row<8>(a.weight, row, column, weights);
            if (a.gain != nullptr) {
                load_values<8>(a.gain, false, column, gains);
            }
            add_row(a.shift, column, shifts);
            UNROLLED for (int i = 0; i < 8; i++) {
                of_gain += weights[i] * gains[i];
                of_shift += weights[i] * shifts[i];
            }
        }
        of_gain = fold_lanes<adding>(of_gain);
        if (lane_index() == 0) {
            store(a.out + part * a.weight_rows + row, of_gain);
        }
    }
    of_shift = fold_lanes<adding>(of_shift);
    if (lane_index() == 0) {
        store(a.out + part * a.weight_rows + row, of_shift);
    }
}

/* Quantising. Each ROTATED_RUN of a row is multiplied by the Hadamard matrix of ones and minus
 * ones, as ops/weights.c does to the weight's rows, whose steps make up for the growth. */

DEVICE void rotate(float (&values)[8]) {
    UNROLLED for (int gap = 1; gap < 8; gap *= 2) {
        UNROLLED for (int i = 0; i < 8; i++) {
            if ((i & gap) == 0) {
                const float first = values[i];
                values[i] = first + values[i + gap];
                values[i + gap] = first - values[i + gap];
            }
        }
    }
    UNROLLED for (int gap = 1; gap < ROTATED_RUN / 8; gap *= 2) {
        const float sign = (lane_index() & gap) == 0 ? 1.0F : -1.0F;
        UNROLLED for (int i = 0; i < 8; i++) {
            values[i] = fmaf(values[i], sign, shuffle_xor(values[i], gap));
        }
    }
}

template <int PARTS, bool BY_WARP> DEVICE void quantise(const quantise_arguments &a) {
    const int64_t row = team_row<BY_WARP>();
    if (row >= a.from.rows) {
        return;
    }
    held_row<8, PARTS, BY_WARP> held;
    hold(a.from, held);
    if (a.norms) {
        normalise(a.from, held);
    }
    float peak = 0;
    for_each_run(held, INT32_MAX, [&](int, float(&values)[8]) {
        rotate(values);
        UNROLLED for (int i = 0; i < 8; i++) { peak = taking_peak::apply(peak, values[i]); }
    });
    peak = fold_team<taking_peak, BY_WARP>(peak);
    const float factor = steps_a_unit(peak);
    for_each_run(held, a.depth, [&](int column, float(&values)[8]) {
        store((pack<uint32_t, 2> *)(a.bytes + row * a.depth + column),
              {{four_bytes<0>(values, factor), four_bytes<0>(values + 4, factor)}});
        if (column == 0) {
            store(a.steps + row, peak * (1.0F / 127));
        }
    });
}

KERNEL(quantise_block, quantise_arguments, 1024, 1) { quantise<QUANTISE_PARTS, false>(a); }
KERNEL(quantise_warp_short, quantise_arguments, BLOCK, 4) {
    quantise<SHORT_ROW / (8 * WARP), true>(a);
}
KERNEL(quantise_warp_long, quantise_arguments, BLOCK, 2) {
    quantise<2 * SHORT_ROW / (8 * WARP), true>(a);
}

/* A block a row, by the matrix's definition. It has no norm. */
KERNEL(quantise_plain, quantise_arguments, 1024, 1) {
    const int64_t row = blockIdx.x;
    const auto rotated = [&](int column) {
        const int first = column - column % ROTATED_RUN;
        float sum = 0;
        for (int i = 0; i < smaller<int>(ROTATED_RUN, a.from.width - first); i++) {
            const float value = element(a.from.x, row, first + i);
            sum += count_ones((uint32_t)(i & column)) % 2 == 0 ? value : -value;
        }
        return sum;
    };
    float peak = 0;
    for (int column = (int)threadIdx.x; column < a.depth; column += (int)blockDim.x) {
        peak = taking_peak::apply(peak, rotated(column));
    }
    peak = fold_block<taking_peak>(peak);
    for (int column = 4 * (int)threadIdx.x; column < a.depth; column += 4 * (int)blockDim.x) {
        float values[4];
        UNROLLED for (int i = 0; i < 4; i++) { values[i] = rotated(column + i); }
        store((uint32_t *)(a.bytes + row * a.depth + column),
              four_bytes<0>(values, steps_a_unit(peak)));
    }
    if (threadIdx.x == 0) {
        store(a.steps + row, peak / 127);
    }
}

#endif
