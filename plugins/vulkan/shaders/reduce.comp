#version 450
#include "walk.glsl"

#include "fold.glsl"

void main() {
    if (LINE >= a.count) {
        return;
    }
    const offsets at = locate(LINE);
    const uint highest = TYPE == TYPE_I32 ? 0x7FFFFFFFu : INFINITY_BITS;
    const uint lowest = TYPE == TYPE_I32 ? 0x80000000u : 0xFF800000u;
    uint value = FUNCTION == FUNCTION_ADD ? 0 : FUNCTION == FUNCTION_MIN ? highest : lowest;
    for (uint i = LANE; i < a.extent; i += LANES) {
        value = combine(FUNCTION, TYPE, value, first[at.first + i * a.along.x]);
    }
    value = fold(FUNCTION, TYPE, value);
    if (LANE == 0) {
        result[at.result] = value;
    }
}
