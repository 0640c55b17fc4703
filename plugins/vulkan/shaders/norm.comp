#version 450
#include "rows.glsl"

NUMBERS(1, gain)
NUMBERS(2, bias)
RESULTS(OUTPUT, result)

void main() {
    if (LINE >= a.rows) {
        return;
    }
    const vec2 terms = norm_terms();
    EACH_QUAD(at) {
        vec4 y = (LOAD(x, 0, at) - terms.x) * terms.y;
        y *= a.has_gain != 0 ? LOAD_VECTOR(gain, at) : vec4(1);
        y += a.has_bias != 0 ? LOAD_VECTOR(bias, at) : vec4(0);
        STORE(result, at, y);
    }
}
