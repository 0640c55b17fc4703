#version 450
/* x for the matrix units: each row in fp16, times the power of two that brings its largest number
 * just under 2¹⁵. Zeros follow up to a multiple of DEPTH_UNIT, and then a piece with the inverse of
 * that power. */
#include "rows.glsl"

WRITES(uint, result);

float scaled(uint column, float scale) {
    return masked(rounded(element(LINE, min(column, a.width - 1))), column < a.width) * scale;
}

void main() {
    uint largest = 0;
    for (uint i = LANE; i < a.width; i += LANES) {
        largest = max(largest, floatBitsToUint(element(LINE, i)) & INFINITY_BITS);
    }
    largest = fold(FUNCTION_MAX, TYPE_I32, largest);
    const uint scale_bits = min(268 - (largest >> 23), 253) << 23;
    const float scale = uintBitsToFloat(scale_bits);
    const uint pairs = divide_up(a.width, DEPTH_UNIT) * DEPTH_UNIT / 2;
    const uint first = LINE * (pairs + 4);
    for (uint i = LANE; i < pairs; i += LANES) {
        result[first + i] = packHalf2x16(vec2(scaled(2 * i, scale), scaled(2 * i + 1, scale)));
    }
    if (LANE == 0) {
        result[first + pairs] = 0x7F000000u - scale_bits;
    }
}
