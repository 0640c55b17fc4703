#version 450
#include "walk.glsl"

uint converted(uint bits) {
    if (TYPE == OUT_TYPE) {
        return bits;
    }
    const float value = TYPE == TYPE_I32 ? float(int(bits)) : uintBitsToFloat(bits);
    if (OUT_TYPE != TYPE_I32) {
        return OUT_TYPE == TYPE_BF16 ? round_bits(floatBitsToUint(value)) : floatBitsToUint(value);
    }
    const bool saturates = (bits & 0x7FFFFFFFu) >= 0x4F000000u;
    return is_nan(bits) ? 0 : saturates ? 0x7FFFFFFFu + (bits >> 31) : uint(int(value));
}

void main() {
    if (PLACE < a.count) {
        const offsets at = locate(PLACE);
        store(at.result, converted(LOAD(first, at.first)));
    }
}
