#version 450
/* A workgroup of 128 threads takes 64 queries of one sequence and head, and passes over its keys 32
 * at a time. Both products go 32 deep through shared memory, 4×4 sums a thread, so any head size
 * takes the same 15 kB. It makes SLICES × 32 channels of the result. Bound by the multipliers. */
#include "packed.glsl"

layout(local_size_x = 2 * THREADS) in;
layout(constant_id = 0) const uint SLICES = 1;

/* Queries and keys by channel; then weights and values by key */
shared vec4 left[KEY_TILE][QUERY_TILE / 4 + 1], right[KEY_TILE][KEY_TILE / 4 + 1];
shared vec4 parts[QUERY_TILE / 4][KEY_TILE / 4];

#define DOWN (THREAD / 8)
#define ACROSS (THREAD % 8)

/* A vector of the result holds four queries. */
mat4 multiply_tiles(mat4 sums) {
    barrier();
    [[dont_unroll]] for (uint first = 0; first < KEY_TILE; first += 4) {
        [[unroll]] for (uint i = 0; i < 4; i++) {
            sums += outerProduct(left[first + i][DOWN], right[first + i][ACROSS]);
        }
    }
    barrier();
    return sums;
}

mat4 score_tile(sequence own, int top, int first_key, uint head) {
    mat4 scores = mat4(0);
    for (uint begin = 0; begin < a.size; begin += KEY_TILE) {
        const uint channel = THREAD % KEY_TILE;
        [[dont_unroll]] for (int quad = int(THREAD / KEY_TILE); quad < QUERY_TILE / 4; quad += 4) {
            vec4 some, others;
            [[unroll]] for (int i = 0; i < 4; i++) {
                some[i] = query_at(own, top + 4 * quad + i, head, begin + channel);
            }
            left[channel][quad] = some;
            if (quad < KEY_TILE / 4) {
                [[unroll]] for (int i = 0; i < 4; i++) {
                    others[i] =
                        key_at(own, first_key + 4 * quad + i, group_of(head), begin + channel);
                }
                right[channel][quad] = others;
            }
        }
        scores = multiply_tiles(scores);
    }
    [[unroll]] for (int i = 0; i < 16; i++) {
        scores[i / 4][i % 4] =
            score_of(own, top + int(4 * DOWN) + i % 4, first_key + int(4 * ACROSS) + i / 4, head,
                     scores[i / 4][i % 4]);
    }
    return scores;
}

void stage_values(sequence own, int first_key, uint head, uint first_channel) {
    [[dont_unroll]] for (uint part = 0; part < KEY_TILE; part += 16) {
        vec4 some;
        [[unroll]] for (uint i = 0; i < 4; i++) {
            some[i] = value_at(own, first_key + int(part + DOWN), group_of(head),
                               first_channel + 4 * ACROSS + i);
        }
        right[part + DOWN][ACROSS] = some;
    }
}

void main() {
    const uint passes = divide_up(a.value_size, SLICES * KEY_TILE);
    const uint first_channel = GROUP % passes * SLICES * KEY_TILE;
    const uint head = GROUP / passes % a.heads;
    const int block = int(GROUP / passes / a.heads);
    const sequence own = find_sequence(block, int(QUERY_TILE), 1);
    const int top = (block - own.first_query / int(QUERY_TILE) - own.number) * int(QUERY_TILE);
    if (top >= own.queries) {
        return;
    }
    mat4 sums[SLICES];
    [[unroll]] for (uint slice = 0; slice < SLICES; slice++) { sums[slice] = mat4(0); }
    vec4 peak = vec4(LOWEST);
    vec4 total = vec4(0); /* of this thread's keys */
    for (int first = 0; first < keys_of(own, top + int(QUERY_TILE) - 1); first += int(KEY_TILE)) {
        const mat4 scores = score_tile(own, top, first, head);
        parts[DOWN][ACROSS] = max(max(scores[0], scores[1]), max(scores[2], scores[3]));
        barrier();
        const vec4 old_peak = peak;
        [[unroll]] for (uint i = 0; i < 8; i++) { peak = max(peak, parts[DOWN][i]); }
        const vec4 fading = weight_of(old_peak, peak);
        total *= fading;
        [[unroll]] for (uint i = 0; i < 4; i++) {
            const vec4 weights = weight_of(scores[i], peak);
            left[4 * ACROSS + i][DOWN] = weights;
            total += weights;
        }
        [[unroll]] for (uint slice = 0; slice < SLICES; slice++) {
            stage_values(own, first, head, first_channel + slice * KEY_TILE);
            sums[slice] =
                multiply_tiles(matrixCompMult(sums[slice], mat4(fading, fading, fading, fading)));
        }
    }
    parts[DOWN][ACROSS] = total;
    barrier();
    total = vec4(0);
    [[unroll]] for (uint i = 0; i < 8; i++) { total += parts[DOWN][i]; }
    /* Through shared memory, so that the stores are adjacent and their loop is short. */
    [[unroll]] for (uint slice = 0; slice < SLICES; slice++) {
        [[unroll]] for (uint i = 0; i < 4; i++) {
            const vec4 some = sums[slice][i];
            left[4 * ACROSS + i][DOWN] = vec4(averaged(some.x, total.x), averaged(some.y, total.y),
                                              averaged(some.z, total.z), averaged(some.w, total.w));
        }
        barrier();
        const uint channel = THREAD % KEY_TILE;
        [[dont_unroll]] for (uint query = THREAD / KEY_TILE; query < QUERY_TILE; query += 4) {
            store(own, top + int(query), head, first_channel + slice * KEY_TILE + channel,
                  left[channel][query / 4][query % 4]);
        }
        barrier();
    }
}
