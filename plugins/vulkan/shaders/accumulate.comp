#version 450
/* x is the sum so far, which this writes in place. */
#include "rows.glsl"

NUMBERS(1, addend)
READS(2, uint, adds);
WRITES(float, result);
RESULTS(OUTPUT - 1, sum)

void main() {
    if (LINE >= a.rows) {
        return;
    }
    vec4 squares = vec4(0);
    EACH_QUAD(at) {
        const vec4 sum = LOAD(addend, 1, at) + (adds[START(2)] != 0 ? LOAD(x, 0, at) : vec4(0));
        STORE(sum, at, sum);
        squares += sum * sum;
    }
    const float total = total_of(squares);
    if (LANE == 0) {
        result[START(OUTPUT) + LINE] = total;
    }
}
