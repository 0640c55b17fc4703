#version 450
/* For each row, the power of two that brings its largest number just under 2¹⁵. */
#include "rows.glsl"

WRITES(uint, result);

void main() {
    uint largest = 0;
    for (uint i = LANE; i < a.width; i += LANES) {
        largest = max(largest, floatBitsToUint(element(LINE, i)) & INFINITY_BITS);
    }
    largest = fold(FUNCTION_MAX, TYPE_I32, largest);
    if (LANE == 0) {
        result[START(OUTPUT) + LINE] = min(268 - (largest >> 23), 253) << 23;
    }
}
