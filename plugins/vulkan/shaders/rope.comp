#version 450
/* A thread turns four pairs of channels. */
#include "rows.glsl"

READS(1, uint, positions);
NUMBERS(2, table)
RESULTS(OUTPUT, result)

void main() {
    const uint middle = a.size / 2;
    const uint head = PLACE / divide_up(middle, 4);
    const uint channel = PLACE % divide_up(middle, 4) * 4;
    const uint heads = a.width / a.size;
    const quad low = quad(head / heads, head % heads * a.size + channel, int(middle - channel));
    const quad high = quad(low.row, low.column + middle, low.count);
    if (low.row >= a.rows) {
        return;
    }
    const uint position = positions[START(1) + low.row * a.strides[1]];
    mat2x4 turned = mat2x4(0);
    if (position < a.table_rows) {
        const uint angle = position * a.strides[2] + channel;
        const vec4 cosines = table_quad(angle, low.count);
        const vec4 sines = table_quad(angle + middle, low.count);
        const mat2x4 pairs = mat2x4(LOAD(x, 0, low), LOAD(x, 0, high));
        turned =
            mat2x4(pairs[0] * cosines - pairs[1] * sines, pairs[1] * cosines + pairs[0] * sines);
    }
    STORE(result, low, turned[0]);
    STORE(result, high, turned[1]);
}
