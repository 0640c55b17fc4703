/* The matmul primitive, and the plain product that stands in for cuBLASLt. A block makes 64×64 sums
 * in f32, 4×4 a thread, from slices 16 deep in shared memory. Bound by the multipliers. */
#ifndef RT_CUDA_MATMUL_CUH
#define RT_CUDA_MATMUL_CUH

#include "common.cuh"

/* slice: [MATMUL_DEPTH, MATMUL_PITCH]. Neighbouring threads follow the shorter stride. */
DEVICE void stage_slice(const matmul_operand &from, int64_t offset, int64_t outer_left,
                        int64_t inner_left, float *slice) {
    const bool inner_first = from.inner_stride < from.outer_stride;
    UNROLLED for (int round = 0; round < MATMUL_DEPTH * MATMUL_TILE / BLOCK; round++) {
        const int i = round * BLOCK + (int)threadIdx.x;
        const int inner = inner_first ? i % MATMUL_DEPTH : i / MATMUL_TILE;
        const int outer = inner_first ? i / MATMUL_DEPTH : i % MATMUL_TILE;
        float value = 0;
        if (outer < outer_left && inner < inner_left) {
            const int64_t at = offset + outer * from.outer_stride + inner * from.inner_stride;
            if (from.dtype == RT_R8) {
                value = load((const int8_t *)from.data + at);
            } else {
                load_values<1>(from.data, from.dtype == RT_BF16, at, &value);
            }
        }
        store(slice + inner * MATMUL_PITCH + outer, value);
    }
}

KERNEL(matmul, matmul_arguments, BLOCK, 2) {
    const int64_t across = (a.columns + MATMUL_TILE - 1) / MATMUL_TILE;
    const int64_t down = (a.rows + MATMUL_TILE - 1) / MATMUL_TILE;
    const int64_t column = blockIdx.x % across * MATMUL_TILE;
    const int64_t row = blockIdx.x / across % down * MATMUL_TILE;
    const int64_t batch = blockIdx.x / across / down;
    int64_t at[2];
    locate(a.batches, batch, at);

    float *left = (float *)shared_memory();
    float *right = left + MATMUL_DEPTH * MATMUL_PITCH;
    const int own_row = (int)threadIdx.x / (MATMUL_TILE / 4) * 4;
    const int own_column = (int)threadIdx.x % (MATMUL_TILE / 4) * 4;
    const bool has_work = row + own_row < a.rows && column + own_column < a.columns;
    float sums[4][4] = {};
    for (int64_t k = 0; k < a.depth; k += MATMUL_DEPTH) {
        stage_slice(a.a, at[0] + row * a.a.outer_stride + k * a.a.inner_stride, a.rows - row,
                    a.depth - k, left);
        stage_slice(a.b, at[1] + column * a.b.outer_stride + k * a.b.inner_stride,
                    a.columns - column, a.depth - k, right);
        sync_block();
        for (int inner = 0; has_work && inner < MATMUL_DEPTH; inner++) {
            float x[4], y[4];
            load_values<4>(left, false, inner * MATMUL_PITCH + own_row, x);
            load_values<4>(right, false, inner * MATMUL_PITCH + own_column, y);
            UNROLLED for (int i = 0; i < 16; i++) { sums[i / 4][i % 4] += x[i / 4] * y[i % 4]; }
        }
        sync_block();
    }
    UNROLLED for (int i = 0; i < 16; i++) {
        const int64_t out_row = row + own_row + i / 4;
        const int64_t out_column = column + own_column + i % 4;
        if (out_row < a.rows && out_column < a.columns) {
            store_row<1>(a.out, batch * a.rows + out_row, out_column, &sums[i / 4][i % 4]);
        }
    }
}

/* For many small matrices, which would leave a block's tile nearly empty: a thread a sum. */
KERNEL(matmul_small, matmul_arguments, BLOCK, 4) {
    int64_t line, column;
    if (!locate_run<1>(a.batches.count * a.rows, a.columns, line, column)) {
        return;
    }
    const int64_t batch = line / a.rows;
    int64_t at[2];
    locate(a.batches, batch, at);
    const float *left =
        (const float *)a.a.data + at[0] + (line - batch * a.rows) * a.a.outer_stride;
    const float *right = (const float *)a.b.data + at[1] + column * a.b.outer_stride;
    float sum = 0;
    for (int64_t k = 0; k < a.depth; k++) {
        sum += load(left + k * a.a.inner_stride) * load(right + k * a.b.inner_stride);
    }
    store((float *)a.out.data + thread_place(), sum);
}

#endif
