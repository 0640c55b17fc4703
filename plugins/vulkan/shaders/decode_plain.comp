#version 450
/* A thread makes one output. It follows the append. */
#include "cached.glsl"

READS(6, uint, cache);
WRITES(float, result);

/* `step` is its place. */
float channel_at(uint piece, uint channel, uint step) {
    const uint own = channel % WIDTH;
    const uint word = cache[4 * piece + 4 * own / WIDTH];
    return TYPE == TYPE_Q8 ? bytes_of(word)[own % 4] * uintBitsToFloat(cache[step])
                           : uintBitsToFloat(TYPE == TYPE_BF16 ? half_of(word, own) : word);
}

void main() {
    const uint own = PLACE % a.size;
    const uint head = PLACE / a.size % a.heads;
    const uint row = PLACE / a.size / a.heads;
    const place at = place_of(min(row, a.rows - 1));
    if (row >= a.rows || !(at.is_here || at.is_padding)) {
        return;
    }
    const uint group = head / (a.heads / a.groups);
    vec3 state = vec3(LOWEST, 0, 0);
    for (uint key = 0; at.is_here && key <= at.position; key++) {
        float product = 0;
        for (uint channel = 0; channel < a.size; channel++) {
            product += turned(row * a.query_stride + head * a.size, channel, at.position) *
                       channel_at(first_key(at, group) + channel / WIDTH * a.capacity + key,
                                  channel, first_step(at, group) + key);
        }
        absorb(state, a.scale * product * LOG2_E,
               channel_at(first_value(at, group) + key * a.pieces + own / WIDTH, own,
                          first_step(at, group) + a.capacity + key));
    }
    result[START(OUTPUT) + PLACE] = averaged(state.z, state.y);
}
