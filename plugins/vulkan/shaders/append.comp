#version 450
/* A thread stores one piece of a new key and value. */
#include "cached.glsl"

READS(2, float, values);
WRITES(uvec4, cache);

uvec4 piece_of(uvec4 low, uvec4 high) {
    uvec4 piece = low;
    [[unroll]] for (uint i = 0; NARROW && i < 4; i++) {
        const uvec4 quad = i < 2 ? low : high;
        piece[i] = round_bits(quad[i % 2 * 2]) >> 16 | round_bits(quad[i % 2 * 2 + 1]);
    }
    return piece;
}

void main() {
    const uint piece = PLACE % a.pieces;
    const uint group = PLACE / a.pieces % a.groups;
    const uint row = PLACE / a.pieces / a.groups;
    const place at = place_of(min(row, a.rows - 1));
    if (row >= a.rows || !at.is_here) {
        return;
    }
    mat2x4 key = mat2x4(0), value = mat2x4(0);
    [[unroll]] for (uint i = 0; i < WIDTH; i++) {
        const uint channel = piece * WIDTH + i;
        key[i / 4][i % 4] = turned(row * a.key_stride + group * a.size, channel, at.position);
        value[i / 4][i % 4] =
            channel < a.size ? values[START(2) + row * a.value_stride + group * a.size + channel]
                             : 0;
    }
    cache[first_key(at, group) + piece * a.capacity + at.position] =
        piece_of(floatBitsToUint(key[0]), floatBitsToUint(key[1]));
    cache[first_value(at, group) + at.position * a.pieces + piece] =
        piece_of(floatBitsToUint(value[0]), floatBitsToUint(value[1]));
}
