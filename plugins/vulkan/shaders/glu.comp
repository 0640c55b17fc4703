#version 450
#include "rows.glsl"

WRITES(float, result);

void main() {
    const uint row = PLACE / a.width;
    const uint column = PLACE % a.width;
    if (row < a.rows) {
        result[START(OUTPUT) + PLACE] =
            activated(element(row, column), a.activation) * element(row, a.width + column);
    }
}
