#version 450
/* A thread stores one piece of a new key and value, or several of a very wide head. A workgroup has
 * whole heads, so that in int8 their threads can share the largest magnitudes. Bound by memory. */
#include "cached.glsl"

layout(local_size_x = THREADS) in;

WRITES(uvec4, cache);
WRITES(float, steps);

#include "appending.glsl"

shared uvec2 peaks_by_thread[THREADS];

mat4 key = mat4(0), value = mat4(0);

void load_piece(uint row, uint group, uint piece, uint position) {
    [[unroll]] for (uint i = 0; i < WIDTH; i++) {
        key[i / 4][i % 4] = channel_of(KEY, row, group, piece * WIDTH + i, position);
        value[i / 4][i % 4] = channel_of(VALUE, row, group, piece * WIDTH + i, position);
    }
}

void main() {
    const uint lanes = min(a.pieces, THREADS);
    const uint head = GROUP * (THREADS / lanes) + THREAD / lanes;
    const uint row = head / a.groups;
    const place at = place_of(min(row, a.rows - 1));
    const uint end = THREAD / lanes < THREADS / lanes && row < a.rows && at.is_here ? a.pieces : 0;
    uvec2 peaks = uvec2(0);
    if (TYPE == TYPE_Q8) {
        for (uint piece = THREAD % lanes; piece < end; piece += lanes) {
            load_piece(row, head % a.groups, piece, at.position);
            peaks = max(peaks, uvec2(largest_magnitude(key), largest_magnitude(value)));
        }
        peaks_by_thread[THREAD] = peaks;
        barrier();
        for (uint lane = 0; lane < min(lanes, end); lane++) {
            peaks = max(peaks, peaks_by_thread[THREAD / lanes * lanes + lane]);
        }
    }
    for (uint piece = THREAD % lanes; piece < end; piece += lanes) {
        if (TYPE != TYPE_Q8 || a.pieces > THREADS) {
            load_piece(row, head % a.groups, piece, at.position);
        }
        store_entry(at, head % a.groups, piece, entry_of(key, value, peaks));
    }
}
