#version 450
/* A workgroup makes one strip of a packed weight for ROWS rows. Its threads take neighbouring
 * inputs, so each load is of adjacent bytes, and four are in flight. Bound by reading the weight.
 */
#include "linear.glsl"

layout(local_size_x = THREADS) in;
layout(constant_id = 3) const uint ROWS = 1;

shared float parts[ROWS * STRIP][THREADS + 1]; /* and then their total */

void main() {
    const uint strip = GROUP / divide_up(a.rows, ROWS);
    const uint top = GROUP % divide_up(a.rows, ROWS) * ROWS;
    take_product(0);
    mat2x4 sums[ROWS];
    [[unroll]] for (uint r = 0; r < ROWS; r++) { sums[r] = mat2x4(0); }
    for (uint begin = THREAD; begin < a.depth; begin += 4 * THREADS) {
        [[unroll]] for (uint i = 0; i < 4; i++) {
            const uint k = begin + i * THREADS;
            const mat2x4 weights = unpacked(load_weights(strip, min(k, a.depth - 1)));
            [[unroll]] for (uint r = 0; r < ROWS; r++) {
                sums[r] += input_at(top + r, k) * weights;
            }
        }
    }
    [[unroll]] for (uint r = 0; r < ROWS; r++) {
        [[unroll]] for (uint i = 0; i < STRIP; i++) {
            parts[r * STRIP + i][THREAD] = sums[r][i / 4][i % 4];
        }
    }
    barrier();
    if (THREAD < ROWS * STRIP) {
        float total = 0;
        for (uint thread = 0; thread < THREADS; thread++) {
            total += parts[THREAD][thread];
        }
        parts[THREAD][THREADS] = total;
    }
    barrier();
    if (THREAD < ROWS) {
        mat2x4 totals;
        [[unroll]] for (uint i = 0; i < STRIP; i++) {
            totals[i / 4][i % 4] = parts[THREAD * STRIP + i][THREADS];
        }
        finish(epilogue_of(strip), top + THREAD, totals);
    }
}
