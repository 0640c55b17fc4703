#version 450
#include "rows.glsl"

WRITES(float, result);

void main() {
    if (LINE >= a.rows) {
        return;
    }
    float peak = LOWEST;
    for (uint i = LANE; i < a.width; i += LANES) {
        peak = max(peak, element(LINE, i));
    }
    peak = fold(FUNCTION_MAX, peak);
    float total = 0;
    for (uint i = LANE; i < a.width; i += LANES) {
        total += exponential(element(LINE, i) - peak);
    }
    total = fold(FUNCTION_ADD, total);
    for (uint i = LANE; i < a.width; i += LANES) {
        result[START(OUTPUT) + LINE * a.width + i] = exponential(element(LINE, i) - peak) / total;
    }
}
