#version 450
/* A thread makes one output. */
#include "packed.glsl"

layout(local_size_x = THREADS) in;

void main() {
    const int row = int(PLACE / a.value_size / a.heads);
    const uint head = PLACE / a.value_size % a.heads;
    if (row >= a.queries) {
        return;
    }
    const sequence own = find_sequence(row, 1, 0);
    const int query = row - own.first_query;
    vec3 state = vec3(LOWEST, 0, 0);
    for (int key = 0; key < keys_of(own, query); key++) {
        float product = 0;
        for (uint channel = 0; channel < a.size; channel++) {
            product +=
                query_at(own, query, head, channel) * key_at(own, key, group_of(head), channel);
        }
        absorb(state, score_of(own, query, key, head, product),
               value_at(own, key, group_of(head), PLACE % a.value_size));
    }
    store(own, query, head, PLACE % a.value_size, averaged(state.z, state.y));
}
