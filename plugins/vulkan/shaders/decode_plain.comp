#version 450
/* A thread makes four outputs. It follows the append. */
#include "cached.glsl"

layout(local_size_x = THREADS) in;

READS(6, uint, cache);
RESULTS(OUTPUT, result)

/* `step` is its place. */
float cached_at(uint piece, uint channel, uint step) {
    const uint own = channel % WIDTH;
    const uint word = cache[4 * piece + 4 * own / WIDTH];
    return TYPE == TYPE_Q8 ? bytes_of(word)[own % 4] * uintBitsToFloat(cache[step])
                           : uintBitsToFloat(TYPE == TYPE_BF16 ? half_of(word, own) : word);
}

void main() {
    const uint own = PLACE % divide_up(a.size, 4) * 4;
    const uint head = PLACE / divide_up(a.size, 4) % a.heads;
    const uint row = PLACE / divide_up(a.size, 4) / a.heads;
    const place at = place_of(min(row, a.rows - 1));
    if (row >= a.rows || !(at.is_here || at.is_padding)) {
        return;
    }
    const uint group = head / (a.heads / a.groups);
    softmax state = NO_KEYS;
    for (uint key = 0; at.is_here && key <= at.position; key++) {
        float product = 0;
        for (uint channel = 0; channel < a.size; channel++) {
            product += channel_of(QUERY, row, head, channel, at.position) *
                       cached_at(first_key(at, group) + channel / WIDTH * a.capacity + key, channel,
                                 first_step(at, group) + key);
        }
        vec4 value;
        [[unroll]] for (uint i = 0; i < 4; i++) {
            value[i] = cached_at(first_value(at, group) + key * a.pieces + own / WIDTH, own + i,
                                 first_step(at, group) + a.capacity + key);
        }
        state = joined(state, softmax(a.scale * product * LOG2_E, 1, value));
    }
    store_result((row * a.heads + head) * a.size + own, averaged(state.sums, state.total),
                 int(a.size - own));
}
