#version 450
/* Attention's gradient in f32. A workgroup owns keys for the gradient of the keys or the values,
 * and otherwise queries. */
#include "backward.glsl"

#include "attention_tiles.glsl"

mat4 products = mat4(0), slopes = mat4(0);

void multiply(share at, int first, uint head) {
    products = product_tile(at, BY_KEY ? KEY : QUERY, BY_KEY ? QUERY : KEY, first, head);
    if (MAKES != OF_VALUE) {
        slopes = product_tile(at, BY_KEY ? VALUE : MIXED, BY_KEY ? MIXED : VALUE, first, head);
    }
}

mat4 factor_tile(share at, int first, uint head) {
    mat4 factors;
    [[unroll]] for (int i = 0; i < 16; i++) {
        const ivec2 pair = BY_KEY ? rows_at(at, first, i).yx : rows_at(at, first, i);
        factors[i / 4][i % 4] =
            factor_of(at.own, pair.x, pair.y, head, products[i / 4][i % 4], slopes[i / 4][i % 4]);
    }
    return factors;
}

/* Each thread keeps a softmax of its own keys for four queries, and they are joined at the end. */
softmax states[4] = {NO_KEYS, NO_KEYS, NO_KEYS, NO_KEYS};

void absorb_tile(share at, int first) {
    [[unroll]] for (int i = 0; i < 16; i++) {
        const ivec2 pair = rows_at(at, first, i);
        const float score = score_of(at.own, pair.x, pair.y, at.head, products[i / 4][i % 4]);
        const float slope = masked(slopes[i / 4][i % 4], score > LOWEST);
        states[i % 4] = joined(states[i % 4], softmax(score, 1, vec4(slope)));
    }
}

void join_statistics(share at) {
    [[unroll]] for (uint i = 0; i < 4; i++) {
        left[8 * i + ACROSS][DOWN] = vec4(states[i].peak, states[i].total, states[i].sums.x, 0);
    }
    barrier();
    if (ACROSS < 4) {
        softmax whole = NO_KEYS;
        for (uint i = 0; i < 8; i++) {
            const vec4 part = left[8 * ACROSS + i][DOWN];
            whole = joined(whole, softmax(part.x, part.y, part.zzzz));
        }
        store_statistics(at, at.top + int(4 * DOWN + ACROSS), whole);
    }
}

void use_factors(share at, int first, uint head) {
    const mat4 factors = factor_tile(at, first, head);
    if (IS_SUM) {
        add_weighted(at, factors, SUMMED, first, head);
        return;
    }
    mat4 rows = transpose(factors);
    [[dont_unroll]] for (int i = 0; i < 4; i++) {
        const ivec2 pair = rows_at(at, first, i);
        store_of_bias(at, pair.x, pair.y, rows[0]);
        rows = mat4(rows[1], rows[2], rows[3], rows[0]);
    }
}

void main() {
    const share at =
        share_at(GROUP, MADE, int(QUERY_TILE), SLICES * KEY_TILE, IS_SUM ? size_of(MADE) : 1);
    if (at.top >= rows_of(at.own, MADE)) {
        return;
    }
    const ivec2 others = other_rows(at, int(QUERY_TILE));
    const int end = MAKES == OF_BIAS ? a.longest : others.y; /* the bias has zeros past the keys */
    clear_sums();
    for (uint head = at.head * head_count(); head < (at.head + 1) * head_count(); head++) {
        for (int first = others.x; first < end; first += int(KEY_TILE)) {
            if (first < others.y) {
                multiply(at, first, head);
            }
            if (MAKES == OF_SOFTMAX) {
                absorb_tile(at, first);
            } else {
                use_factors(at, first, head);
            }
        }
    }
    if (MAKES == OF_SOFTMAX) {
        join_statistics(at);
    } else if (IS_SUM) {
        scale_sums(vec4(result_scale()));
        store_sums(MADE, at);
    }
}
