#version 450
#include "walk.glsl"

#include "philox.glsl"

READS(3, uint, fourth);
READS(4, uint, fifth);

void main() {
    if (PLACE < a.count) {
        const offsets at = locate(PLACE);
        const uvec2 key = uvec2(first[at.first], first[at.first + a.along.x]);
        const uvec4 counter =
            uvec4(second[at.second], third[at.third], fourth[at.fourth], fifth[at.fifth]);
        result[at.result] = floatBitsToUint(philox_uniform(key, counter));
    }
}
