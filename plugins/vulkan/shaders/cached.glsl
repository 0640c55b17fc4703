/* Cached attention. A head is held as 16-byte pieces, padded with zeros. For each slot and group,
 * the keys lie [pieces, capacity] and then the values [capacity, pieces], so that neighbouring
 * threads read neighbouring pieces of both. In int8, each key's step and then each value's follow.
 * A dispatch sees only some slots, and passes over other rows. */
#define ARGUMENTS cached_arguments
#include "common.glsl"

#include "online.glsl"

layout(local_size_x = THREADS) in;
layout(constant_id = 0) const uint TYPE = TYPE_BF16;
const uint WIDTH = TYPE == TYPE_Q8 ? 16 : TYPE == TYPE_BF16 ? 8 : 4; /* channels in a piece */

READS(0, float, heads); /* the queries, or the new keys */
READS(3, uint, slots);
READS(4, uint, positions);
READS(5, float, table);

struct place {
    uint slot; /* among those within reach */
    uint position;
    bool is_here;
    bool is_padding; /* only for the first dispatch, which gives it its zeros */
};

place place_of(uint row) {
    const uint slot = slots[START(3) + row * a.slot_stride];
    const uint position = positions[START(4) + row * a.position_stride];
    const bool is_real = slot < a.slot_count && position < a.capacity;
    return place(slot - a.first_slot, position, is_real && slot - a.first_slot < a.slots,
                 !is_real && a.first_slot == 0);
}

uint first_key(place at, uint group) { return (at.slot * a.groups + group) * a.group_pieces; }
uint first_value(place at, uint group) { return first_key(at, group) + a.capacity * a.pieces; }

/* In floats. The values' steps start `capacity` later. */
uint first_step(place at, uint group) {
    return 4 * (first_key(at, group) + 2 * a.capacity * a.pieces);
}

/* A channel of the head that starts at `first`, turned; zero past the head's end. */
float turned(uint first, uint channel, uint position) {
    if (channel >= a.size) {
        return 0;
    }
    const float value = heads[START(0) + first + channel];
    if (a.has_table == 0) {
        return value;
    }
    const uint middle = a.size / 2;
    const uint low = channel % middle;
    const uint angle = START(5) + position * a.table_stride + low;
    const float partner = heads[START(0) + first + (channel < middle ? low + middle : low)];
    return value * table[angle] + (channel < middle ? -partner : partner) * table[angle + middle];
}

/* The first WIDTH of these, without the step. */
mat4 channels_of(uvec4 piece) {
    return TYPE == TYPE_Q8
               ? mat4(bytes_of(piece.x), bytes_of(piece.y), bytes_of(piece.z), bytes_of(piece.w))
           : TYPE == TYPE_BF16 ? mat4(widened(piece.xy), widened(piece.zw), vec4(0), vec4(0))
                               : mat4(uintBitsToFloat(piece), vec4(0), vec4(0), vec4(0));
}
