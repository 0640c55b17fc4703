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

/* A thread's share of a slice: 4 rows of 4 inputs, and one input of two strips. It is loaded while
 * the slice before is multiplied. */
struct share {
    mat4 inputs;
    weight_row weights[2];
};

share load_share(uint top, uint first_strip, uint begin) {
    share loaded;
    [[unroll]] for (uint i = 0; i < 4; i++) {
        const uint row = top + THREAD / 4 * 4 + i;
        const uint k = begin + THREAD % 4 * 4;
        loaded.inputs[i] = ALIGNED ? x_quads[input_place(row, k) / 4]
                                   : vec4(x[input_place(row, k)], x[input_place(row, k + 1)],
                                          x[input_place(row, k + 2)], x[input_place(row, k + 3)]);
    }
    [[unroll]] for (uint i = 0; i < 2; i++) {
        loaded.weights[i] = load_weights(min(first_strip + 4 * i + THREAD / SLICE, a.strips - 1),
                                         begin + THREAD % SLICE);
    }
    return loaded;
}

void stage_share(share loaded, uint begin) {
    [[unroll]] for (uint i = 0; i < 4; i++) {
        const uint k = THREAD % 4 * 4 + i;
        vec4 rows;
        [[unroll]] for (uint j = 0; j < 4; j++) {
            rows[j] = as_used(loaded.inputs[j][i], begin + k);
        }
        stage[k * PITCH + THREAD / 4] = rows;
    }
    [[unroll]] for (uint i = 0; i < 2; i++) {
        const uint first = THREAD % SLICE * PITCH + 16 + 2 * (4 * i + THREAD / SLICE);
        stage[first] = unpacked(loaded.weights[i])[0];
        stage[first + 1] = unpacked(loaded.weights[i])[1];
    }
}

void main() {
    const uint top = GROUP % divide_up(a.rows, TILE) * TILE;
    const uint side = GROUP / divide_up(a.rows, TILE) * TILE;
    const uint down = THREAD / 8;
    const uint across = THREAD % 8;
    /* By the tile's half of the rows and of the columns; a mat4's vectors are rows. */
    mat4 sums[4] = {mat4(0), mat4(0), mat4(0), mat4(0)};
    share next = load_share(top, side / STRIP, 0);
    for (uint begin = 0; begin < a.depth; begin += SLICE) {
        stage_share(next, begin);
        barrier();
        next = load_share(top, side / STRIP, min(begin + SLICE, (a.depth - 1) / SLICE * SLICE));
        [[unroll]] for (uint k = 0; k < SLICE; k++) {
            const vec4 rows[2] = {stage[k * PITCH + down], stage[k * PITCH + 8 + down]};
            const vec4 columns[2] = {stage[k * PITCH + 16 + across],
                                     stage[k * PITCH + 24 + across]};
            [[unroll]] for (uint i = 0; i < 4; i++) {
                sums[i] += outerProduct(columns[i % 2], rows[i / 2]);
            }
        }
        barrier();
    }
    for (uint part = 0; part < 2; part++) {
        [[unroll]] for (uint i = 0; i < 8; i++) {
            stage[(4 * down + i % 4) * 16 + i / 4 * 8 + across] =
                part == 0 ? sums[i / 4][i % 4] : sums[2 + i / 4][i % 4];
        }
        barrier();
        for (uint at = THREAD << a.gated; at < 32 * TILE; at += THREADS << a.gated) {
            const vec4 quad = stage[at / 4];
            finish(top + 32 * part + at / TILE, side + at % TILE, quad[at % 4], quad[at % 4 | 1]);
        }
        barrier();
    }
}
