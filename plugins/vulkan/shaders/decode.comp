#version 450
/* A workgroup serves one head of a tile of rows, after the append. The rows of one slot share a
 * pass, 64 keys at a time. A thread scores a key; then teams of PIECES threads share out the
 * values, each with its own online softmax, and are merged at the end. Bound by memory: a pass
 * reads each cached byte once, 16 at a time. */
#include "cached.glsl"

layout(local_size_x = THREADS) in;
layout(constant_id = 1) const uint PIECES = 8;
layout(constant_id = 2) const uint QUERIES = 1; /* the most rows in a tile */
const uint TEAMS = THREADS / PIECES;

READS(6, uvec4, cache);
READS(6, float, steps);
RESULTS(OUTPUT, result)

float step_at(uint place) { return TYPE == TYPE_Q8 ? steps[place] : 1; }

#define EACH_QUERY(q) [[unroll]] for (uint q = 0; q < QUERIES; q++)

const uint QUADS = PIECES * WIDTH / 4; /* in a query */

/* Loads in flight. Each is used once a query, so with several there are fewer, or the shader would
 * take seconds to compile. */
const uint KEY_LOADS = QUERIES == 1 ? PIECES : PIECES % 2 == 0 ? 2 : 1;
const uint VALUE_LOADS = QUERIES == 1 ? 4 : 2;

shared vec4 queries[QUERIES * QUADS], sums_by_thread[THREADS * WIDTH / 4];
shared float scores[QUERIES * THREADS];
shared vec2 softmax_by_thread[THREADS];

/* Those past `count` repeat the last. */
void load_queries(uint row, uint count, uint head, uint position) {
    for (uint quad = THREAD; quad < QUERIES * QUADS; quad += THREADS) {
        const uint q = min(quad / QUADS, count - 1);
        vec4 some;
        [[unroll]] for (uint i = 0; i < 4; i++) {
            some[i] = channel_of(QUERY, row + q, head, quad % QUADS * 4 + i, position + q);
        }
        queries[quad] = some * (a.scale * LOG2_E);
    }
}

/* Query q sees the key if it is at most q positions past the first query. */
void score_key(uint first, float step, int past) {
    vec4 products[QUERIES];
    EACH_QUERY(q) { products[q] = vec4(0); }
    [[dont_unroll]] for (uint some = 0; some < PIECES; some += KEY_LOADS) {
        [[unroll]] for (uint i = 0; i < KEY_LOADS; i++) {
            const uint piece = some + i;
            const mat4 key = channels_of(cache[first + piece * a.capacity]);
            EACH_QUERY(q) {
                const uint quad = q * QUADS + piece * WIDTH / 4;
                [[unroll]] for (uint j = 0; j < WIDTH / 4; j++) {
                    products[q] += key[j] * queries[quad + j];
                }
            }
        }
    }
    EACH_QUERY(q) {
        const float score = products[q].x + products[q].y + products[q].z + products[q].w;
        scores[q * THREADS + THREAD] = past <= int(q) ? score * step : LOWEST;
    }
}

vec4 merged(uint quad) {
    float peak = LOWEST;
    for (uint team = 0; team < TEAMS; team++) {
        peak = max(peak, softmax_by_thread[team * PIECES].x);
    }
    vec4 sums = vec4(0);
    float total = 0;
    for (uint team = 0; team < TEAMS; team++) {
        const vec2 own = softmax_by_thread[team * PIECES];
        sums += weight_of(own.x, peak) * sums_by_thread[team * QUADS + quad];
        total += weight_of(own.x, peak) * own.y;
    }
    return averaged(sums, total);
}

void conclude(uint first, mat4 sums, vec2 softmax) {
    softmax_by_thread[THREAD] = softmax;
    [[unroll]] for (uint i = 0; i < WIDTH / 4; i++) {
        sums_by_thread[THREAD * WIDTH / 4 + i] = sums[i];
    }
    barrier();
    for (uint channel = 4 * THREAD; channel < a.size; channel += 4 * THREADS) {
        store_result(first + channel, merged(channel / 4), int(a.size - channel));
    }
    if (QUERIES > 1) {
        barrier();
    }
}

/* Serves up to `most` rows of one slot from `row` on, and returns how many. */
uint attend(uint row, uint most, uint head) {
    const uint first_result = (row * a.heads + head) * a.size;
    const place at = place_of(row);
    if (!at.is_here) {
        for (uint channel = 4 * THREAD; at.is_padding && channel < a.size; channel += 4 * THREADS) {
            store_result(first_result + channel, vec4(0), int(a.size - channel));
        }
        return 1;
    }
    const uint rows = QUERIES > 1 ? count_run(row, most, at) : 1;
    load_queries(row, rows, head, at.position);
    const uint group = head / (a.heads / a.groups);
    const uint team = THREAD / PIECES;
    mat4 sums[QUERIES];
    float peak[QUERIES], total[QUERIES];
    EACH_QUERY(q) {
        sums[q] = mat4(0);
        peak[q] = LOWEST;
        total[q] = 0;
    }
    for (uint first = 0; first < at.position + rows; first += THREADS) {
        const uint count = min(at.position + rows - first, THREADS);
        barrier();
        if (THREAD < count) {
            score_key(first_key(at, group) + first + THREAD,
                      step_at(first_step(at, group) + first + THREAD),
                      int(first + THREAD - at.position));
        }
        barrier();
        const uint end = team < TEAMS ? count : 0;
        float old_peak[QUERIES];
        EACH_QUERY(q) { old_peak[q] = peak[q]; }
        for (uint key = team; key < end; key += TEAMS) {
            EACH_QUERY(q) { peak[q] = max(peak[q], scores[q * THREADS + key]); }
        }
        EACH_QUERY(q) {
            total[q] *= weight_of(old_peak[q], peak[q]);
            sums[q] *= weight_of(old_peak[q], peak[q]);
        }
        const uint values = first_value(at, group) + first * PIECES + THREAD % PIECES;
        /* A key past the end has no weight. */
        for (uint key = team; key < end; key += VALUE_LOADS * TEAMS) {
            [[unroll]] for (uint i = 0; i < VALUE_LOADS; i++) {
                const uint own = min(key + i * TEAMS, end - 1);
                const mat4 value = channels_of(cache[values + own * PIECES]);
                const float step = step_at(first_step(at, group) + a.capacity + first + own);
                EACH_QUERY(q) {
                    const float weight = masked(weight_of(scores[q * THREADS + own], peak[q]),
                                                key + i * TEAMS < end);
                    total[q] += weight;
                    sums[q] += weight * step * value;
                }
            }
        }
    }
    /* Each query moves to the front in turn, so that none is indexed by a variable. */
    for (uint done = 0; done < rows; done++) {
        conclude(first_result + done * a.heads * a.size, sums[0], vec2(peak[0], total[0]));
        [[unroll]] for (uint q = 1; q < QUERIES; q++) {
            sums[q - 1] = sums[q];
            peak[q - 1] = peak[q];
            total[q - 1] = total[q];
        }
    }
    return rows;
}

void main() {
    const uint head = GROUP % a.heads;
    if (QUERIES == 1) {
        attend(GROUP / a.heads, 1, head);
        return;
    }
    const uint first = GROUP / a.heads * a.tile;
    const uint end = min(first + a.tile, a.rows);
    for (uint row = first; row < end;) {
        row += attend(row, end - row, head);
    }
}
