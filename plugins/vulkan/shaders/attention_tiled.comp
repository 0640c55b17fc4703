#version 450
/* Flash attention in f32: a workgroup owns queries, and passes over their keys. */
#include "packed.glsl"

#include "attention_tiles.glsl"

shared vec4 parts[QUERY_TILE / 4][KEY_TILE / 4];

void main() {
    const share at = share_at(GROUP, MIXED, int(QUERY_TILE), SLICES * KEY_TILE, a.value_size);
    if (at.top >= at.own.queries) {
        return;
    }
    clear_sums();
    vec4 peak = vec4(LOWEST);
    vec4 total = vec4(0); /* of this thread's keys */
    for (int first = 0; first < keys_of(at.own, at.top + int(QUERY_TILE) - 1);
         first += int(KEY_TILE)) {
        mat4 scores = product_tile(at, QUERY, KEY, first, at.head);
        [[unroll]] for (int i = 0; i < 16; i++) {
            const ivec2 pair = rows_at(at, first, i);
            scores[i / 4][i % 4] = score_of(at.own, pair.x, pair.y, at.head, scores[i / 4][i % 4]);
        }
        parts[DOWN][ACROSS] = max(max(scores[0], scores[1]), max(scores[2], scores[3]));
        barrier();
        const vec4 old_peak = peak;
        [[unroll]] for (uint i = 0; i < 8; i++) { peak = max(peak, parts[DOWN][i]); }
        const mat4 weights = mat4(weight_of(scores[0], peak), weight_of(scores[1], peak),
                                  weight_of(scores[2], peak), weight_of(scores[3], peak));
        total = total * weight_of(old_peak, peak) + weights * vec4(1);
        scale_sums(weight_of(old_peak, peak));
        add_weighted(at, weights, VALUE, first, at.head);
    }
    parts[DOWN][ACROSS] = total;
    barrier();
    total = vec4(0);
    [[unroll]] for (uint i = 0; i < 8; i++) { total += parts[DOWN][i]; }
    scale_sums(ON_EACH(inverse_or_zero, total));
    store_sums(MIXED, at);
}
