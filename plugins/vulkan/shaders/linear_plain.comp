#version 450
/* A thread makes one output. */
#include "linear.glsl"

layout(local_size_x = THREADS) in;

READS(1, uint, words);

float weight_at(uint column, uint k) {
    const uint first = column / STRIP * a.strip_pieces * 4;
    const uint element = k * STRIP + column % STRIP;
    return uintBitsToFloat(NARROW ? half_of(words[first + element / 2], element) : words[first + element]);
}

layout(constant_id = 1) const bool GATED = false;

void main() {
    const uint across = a.strips * STRIP >> a.gated;
    const uint row = PLACE / across;
    const uint column = PLACE % across << a.gated;
    float sum = 0;
    float partner = 0;
    for (uint k = 0; k < a.depth; k++) {
        const float value = input_at(row, k);
        sum += value * weight_at(column, k);
        partner += GATED ? value * weight_at(column + 1, k) : 0;
    }
    finish(row, column, sum, partner);
}
