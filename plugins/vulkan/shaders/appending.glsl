/* Rounding a new key and value, and storing them. The shader declares `cache` and `steps`. */

/* lavapipe's roundEven takes ties away from zero when its vectors are wider than the processor's.
 */
ivec4 nearest_even(vec4 x) {
    const vec4 below = floor(x);
    const ivec4 whole = ivec4(below);
    return whole + ivec4(greaterThan(x - below, vec4(0.5))) +
           (ivec4(equal(x - below, vec4(0.5))) & whole);
}

/* `peak` is the head's largest magnitude, for int8. */
uvec4 piece_of(mat4 numbers, float peak) {
    uvec4 piece = floatBitsToUint(numbers[0]);
    [[unroll]] for (uint i = 0; TYPE == TYPE_BF16 && i < 4; i++) {
        piece[i] = narrowed(i % 2 == 0 ? numbers[i / 2].xy : numbers[i / 2].zw);
    }
    [[unroll]] for (uint i = 0; TYPE == TYPE_Q8 && i < 4; i++) {
        /* Vulkan's division is not exact, so one step of Newton's method follows it. */
        const float rough = peak > 0 ? 127 / peak : 0;
        precise const float factor = peak > 0 ? fma(fma(-rough, peak, 127), 1 / peak, rough) : 0;
        const uvec4 bytes = uvec4(nearest_even(numbers[i] * factor)) & 0xFFu;
        piece[i] = bytes.x | bytes.y << 8 | bytes.z << 16 | bytes.w << 24;
    }
    return piece;
}

/* As bits, so that a NaN is larger than any number */
uint largest_magnitude(mat4 numbers) {
    uvec4 bits = uvec4(0);
    [[unroll]] for (uint i = 0; i < WIDTH / 4; i++) {
        bits = max(bits, floatBitsToUint(numbers[i]) & 0x7FFFFFFFu);
    }
    return max(max(bits.x, bits.y), max(bits.z, bits.w));
}

/* A piece of a key and of its value, as the cache holds them */
struct entry {
    uvec4 key, value;
    vec2 steps;
};

entry entry_of(mat4 key, mat4 value, uvec2 peak_bits) {
    const vec2 peaks = uintBitsToFloat(peak_bits);
    return entry(piece_of(key, peaks.x), piece_of(value, peaks.y),
                 TYPE == TYPE_Q8 ? peaks / 127 : vec2(1));
}

void store_entry(place at, uint group, uint piece, entry made) {
    cache[first_key(at, group) + piece * a.capacity + at.position] = made.key;
    cache[first_value(at, group) + at.position * a.pieces + piece] = made.value;
    if (TYPE == TYPE_Q8 && piece == 0) {
        steps[first_step(at, group) + at.position] = made.steps.x;
        steps[first_step(at, group) + a.capacity + at.position] = made.steps.y;
    }
}
