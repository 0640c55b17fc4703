#version 450
/* A workgroup serves one row and head, 64 keys at a time, after the append. A thread scores a key;
 * then teams of PIECES threads share out the values, each with its own online softmax, and are
 * merged at the end. Bound by memory: it reads each cached byte once, 16 at a time. */
#include "cached.glsl"

layout(constant_id = 1) const uint PIECES = 8;
const uint TEAMS = THREADS / PIECES;

READS(6, uvec4, cache);
WRITES(float, result);

shared vec4 query[PIECES * 2];
shared float scores[THREADS], sums_by_thread[THREADS * WIDTH];
shared vec2 softmax_by_thread[THREADS];

void load_query(uint first, uint position) {
    for (uint quad = THREAD; quad < PIECES * WIDTH / 4; quad += THREADS) {
        vec4 some;
        [[unroll]] for (uint i = 0; i < 4; i++) { some[i] = turned(first, 4 * quad + i, position); }
        query[quad] = some * (a.scale * LOG2_E);
    }
}

float score_key(uint first) {
    vec4 products = vec4(0);
    [[unroll]] for (uint piece = 0; piece < PIECES; piece++) {
        const mat2x4 key = channels_of(cache[first + piece * a.capacity]);
        products += NARROW ? key[0] * query[2 * piece] + key[1] * query[2 * piece + 1]
                           : key[0] * query[piece];
    }
    return products.x + products.y + products.z + products.w;
}

float merged(uint channel) {
    float peak = LOWEST;
    for (uint team = 0; team < TEAMS; team++) {
        peak = max(peak, softmax_by_thread[team * PIECES].x);
    }
    vec2 whole = vec2(0);
    for (uint team = 0; team < TEAMS; team++) {
        const vec2 own = softmax_by_thread[team * PIECES];
        whole +=
            weight_of(own.x, peak) * vec2(sums_by_thread[team * PIECES * WIDTH + channel], own.y);
    }
    return averaged(whole.x, whole.y);
}

void main() {
    const uint row = GROUP / a.heads;
    const uint head = GROUP % a.heads;
    const place at = place_of(row);
    if (!at.is_here) {
        for (uint channel = THREAD; at.is_padding && channel < a.size; channel += THREADS) {
            result[START(OUTPUT) + GROUP * a.size + channel] = 0;
        }
        return;
    }
    load_query(row * a.query_stride + head * a.size, at.position);
    const uint group = head / (a.heads / a.groups);
    const uint team = THREAD / PIECES;
    mat2x4 sums = mat2x4(0);
    float peak = LOWEST;
    float total = 0;
    for (uint first = 0; first <= at.position; first += THREADS) {
        const uint count = min(at.position + 1 - first, THREADS);
        barrier();
        scores[THREAD] = THREAD < count ? score_key(first_key(at, group) + first + THREAD) : LOWEST;
        barrier();
        const uint end = team < TEAMS ? count : 0;
        const float old_peak = peak;
        for (uint key = team; key < end; key += TEAMS) {
            peak = max(peak, scores[key]);
        }
        total *= weight_of(old_peak, peak);
        sums *= weight_of(old_peak, peak);
        const uint values = first_value(at, group) + first * PIECES + THREAD % PIECES;
        /* Four loads in flight; a key past the end has no weight. */
        for (uint key = team; key < end; key += 4 * TEAMS) {
            [[unroll]] for (uint i = 0; i < 4; i++) {
                const uint own = key + i * TEAMS;
                const float weight = masked(weight_of(scores[min(own, end - 1)], peak), own < end);
                total += weight;
                sums += weight * channels_of(cache[values + min(own, end - 1) * PIECES]);
            }
        }
    }
    softmax_by_thread[THREAD] = vec2(peak, total);
    [[unroll]] for (uint i = 0; i < WIDTH; i++) {
        sums_by_thread[THREAD * WIDTH + i] = sums[i / 4][i % 4];
    }
    barrier();
    for (uint channel = THREAD; channel < a.size; channel += THREADS) {
        result[START(OUTPUT) + GROUP * a.size + channel] = merged(channel);
    }
}
