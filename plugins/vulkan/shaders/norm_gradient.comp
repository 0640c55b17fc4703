#version 450
#include "rows.glsl"

NUMBERS(1, gain)
NUMBERS(2, gradient)
RESULTS(OUTPUT, of_x)
RESULTS(OUTPUT - 1, products)

vec4 gained(vec4 numbers, quad at) {
    return a.has_gain != 0 ? numbers * LOAD_VECTOR(gain, at) : numbers;
}

void main() {
    if (LINE >= a.rows) {
        return;
    }
    const vec2 terms = norm_terms();
    vec4 sums = vec4(0), sums_along = vec4(0);
    EACH_QUAD(at) {
        const vec4 of_normal = gained(LOAD(gradient, 2, at), at);
        sums += of_normal;
        sums_along += of_normal * (LOAD(x, 0, at) - terms.x) * terms.y;
    }
    const float mean = a.centred != 0 ? total_of(sums) / float(a.width) : 0;
    const float along = total_of(sums_along) / float(a.width);
    EACH_QUAD(at) {
        const vec4 normal = (LOAD(x, 0, at) - terms.x) * terms.y;
        const vec4 given = LOAD(gradient, 2, at);
        STORE(of_x, at, (gained(given, at) - mean - normal * along) * terms.y);
        STORE(products, at, given * normal);
    }
}
