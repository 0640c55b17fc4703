#version 450
#include "walk.glsl"

void main() {
    if (PLACE >= a.count) {
        return;
    }
    const offsets at = locate(PLACE);
    const uint index = second[at.second] - a.base;
    if (index < a.limit) {
        const uint source = at.first + index * a.along.x;
        store(at.result, LOAD(first, source));
    } else if (a.continues == 0) {
        store(at.result, 0);
    }
}
