/* Every shader's start: its arguments, its place, and numbers as bits. The shader defines
 * ARGUMENTS first. Nothing here needs more than Vulkan 1.1, or any subgroup operation. */
#extension GL_EXT_control_flow_attributes : require
#include "arguments.h"

layout(set = 0, binding = 0) uniform Arguments {
    uvec4 starts[3];
    uint narrow; /* a bit for each binding that holds bf16 */
    ARGUMENTS a;
};

/* A long dispatch is made of several. */
layout(push_constant) uniform Slice { uint first_group; };

#define READS(slot, type, name)                                                                    \
    layout(set = 0, binding = slot + 1) readonly buffer name##_block { type name[]; }
#define UPDATES(slot, type, name)                                                                  \
    layout(set = 0, binding = slot + 1) buffer name##_block { type name[]; }
#define WRITES(type, name) UPDATES(OUTPUT, type, name)

/* A binding starts at an aligned address, and its tensor this many elements later. */
#define START(slot) starts[(slot) / 4][(slot) % 4]

#define GROUP (first_group + gl_WorkGroupID.x)
#define THREAD gl_LocalInvocationID.x
#define PLACE (GROUP * THREADS + THREAD)

uint divide_up(uint count, uint unit) { return (count + unit - 1) / unit; }

#define ON_EACH(function, q) vec4(function(q[0]), function(q[1]), function(q[2]), function(q[3]))

/* Vulkan lets a compiler assume that no float is NaN or infinite, so tests go by the bits. */

const uint INFINITY_BITS = 0x7F800000u;
const uint NAN_BITS = 0x7FC00000u;
const float LOWEST = -3.0e38;
const float LOG2_E = 1.44269504088896341;

bool is_nan(uint bits) { return (bits & 0x7FFFFFFFu) > INFINITY_BITS; }
bool is_nan(float x) { return is_nan(floatBitsToUint(x)); }

/* Larger for a larger number, and the same for both zeros. Not for NaN. */
int order_of(uint bits) { return int(bits) < 0 ? -int(bits & 0x7FFFFFFFu) : int(bits); }

/* To bf16, which is then in the high half. */
uint round_bits(uint bits) {
    return mix(bits + 0x7FFFu + (bits >> 16 & 1u), bits | 0x400000u, is_nan(bits)) & 0xFFFF0000u;
}

float rounded(float x) { return uintBitsToFloat(round_bits(floatBitsToUint(x))); }
vec4 rounded(vec4 x) { return ON_EACH(rounded, x); }

/* A load under a condition becomes a branch, and is waited for before the next one starts. So inner
 * loops load from a clamped place, and then mask. */
float masked(float x, bool keep) { return uintBitsToFloat(floatBitsToUint(x) & -uint(keep)); }
vec4 masked(vec4 x, bvec4 keep) { return uintBitsToFloat(floatBitsToUint(x) & -uvec4(keep)); }

/* The first `count` of four */
bvec4 first_of_four(int count) { return lessThan(ivec4(0, 1, 2, 3), ivec4(count)); }

uint half_of(uint word, uint element) { return element % 2 == 0 ? word << 16 : word & 0xFFFF0000u; }

uint narrowed(vec2 pair) {
    return round_bits(floatBitsToUint(pair.x)) >> 16 | round_bits(floatBitsToUint(pair.y));
}

vec4 widened(uvec2 pairs) {
    return uintBitsToFloat(
        uvec4(pairs.x << 16, pairs.x & 0xFFFF0000u, pairs.y << 16, pairs.y & 0xFFFF0000u));
}

/* Each byte goes into the low bits of 2²³, since GPUs convert integers slowly. */
vec4 bytes_of(uint word) {
    const uvec4 bytes = uvec4(word, word >> 8, word >> 16, word >> 24) & 0xFFu;
    precise const vec4 numbers = uintBitsToFloat(bytes ^ 0x4B000080u) - 8388736.0;
    return numbers;
}
