#version 450
#include "walk.glsl"

#include "fold.glsl"

void main() {
    if (PLACE < a.count) {
        const offsets at = locate(PLACE);
        result[at.result] = combine(FUNCTION, TYPE, first[at.first], second[at.second]);
    }
}
