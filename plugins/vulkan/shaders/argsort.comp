#version 450
/* A thread finds an element's rank by counting, so the work is quadratic in a line's length. */
#include "walk.glsl"

int key_at(uint line, uint i) {
    const uint bits = first[line + i * a.along.x];
    return is_nan(bits) ? -0x7FFFFFFF : order_of(bits);
}

void main() {
    if (PLACE / a.extent >= a.count) {
        return;
    }
    const offsets at = locate(PLACE / a.extent);
    const uint own = PLACE % a.extent;
    const int key = key_at(at.first, own);
    uint rank = 0;
    for (uint i = 0; i < a.extent; i++) {
        const int other = key_at(at.first, i);
        rank += uint(other > key || (other == key && i < own));
    }
    result[at.result + rank * a.along.w] = own;
}
