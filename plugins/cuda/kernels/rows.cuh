/* Epilogues and GLU, gathers and joins of rows, softmax and RoPE. The tuned forms move 16 bytes at
 * a time, and the plain ones a number. All are bound by memory. */
#ifndef RT_CUDA_ROWS_CUH
#define RT_CUDA_ROWS_CUH

#include "activations.cuh"

template <int N>
DEVICE void load_sums(const finish_arguments &a, int64_t row, int64_t column, float (&values)[N]) {
    load_row<N>(a.x, row, column, values);
    if (a.row_steps != nullptr) {
        float steps[N];
        load_values<N>(a.column_steps, false, column, steps);
        const float row_step = load(a.row_steps + row);
        UNROLLED for (int i = 0; i < N; i++) {
            values[i] = (a.is_integer ? (float)(int32_t)as_bits(values[i]) : values[i]) * row_step *
                        steps[i];
        }
    }
}

/* A thread makes N adjacent outputs. */
template <int N> DEVICE void finish(const finish_arguments &a) {
    int64_t row, column;
    if (!locate_run<N>(a.rows, a.width, row, column)) {
        return;
    }
    float values[N], partners[N];
    const int64_t source = a.is_interleaved ? 2 * column - column % GATE_RUN : column;
    load_sums(a, row, source, values);
    if (a.gated) {
        load_sums(a, row, source + (a.is_interleaved ? (int64_t)GATE_RUN : a.width), partners);
        add_row(a.bias, a.width + column, partners);
    }
    add_row(a.bias, column, values);
    activate(values, a.activation, a.out.narrow);
    UNROLLED for (int i = 0; i < N; i++) {
        values[i] = values[i] * (a.gated ? partners[i] : 1) * a.scale;
    }
    add_row(a.residual.data, row * a.residual.stride + column, values);
    store_row<N>(a.out, row, column, values);
}

KERNEL(finish_plain, finish_arguments, BLOCK, 1) { finish<1>(a); }
KERNEL(finish_tuned, finish_arguments, BLOCK, 4) { finish<GATE_RUN>(a); }

template <int N> DEVICE void get_rows(const pick_arguments &a) {
    int64_t row, column;
    if (locate_run<N>(a.rows, a.width, row, column)) {
        const int pick = element(a.picks, row);
        float values[N] = {};
        if (pick >= 0 && pick < a.limit) {
            load_row<N>(a.x, pick, column, values);
        }
        store_row<N>(a.out, row, column, values);
    }
}

KERNEL(get_rows_plain, pick_arguments, BLOCK, 1) { get_rows<1>(a); }
KERNEL(get_rows_tuned, pick_arguments, BLOCK, 4) { get_rows<8>(a); }

template <int N> DEVICE void join(const join_arguments &a) {
    int64_t row, column;
    if (locate_run<N>(a.rows, a.width, row, column)) {
        int part = 0;
        int64_t within = column;
        for (; within >= a.widths[part]; part++) {
            within -= a.widths[part];
        }
        float values[N];
        load_row<N>(a.parts[part], row, within, values);
        store_row<N>(a.out, row, column, values);
    }
}

KERNEL(join_plain, join_arguments, BLOCK, 1) { join<1>(a); }
KERNEL(join_tuned, join_arguments, BLOCK, 4) { join<8>(a); }

/* A warp a row. */
KERNEL(embed, embed_arguments, BLOCK, 4) {
    const int64_t row = warp_place();
    if (row >= a.rows) {
        return;
    }
    const int picks[] = {element(a.indices[0], row), element(a.indices[1], row)};
    for (int column = 4 * lane_index(); column < a.width; column += 4 * WARP) {
        float terms[2][4] = {};
        UNROLLED for (int t = 0; t < 2; t++) {
            if (picks[t] >= 0 && picks[t] < a.limits[t]) {
                load_wide<4>(a.tables[t], picks[t], column, terms[t]);
            }
        }
        UNROLLED for (int i = 0; i < 4; i++) { terms[0][i] += terms[1][i]; }
        store_values<4>(a.out.data, false, row * a.out.stride + column, terms[0]);
    }
}

/* A block a row. */
KERNEL(softmax, row_arguments, 1024, 1) {
    const int64_t row = blockIdx.x;
    float peak = -INFINITY;
    for (int64_t i = threadIdx.x; i < a.width; i += blockDim.x) {
        peak = fmaxf(peak, element(a.x, row, i));
    }
    peak = fold_block<taking_larger>(peak);
    float total = 0;
    for (int64_t i = threadIdx.x; i < a.width; i += blockDim.x) {
        total += expf(element(a.x, row, i) - peak);
    }
    total = fold_block<adding>(total);
    for (int64_t i = threadIdx.x; i < a.width; i += blockDim.x) {
        const float weight = expf(element(a.x, row, i) - peak) / total;
        store_row<1>(a.out, row, i, &weight);
    }
}

/* A block a row, which it reads once. */
template <int N> DEVICE void log_probability(const pick_arguments &a) {
    const int64_t row = blockIdx.x;
    float peak = -INFINITY;
    float total = 0;
    for (int64_t column = N * threadIdx.x; column < a.width; column += N * blockDim.x) {
        float logits[N];
        load_wide<N>(a.x, row, column, logits);
        const float old_peak = peak;
        UNROLLED for (int i = 0; i < N; i++) { peak = fmaxf(peak, logits[i]); }
        total *= expf(old_peak - shift_for(peak));
        UNROLLED for (int i = 0; i < N; i++) { total += expf(logits[i] - shift_for(peak)); }
    }
    const float shift = shift_for(fold_block<taking_larger>(peak));
    total = fold_block<adding>(total * expf(peak - shift));
    if (threadIdx.x == 0) {
        const int pick = element(a.picks, row);
        store((float *)a.out.data + row,
              pick >= 0 && pick < a.limit ? element(a.x, row, pick) - shift - logf(total) : 0);
    }
}

KERNEL(log_probability_plain, pick_arguments, 1024, 1) { log_probability<1>(a); }
KERNEL(log_probability_tuned, pick_arguments, 1024, 1) { log_probability<8>(a); }

/* A thread turns N adjacent channels of a head's low half, and their partners. */
template <int N> DEVICE void rope(const rope_arguments &a) {
    const int half = a.size / 2;
    const int pairs = a.heads * half;
    const int64_t row = thread_place() * N / pairs;
    const int pair = (int)(thread_place() * N - row * pairs);
    if (row >= a.rows) {
        return;
    }
    const int channel = pair % half;
    const int column = 2 * pair - channel;
    const int position = element(a.positions, row);
    const bool is_real = position >= 0 && position < a.table_rows;
    float low[N], high[N], cosines[N] = {}, sines[N] = {};
    load_row<N>(a.x, row, column, low);
    load_row<N>(a.x, row, column + half, high);
    if (is_real) {
        load_wide<N>(a.table, position, channel, cosines);
        load_wide<N>(a.table, position, channel + half, sines);
    }
    UNROLLED for (int i = 0; i < N; i++) {
        turn_pair(low[i], high[i], cosines[i], sines[i], is_real);
    }
    store_row<N>(a.out, row, column, low);
    store_row<N>(a.out, row, column + half, high);
}

KERNEL(rope_1, rope_arguments, BLOCK, 1) { rope<1>(a); }
KERNEL(rope_4, rope_arguments, BLOCK, 4) { rope<4>(a); }
KERNEL(rope_8, rope_arguments, BLOCK, 4) { rope<8>(a); }

#endif
