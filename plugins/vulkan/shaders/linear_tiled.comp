#version 450
/* A workgroup makes 64×64 sums, 8×8 a thread in registers, from slices 16 deep in shared memory.
 * Bound by the multipliers. */
#include "linear.glsl"

layout(local_size_x = THREADS) in;

/* For each input, the 16 quads of rows and then the 16 of columns. At the end it holds 32 rows of
 * sums at a time, so that the epilogue is a short loop with adjacent stores. */
const uint SLICE = 16;
const uint PITCH = 33;
shared vec4 stage[SLICE * PITCH];

/* A thread's share of an operand's slice is 4 lines by 4 inputs, placed so that neighbours load
 * adjacent bytes; of a packed weight, one input of two strips. It is loaded while the slice before
 * is multiplied. */
uvec4 shares[2][4];

uvec2 share_start(uint operand) {
    return 4 *
           (is_turned(operand) ? uvec2(THREAD % 16, THREAD / 16) : uvec2(THREAD / 4, THREAD % 4));
}

void load_share(uint operand, uint first_line, uint begin) {
    if (operand == WEIGHT && IS_PACKED) {
        [[unroll]] for (uint i = 0; i < 2; i++) {
            const octet loaded =
                load_weights(first_line / STRIP + 4 * i + THREAD / SLICE, begin + THREAD % SLICE);
            shares[WEIGHT][2 * i] = loaded.low;
            shares[WEIGHT][2 * i + 1] = loaded.high;
        }
        return;
    }
    const uvec2 at = uvec2(first_line, begin) + share_start(operand);
    [[unroll]] for (uint i = 0; i < 4; i++) {
        shares[operand][i] = is_turned(operand) ? load_four(operand, at.x, at.y + i)
                                                : load_four(operand, at.x + i, at.y);
    }
}

void stage_share(uint operand, uint begin) {
    if (operand == WEIGHT && IS_PACKED) {
        [[unroll]] for (uint i = 0; i < 2; i++) {
            const uint first = THREAD % SLICE * PITCH + 16 + 2 * (4 * i + THREAD / SLICE);
            const mat2x4 weights =
                unpacked(octet(shares[WEIGHT][2 * i], shares[WEIGHT][2 * i + 1]));
            stage[first] = weights[0];
            stage[first + 1] = weights[1];
        }
        return;
    }
    const uvec2 at = share_start(operand);
    mat4 block;
    [[unroll]] for (uint i = 0; i < 4; i++) {
        const uint k = begin + at.y + (is_turned(operand) ? i : 0);
        block[i] = four_of(operand, within_depth(operand, shares[operand][i], k));
    }
    block = is_turned(operand) ? block : transpose(block);
    [[unroll]] for (uint i = 0; i < 4; i++) {
        stage[(at.y + i) * PITCH + 16 * operand + at.x / 4] = block[i];
    }
}

void main() {
    const uvec2 corner = take_tile(TILE);
    const uint down = THREAD / 8;
    const uint across = THREAD % 8;
    /* By the tile's half of the rows and of the columns; a mat4's vectors are rows. */
    mat4 sums[4] = {mat4(0), mat4(0), mat4(0), mat4(0)};
    load_share(X, corner.x, first_k);
    load_share(WEIGHT, corner.y, first_k);
    for (uint begin = first_k; begin < end_k; begin += SLICE) {
        stage_share(X, begin);
        stage_share(WEIGHT, begin);
        barrier();
        const uint next = begin + SLICE < end_k ? begin + SLICE : begin;
        load_share(X, corner.x, next);
        load_share(WEIGHT, corner.y, next);
        [[dont_unroll]] for (uint first = 0; first < SLICE; first += 4) {
            [[unroll]] for (uint k = 0; k < 4; k++) {
                const uint at = (first + k) * PITCH;
                const vec4 rows[2] = {stage[at + down], stage[at + 8 + down]};
                const vec4 columns[2] = {stage[at + 16 + across], stage[at + 24 + across]};
                [[unroll]] for (uint i = 0; i < 4; i++) {
                    sums[i] += outerProduct(columns[i % 2], rows[i / 2]);
                }
            }
        }
        barrier();
    }
    const epilogue then = epilogue_of(corner.y / STRIP + across);
    [[dont_unroll]] for (uint part = 0; part < 2; part++) {
        [[unroll]] for (uint i = 0; i < 8; i++) {
            stage[(4 * down + i % 4) * 16 + i / 4 * 8 + across] =
                part == 0 ? sums[i / 4][i % 4] : sums[2 + i / 4][i % 4];
        }
        barrier();
        [[dont_unroll]] for (uint row = down; row < 32; row += 8) {
            const uint first = row * 16 + 2 * across;
            finish(then, corner.x + 32 * part + row, mat2x4(stage[first], stage[first + 1]));
        }
        barrier();
    }
}
