#version 450
#include "rows.glsl"

RESULTS(OUTPUT, result)

void main() {
    if (LINE < a.rows) {
        const vec2 terms = softmax_terms();
        EACH_QUAD(at) { STORE(result, at, exponentials(at, terms.x) / terms.y); }
    }
}
