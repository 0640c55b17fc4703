#version 450
/* For learning about the device. The stores that never happen keep the compiler from dropping work.
 */
#define ARGUMENTS probe_arguments
#include "common.glsl"

layout(local_size_x = THREADS) in;
layout(constant_id = 0) const uint MODE = 0;

READS(0, uvec4, data);
WRITES(uint, result);

void main() {
    if (MODE == PROBE_LOOP) {
        uint value = 0;
        [[dont_unroll]] for (uint i = 0; i < a.rounds; i++) { value = value * a.pieces + 1; }
        result[START(OUTPUT) + THREAD] = value;
    } else if (MODE == PROBE_ARITHMETIC) {
        /* 12 chains, and 192 operations a round */
        mat3x4 chains = outerProduct(vec4(1, 2, 3, 4), vec3(PLACE + 1, PLACE + 2, PLACE + 3));
        const vec4 factor = vec4(1.0 / float(a.pieces + 2));
        for (uint i = 0; i < a.rounds; i++) {
            [[unroll]] for (uint j = 0; j < 24; j++) {
                chains[j % 3] = fma(chains[j % 3], factor, factor);
            }
        }
        if (dot(chains[0] + chains[1] + chains[2], vec4(1)) < 0) {
            result[START(OUTPUT)] = 1;
        }
    } else {
        /* Eight pieces a round, of a number that is a power of two */
        uvec4 all = uvec4(0);
        for (uint i = 0; i < a.rounds; i++) {
            [[unroll]] for (uint j = 0; j < 8; j++) {
                all += data[(((GROUP * a.rounds + i) * 8 + j) * THREADS + THREAD) & (a.pieces - 1)];
            }
        }
        if (all == uvec4(1, 2, 3, 5)) {
            result[START(OUTPUT)] = 1;
        }
    }
}
