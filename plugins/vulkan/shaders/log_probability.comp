#version 450
#include "rows.glsl"

READS(1, uint, picks);
WRITES(float, result);

void main() {
    if (LINE >= a.rows) {
        return;
    }
    const vec2 terms = softmax_terms();
    const uint pick = picks[START(1) + LINE * a.strides[1]];
    if (LANE == 0) {
        result[START(OUTPUT) + LINE] =
            pick < a.width ? x_at(LINE * a.strides[0] + pick) - terms.x - logarithm(terms.y) : 0;
    }
}
