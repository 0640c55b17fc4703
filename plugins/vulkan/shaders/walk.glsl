/* The primitives' tensors, on any strides. They are bound by memory. */
#define ARGUMENTS primitive_arguments
#include "common.glsl"

layout(local_size_x = THREADS) in;
layout(constant_id = 1) const uint FUNCTION = 0;
layout(constant_id = 2) const uint TYPE = 0; /* of input 0 */
layout(constant_id = 3) const uint OUT_TYPE = 0;

READS(0, uint, first);
READS(1, uint, second);
READS(2, uint, third);
WRITES(uint, result);

struct offsets {
    uint first, second, third, fourth, fifth, result;
};

offsets locate(uint place) {
    uvec4 near = uvec4(0, starts[0].xyz);
    uvec4 far = uvec4(START(3), START(4), START(OUTPUT), 0);
    for (int axis = int(a.rank) - 1; axis >= 0; axis--) {
        const uint rest = axis > 0 ? place / a.near_axes[axis].x : 0;
        const uint index = place - rest * a.near_axes[axis].x;
        near += index * a.near_axes[axis];
        far += index * a.far_axes[axis];
        place = rest;
    }
    return offsets(near.y, near.z, near.w, far.x, far.y, far.z);
}

/* An element's bits; bf16's are in the high half. */
#define LOAD(from, at) (TYPE == TYPE_BF16 ? half_of(from[(at) / 2], at) : from[at])

/* Another thread may be writing the other half of a word. */
void store(uint at, uint bits) {
    if (OUT_TYPE == TYPE_BF16) {
        const uint shift = at % 2 * 16;
        atomicAnd(result[at / 2], ~(0xFFFFu << shift));
        atomicOr(result[at / 2], bits >> 16 << shift);
    } else {
        result[at] = bits;
    }
}
