#version 450
/* A thread makes four outputs. */
#include "packed.glsl"

layout(local_size_x = THREADS) in;

void main() {
    const share at = share_at(PLACE, MIXED, 1, 4, a.value_size);
    if (at.top >= at.own.queries) {
        return;
    }
    softmax state = NO_KEYS;
    for (int key = 0; key < keys_of(at.own, at.top); key++) {
        const float product = product_of(QUERY, at.own, at.top, key, at.head);
        state =
            joined(state, softmax(score_of(at.own, at.top, key, at.head, product), 1,
                                  four_elements(VALUE, at.own, key, at.head, at.first_channel)));
    }
    store(MIXED, at, 0, 0, averaged(state.sums, state.total));
}
