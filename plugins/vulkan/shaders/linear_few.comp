#version 450
/* A workgroup makes one strip for ROWS rows. Its threads take neighbouring inputs, so each load is
 * of adjacent bytes, and four are in flight. Bound by reading the weight. */
#include "linear.glsl"

layout(local_size_x = THREADS) in;
layout(constant_id = 1) const uint ROWS = 1;

shared float parts[ROWS * STRIP][THREADS + 1];

void main() {
    const uint strip = GROUP / divide_up(a.rows, ROWS);
    const uint top = GROUP % divide_up(a.rows, ROWS) * ROWS;
    mat2x4 sums[ROWS];
    [[unroll]] for (uint r = 0; r < ROWS; r++) { sums[r] = mat2x4(0); }
    for (uint begin = THREAD; begin < a.depth; begin += 4 * THREADS) {
        [[unroll]] for (uint i = 0; i < 4; i++) {
            const uint k = begin + i * THREADS;
            const mat2x4 weights = weights_at(strip, min(k, a.depth - 1));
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
    const uint own = THREAD << a.gated;
    if (own < ROWS * STRIP) {
        vec2 pair = vec2(0);
        for (uint thread = 0; thread < THREADS; thread++) {
            pair += vec2(parts[own][thread], parts[own + a.gated][thread]);
        }
        finish(top + own / STRIP, strip * STRIP + own % STRIP, pair.x, pair.y);
    }
}
