#version 450
/* A thread makes one output. */
#include "linear.glsl"

layout(local_size_x = THREADS) in;
layout(constant_id = 1) const bool GATED = false;

READS(1, uint, words);

float weight_at(uint column, uint k) {
    const uint first = column / STRIP * a.strip_pieces * 4;
    const uint element = k * STRIP + column % STRIP;
    return TYPE == TYPE_Q8 ? bytes_of(words[first + element / 4])[element % 4]
                           : uintBitsToFloat(NARROW ? half_of(words[first + element / 2], element)
                                                    : words[first + element]);
}

void main() {
    const uint across = a.strips * STRIP >> a.gated;
    const uint row = PLACE / across;
    const uint column = PLACE % across << a.gated;
    if (row >= a.rows) {
        return;
    }
    float sum = 0;
    float partner = 0;
    for (uint k = 0; k < a.depth; k++) {
        const float given = x[START(0) + row * a.x_stride + k];
        const float value = NARROW ? rounded(given) : given;
        sum += value * weight_at(column, k);
        partner += GATED ? value * weight_at(column + 1, k) : 0;
    }
    finish(row, column, sum, partner);
}
