#version 450
#include "walk.glsl"

#include "fold.glsl"

/* Loads in flight, for a thread that has a line to itself */
const uint LOADS = LANES == 1 ? 8 : 1;

void main() {
    const uint part = LINE / a.count;
    if (part >= a.parts) {
        return;
    }
    const offsets at = locate(LINE % a.count);
    const uint span = divide_up(a.extent, a.parts);
    const uint end = min((part + 1) * span, a.extent);
    const uint highest = TYPE == TYPE_I32 ? 0x7FFFFFFFu : INFINITY_BITS;
    const uint lowest = TYPE == TYPE_I32 ? 0x80000000u : 0xFF800000u;
    const uint nothing = FUNCTION == FUNCTION_ADD ? 0 : FUNCTION == FUNCTION_MIN ? highest : lowest;
    uint value = nothing;
    for (uint i = part * span + LANE; i < end; i += LOADS * LANES) {
        [[unroll]] for (uint j = 0; j < LOADS; j++) {
            const uint loaded = first[at.first + min(i + j, end - 1) * a.along.x];
            value = combine(FUNCTION, TYPE, value, mix(nothing, loaded, i + j < end));
        }
    }
    value = fold(FUNCTION, TYPE, value);
    if (LANE == 0) {
        result[at.result + part * a.along.w] = value;
    }
}
