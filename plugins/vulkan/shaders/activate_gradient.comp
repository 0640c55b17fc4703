#version 450
/* The threads cover the gradient, so in a GLU each makes a gate's result and its partner's. */
#include "rows.glsl"

NUMBERS(1, gradient)
RESULTS(OUTPUT, result)

void main() {
    const quad at = own_quad();
    const uint place = at.row * a.result_stride + at.column;
    const vec4 gate = LOAD(x, 0, at);
    vec4 given = LOAD(gradient, 1, at);
    if (a.gated != 0) {
        const quad partner = quad(at.row, a.width + at.column, at.count);
        store_result(place + a.width, given * activated(gate, a.activation), at.count);
        given *= LOAD(x, 0, partner);
    }
    store_result(place, given * slope_at(gate, a.activation), at.count);
}
