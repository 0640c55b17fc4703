#version 450
/* A thread makes one strip in one row. */
#include "linear.glsl"

layout(local_size_x = THREADS) in;

mat2x4 weights_at(uint strip, uint k) {
    if (IS_PACKED) {
        return unpacked(load_weights(strip, k));
    }
    mat2x4 weights;
    [[unroll]] for (uint i = 0; i < STRIP; i++) {
        weights[i / 4][i % 4] = loaded_at(WEIGHT, strip * STRIP + i, k);
    }
    return weights;
}

void main() {
    const uint groups = divide_up(a.rows * a.strips, THREADS); /* for each product */
    take_product(GROUP / groups);
    const uint place = GROUP % groups * THREADS + THREAD;
    mat2x4 sums = mat2x4(0);
    for (uint k = first_k; k < end_k; k++) {
        sums += input_at(place / a.strips, k) * weights_at(place % a.strips, k);
    }
    finish(epilogue_of(place % a.strips), place / a.strips, sums);
}
