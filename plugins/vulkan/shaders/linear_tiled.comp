#version 450
/* A workgroup makes 64×64 sums, 8×8 a thread in registers, from slices 16 deep in shared memory.
 * Bound by the multipliers. */
#include "linear.glsl"

layout(local_size_x = THREADS) in;
layout(constant_id = 1) const bool ALIGNED = false; /* x's rows and depth, to four numbers */

READS(0, vec4, x_quads);

/* For each input, the 16 quads of rows and then the 16 of columns. At the end it holds 32 rows of
 * sums at a time, so that the epilogue is a short loop with adjacent stores. */
const uint SLICE = 16;
const uint PITCH = 33;
shared vec4 stage[SLICE * PITCH];

vec4 inputs_at(uint row, uint k) {
    if (!ALIGNED) {
        return vec4(input_at(row, k), input_at(row, k + 1), input_at(row, k + 2), input_at(row, k + 3));
    }
    const vec4 values = row < a.rows && k < a.depth ? x_quads[(START(0) + row * a.x_stride + k) / 4] : vec4(0);
    return NARROW ? rounded(values) : values;
}

void stage_slice(uint top, uint first_strip, uint begin) {
    const uint row = top + THREAD / 4 * 4;
    const uint k = THREAD % 4 * 4;
    const mat4 block = transpose(mat4(inputs_at(row, begin + k), inputs_at(row + 1, begin + k),
                                      inputs_at(row + 2, begin + k), inputs_at(row + 3, begin + k)));
    [[unroll]] for (uint i = 0; i < 4; i++) {
        stage[(k + i) * PITCH + THREAD / 4] = block[i];
    }
    [[unroll]] for (uint i = 0; i < 2; i++) {
        const uint strip = 4 * i + THREAD / SLICE;
        const mat2x4 weights = weights_at(min(first_strip + strip, a.strips - 1), begin + THREAD % SLICE);
        stage[THREAD % SLICE * PITCH + 16 + 2 * strip] = weights[0];
        stage[THREAD % SLICE * PITCH + 17 + 2 * strip] = weights[1];
    }
}

void main() {
    const uint top = GROUP % divide_up(a.rows, TILE) * TILE;
    const uint side = GROUP / divide_up(a.rows, TILE) * TILE;
    const uint down = THREAD / 8;
    const uint across = THREAD % 8;
    /* By the tile's half of the rows and of the columns; a mat4's vectors are rows. */
    mat4 sums[4] = {mat4(0), mat4(0), mat4(0), mat4(0)};
    for (uint begin = 0; begin < a.depth; begin += SLICE) {
        stage_slice(top, side / STRIP, begin);
        barrier();
        [[unroll]] for (uint k = 0; k < SLICE; k++) {
            const vec4 rows[2] = {stage[k * PITCH + down], stage[k * PITCH + 8 + down]};
            const vec4 columns[2] = {stage[k * PITCH + 16 + across], stage[k * PITCH + 24 + across]};
            [[unroll]] for (uint i = 0; i < 4; i++) {
                sums[i] += outerProduct(columns[i % 2], rows[i / 2]);
            }
        }
        barrier();
    }
    for (uint part = 0; part < 2; part++) {
        [[unroll]] for (uint i = 0; i < 8; i++) {
            stage[(4 * down + i % 4) * 16 + i / 4 * 8 + across] = part == 0 ? sums[i / 4][i % 4] : sums[2 + i / 4][i % 4];
        }
        barrier();
        for (uint at = THREAD << a.gated; at < 32 * TILE; at += THREADS << a.gated) {
            const vec4 quad = stage[at / 4];
            finish(top + 32 * part + at / TILE, side + at % TILE, quad[at % 4], quad[at % 4 | 1]);
        }
        barrier();
    }
}
