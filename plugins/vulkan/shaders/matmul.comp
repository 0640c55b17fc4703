#version 450
/* A workgroup makes 32×32 sums, 4×4 a thread, from slices 16 deep in shared memory. The walk is
 * over the matrices, and `extent` is the depth. Bound by the multipliers. */
#include "walk.glsl"

shared vec4 left[16][9], right[16][9];

void main() {
    const uint across = divide_up(a.columns, 32);
    const uint down = divide_up(a.rows, 32);
    const offsets at = locate(GROUP / across / down);
    const uint top = GROUP / across % down * 32;
    const uint side = GROUP % across * 32;
    mat4 sums = mat4(0);
    for (uint begin = 0; begin < a.extent; begin += 16) {
        [[unroll]] for (uint quad = 0; quad < 8; quad += 4) {
            const uint k = begin + THREAD % 16;
            const uint own = quad + THREAD / 16;
            uvec4 x = uvec4(0), y = uvec4(0);
            [[unroll]] for (uint i = 0; i < 4; i++) {
                if (k < a.extent && top + 4 * own + i < a.rows) {
                    x[i] = first[at.first + (top + 4 * own + i) * a.across.x + k * a.along.x];
                }
                if (k < a.extent && side + 4 * own + i < a.columns) {
                    y[i] = second[at.second + (side + 4 * own + i) * a.across.y + k * a.along.y];
                }
            }
            left[THREAD % 16][own] = uintBitsToFloat(x);
            right[THREAD % 16][own] = uintBitsToFloat(y);
        }
        barrier();
        [[unroll]] for (uint k = 0; k < 16; k++) {
            sums += outerProduct(right[k][THREAD % 8], left[k][THREAD / 8]);
        }
        barrier();
    }
    [[unroll]] for (uint i = 0; i < 16; i++) {
        const uint row = top + THREAD / 8 * 4 + i / 4;
        const uint column = side + THREAD % 8 * 4 + i % 4;
        if (row < a.rows && column < a.columns) {
            const uint place = at.result + row * a.across.z + column;
            const float before = a.continues != 0 ? uintBitsToFloat(result[place]) : 0;
            result[place] = floatBitsToUint(before + sums[i / 4][i % 4]);
        }
    }
}
