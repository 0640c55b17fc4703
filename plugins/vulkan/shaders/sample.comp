#version 450
/* Gumbel-max sampling with top-p and no sort. It finds the best token by noisy score, and only then
 * asks whether top-p keeps it. If not, that token and all ranked after it are out, and it looks
 * again.
 */
#include "rows.glsl"

#include "philox.glsl"

READS(1, float, settings);
READS(2, uint, seed);
READS(3, uint, records);
READS(4, uint, positions);
WRITES(int, result);

float logit_of(uint token) { return x_at(LINE * a.strides[0] + token); }

/* A rank is a score's order, in which NaN beats all, and a token; the lower token wins a tie. */
const ivec2 UNRANKED = ivec2(-0x7FFFFFFF, 0);

ivec2 rank_of(float score, uint token) {
    return ivec2(is_nan(score) ? 0x7FFFFFFF : order_of(floatBitsToUint(score)), token);
}

bool beats(ivec2 one, ivec2 other) {
    return one.x > other.x || (one.x == other.x && one.y < other.y);
}

uint best_token(ivec2 own) {
    const int order = int(fold(FUNCTION_MAX, TYPE_I32, uint(own.x)));
    return fold(FUNCTION_MIN, TYPE_I32, own.x == order ? uint(own.y) : a.width);
}

float mass_above(ivec2 floor, float peak, float temperature) {
    float mass = 0;
    for (uint token = LANE; token < a.width; token += LANES) {
        const float logit = logit_of(token);
        mass += beats(rank_of(logit, token), floor) ? exponential((logit - peak) / temperature) : 0;
    }
    return fold(FUNCTION_ADD, mass);
}

uint best_above(ivec2 floor, float peak, float temperature) {
    const uvec2 key = uvec2(seed[START(2)], seed[START(2) + a.strides[2]]);
    const uint record = START(3) + LINE * a.strides[3];
    const uvec3 rest = uvec3(positions[START(4) + LINE * a.position_stride], records[record],
                             records[record + a.word_stride]);
    ivec2 best = UNRANKED;
    for (uint token = LANE; token < a.width; token += LANES) {
        const float logit = logit_of(token);
        const float noise = -logarithm(-logarithm(philox_uniform(key, uvec4(token, rest))));
        const ivec2 noisy = rank_of((logit - peak) / temperature + noise, token);
        best = beats(rank_of(logit, token), floor) && beats(noisy, best) ? noisy : best;
    }
    return best_token(best);
}

int draw() {
    ivec2 best = UNRANKED;
    for (uint token = LANE; token < a.width; token += LANES) {
        const ivec2 rank = rank_of(logit_of(token), token);
        best = beats(rank, best) ? rank : best;
    }
    const uint top = best_token(best);
    const float peak = logit_of(top);
    if ((floatBitsToUint(peak) & INFINITY_BITS) == INFINITY_BITS) {
        return -1;
    }
    if (floatBitsToInt(settings[START(1)]) <= 0) {
        return int(top);
    }
    /* A device may take a subnormal number for 0. */
    const float temperature = max(settings[START(1)], 1e-37);
    const float top_p = settings[START(1) + 1];
    const float total = top_p < 1 ? mass_above(UNRANKED, peak, temperature) : 0;
    uint token = top;
    ivec2 floor = UNRANKED;
    for (bool is_kept = false; !is_kept;) {
        token = best_above(floor, peak, temperature);
        floor = rank_of(logit_of(token), token);
        is_kept = token == top || !(top_p < 1);
        if (!is_kept) {
            is_kept = mass_above(floor, peak, temperature) <= top_p * total;
        }
    }
    return int(token);
}

void main() {
    if (LINE < a.rows) {
        const int token = draw();
        if (LANE == 0) {
            result[START(OUTPUT) + LINE] = token;
        }
    }
}
