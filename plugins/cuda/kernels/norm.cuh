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

/* visit(the run's first column, its numbers), for each run that starts before `width` */
template <int N, int PARTS, bool BY_WARP, typename Visit>
DEVICE void for_each_run(held_row<N, PARTS, BY_WARP> &held, int width, Visit visit) {
    const int first = N * (BY_WARP ? lane_index() : (int)threadIdx.x);
    const int step = N * (BY_WARP ? (int)WARP : (int)blockDim.x);
    UNROLLED for (int part = 0; part < PARTS; part++) {
        if (first + part * step < width) {
            visit(first + part * step, held.parts[part]);
        }
    }
}

template <int N, int PARTS, bool BY_WARP>
DEVICE void hold(const row_arguments &a, held_row<N, PARTS, BY_WARP> &held) {
    const int64_t row = team_row<BY_WARP>();
    /* A load past the end repeats the last run, so that no branch comes between the loads. */
    const auto load_as = [&](bool narrow) {
        for_each_run(held, INT32_MAX, [&](int column, float(&values)[N]) {
            load_row<N>({a.x.data, a.x.stride, narrow}, row, smaller(column, a.width - N), values);
        });
    };
    if (a.x.narrow) {
        load_as(true);
    } else {
        load_as(false);
    }
    for_each_run(held, INT32_MAX, [&](int column, float(&values)[N]) {
        UNROLLED for (int i = 0; i < N; i++) { values[i] = column < a.width ? values[i] : 0; }
    });
    if (a.addend.data != nullptr) {
        for_each_run(held, a.width, [&](int column, float(&values)[N]) {
            add_row(a.addend.data, row * a.addend.stride + column, values);
        });
        for_each_run(held, a.width, [&](int column, float(&values)[N]) {
            store_values<N>(a.sum.data, false, row * a.sum.stride + column, values);
        });
    }
}

template <int N, int PARTS, bool BY_WARP>
DEVICE void normalise(const row_arguments &a, held_row<N, PARTS, BY_WARP> &held) {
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
    const float factor = 1 / sqrtf(fold_team<adding, BY_WARP>(square) / (float)a.width + a.epsilon);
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

/* A block a row, which it reads three times. It has no addend. */
KERNEL(norm_plain, row_arguments, 1024, 1) {
    const int64_t row = blockIdx.x;
    float mean = 0;
    for (int64_t i = threadIdx.x; a.centred && i < a.width; i += blockDim.x) {
        mean += element(a.x, row, i);
    }
    mean = fold_block<adding>(mean) / (float)a.width;
    float square = 0;
    for (int64_t i = threadIdx.x; i < a.width; i += blockDim.x) {
        const float centred = element(a.x, row, i) - mean;
        square += centred * centred;
    }
    const float factor = 1 / sqrtf(fold_block<adding>(square) / (float)a.width + a.epsilon);
    for (int64_t i = threadIdx.x; i < a.width; i += blockDim.x) {
        float value[] = {(element(a.x, row, i) - mean) * factor};
        value[0] *= a.gain != nullptr ? load(a.gain + i) : 1;
        add_row(a.bias, i, value);
        store_row<1>(a.out, row, i, value);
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
