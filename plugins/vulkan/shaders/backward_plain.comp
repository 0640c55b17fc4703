#version 450
/* A thread makes four outputs, or one query's statistics. */
#include "backward.glsl"

layout(local_size_x = THREADS) in;

void main() {
    const uint size = IS_SUM ? size_of(MADE) : MAKES == OF_BIAS ? a.longest : 1;
    const share at = share_at(PLACE, MADE, 1, 4, size);
    if (at.top >= rows_of(at.own, MADE)) {
        return;
    }
    ivec2 others = other_rows(at, 1);
    if (MAKES == OF_BIAS) {
        others = ivec2(at.first_channel, min(others.y, int(at.first_channel) + 4));
    }
    softmax state = NO_KEYS;
    for (uint head = at.head * head_count(); head < (at.head + 1) * head_count(); head++) {
        for (int other = others.x; other < others.y; other++) {
            const ivec2 pair = BY_KEY ? ivec2(other, at.top) : ivec2(at.top, other);
            const float product = product_of(QUERY, at.own, pair.x, pair.y, head);
            const float slope =
                MAKES != OF_VALUE ? product_of(MIXED, at.own, pair.x, pair.y, head) : 0;
            if (MAKES == OF_SOFTMAX) {
                state = joined(state, softmax(score_of(at.own, pair.x, pair.y, head, product), 1,
                                              vec4(slope)));
            } else {
                const float factor = factor_of(at.own, pair.x, pair.y, head, product, slope);
                state.sums +=
                    IS_SUM ? factor * four_elements(SUMMED, at.own, other, head, at.first_channel)
                           : masked(vec4(factor), equal(ivec4(0, 1, 2, 3), ivec4(other % 4)));
            }
        }
    }
    if (MAKES == OF_SOFTMAX) {
        store_statistics(at, at.top, state);
    } else if (MAKES == OF_BIAS) {
        store_of_bias(at, at.top, int(at.first_channel), state.sums);
    } else {
        store(MADE, at, 0, 0, state.sums * result_scale());
    }
}
