#version 450
#include "walk.glsl"

void main() {
    if (PLACE < a.count) {
        const offsets at = locate(PLACE);
        result[at.result] = first[at.first] != 0 ? second[at.second] : third[at.third];
    }
}
