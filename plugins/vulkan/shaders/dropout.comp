#version 450
/* Bound by Philox's multiplications, since each number has a counter of its own. */
#include "rows.glsl"

#include "philox.glsl"

READS(1, uint, key);
READS(2, int, ids);
READS(3, uint, steps);
RESULTS(OUTPUT, result)

void main() {
    const quad at = own_quad();
    const int id = ids[START(2) + min(at.row, a.rows - 1) * a.strides[2]];
    const uvec2 words = uvec2(key[START(1)], key[START(1) + a.strides[1]]);
    vec4 factors;
    [[unroll]] for (uint i = 0; i < 4; i++) {
        const float noise =
            philox_uniform(words, uvec4(at.column + i, id, a.site, steps[START(3)]));
        factors[i] = id < 0 ? 1 : noise < a.rate ? 0 : a.boost;
    }
    STORE(result, at, LOAD(x, 0, at) * factors);
}
