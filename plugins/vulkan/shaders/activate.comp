#version 450
/* An activation, or a GLU. With no activation, it copies rows, into either type. */
#include "rows.glsl"

RESULTS(OUTPUT, result)

void main() {
    const quad at = own_quad();
    vec4 y = activated(LOAD(x, 0, at), a.activation);
    if (a.gated != 0) {
        const quad partner = quad(at.row, a.width + at.column, at.count);
        y *= LOAD(x, 0, partner);
    }
    STORE(result, at, y);
}
