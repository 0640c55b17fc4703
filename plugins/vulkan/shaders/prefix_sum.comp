#version 450
/* Each lane takes a stretch of the line: it adds it up, and then runs on from the totals before it.
 */
#include "walk.glsl"

#include "fold.glsl"

void main() {
    if (LINE >= a.count) {
        return;
    }
    const offsets at = locate(LINE);
    const uint begin = LANE * divide_up(a.extent, LANES);
    const uint end = min(begin + divide_up(a.extent, LANES), a.extent);
    uint sum = 0;
    if (LANES > 1) {
        for (uint i = begin; i < end; i++) {
            sum = combine(FUNCTION_ADD, TYPE, sum, first[at.first + i * a.along.x]);
        }
        folded[LANE] = sum;
        barrier();
        sum = 0;
        for (uint lane = 0; lane < LANE; lane++) {
            sum = combine(FUNCTION_ADD, TYPE, sum, folded[lane]);
        }
    }
    for (uint i = begin; i < end; i++) {
        sum = combine(FUNCTION_ADD, TYPE, sum, first[at.first + i * a.along.x]);
        result[at.result + i * a.along.w] = sum;
    }
}
