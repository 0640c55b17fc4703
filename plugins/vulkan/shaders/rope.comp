#version 450
/* A thread turns one pair of channels. */
#include "rows.glsl"

READS(1, uint, positions);
READS(2, float, table);
WRITES(float, result);

void main() {
    const uint row = 2 * PLACE / a.width;
    if (row >= a.rows) {
        return;
    }
    const uint middle = a.size / 2;
    const uint channel = PLACE % middle;
    const uint column = 2 * PLACE % a.width - channel;
    const uint position = positions[START(1) + row * a.position_stride];
    vec2 turned = vec2(0);
    if (position < a.table_rows) {
        const uint angle = START(2) + position * a.table_stride + channel;
        const vec2 pair = vec2(element(row, column), element(row, column + middle));
        turned = pair * table[angle] + vec2(-pair.y, pair.x) * table[angle + middle];
    }
    result[START(OUTPUT) + row * a.width + column] = turned.x;
    result[START(OUTPUT) + row * a.width + column + middle] = turned.y;
}
