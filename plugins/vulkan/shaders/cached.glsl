/* Cached attention. A head is held as 16-byte pieces, padded with zeros. For each slot and group,
 * the keys lie [pieces, capacity] and then the values [capacity, pieces], so that neighbouring
 * threads read neighbouring pieces of both. In int8, each key's step and then each value's follow.
 * A dispatch sees only some slots, and passes over other rows. */
#define ARGUMENTS cached_arguments
#include "common.glsl"

#include "numbers.glsl"
#include "online.glsl"

layout(constant_id = 0) const uint TYPE = TYPE_BF16;
const uint WIDTH = TYPE == TYPE_Q8 ? 16 : TYPE == TYPE_BF16 ? 8 : 4; /* channels in a piece */

const uint QUERY = 0, KEY = 1, VALUE = 2;

NUMBERS(QUERY, query)
NUMBERS(KEY, key)
NUMBERS(VALUE, value)
READS(3, uint, slots);
READS(4, uint, positions);
NUMBERS(5, table)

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

/* Where the keys are split, each part leaves its sums, and then its peak and its total, in a quad.
 */
uint part_place(uint row, uint head, uint part) {
    return ((row * a.heads + head) * a.parts + part) * (a.size + 4);
}

uint head_start(uint operand, uint row, uint head) {
    return row * uvec3(a.query_stride, a.key_stride, a.value_stride)[operand] + head * a.size;
}

float given_at(uint operand, uint at) {
    return operand == QUERY ? query_at(at) : operand == KEY ? key_at(at) : value_at(at);
}

/* A channel of a new row, turned unless it is a value's; zero past the head's end. */
float channel_of(uint operand, uint row, uint head, uint channel, uint position) {
    if (channel >= a.size) {
        return 0;
    }
    const uint first = head_start(operand, row, head);
    const float own = given_at(operand, first + channel);
    if (operand == VALUE || a.has_table == 0) {
        return own;
    }
    const uint middle = a.size / 2;
    const uint low = channel % middle;
    const uint angle = position * a.table_stride + low;
    const float partner = given_at(operand, first + (channel < middle ? low + middle : low));
    return own * table_at(angle) +
           (channel < middle ? -partner : partner) * table_at(angle + middle);
}

/* The rows from `row` on that go on from it in its slot, up to `most`. */
uint count_run(uint row, uint most, place at) {
    uint count = 1;
    for (; count < most; count++) {
        const place next = place_of(row + count);
        if (!next.is_here || next.slot != at.slot || next.position != at.position + count) {
            break;
        }
    }
    return count;
}

/* The first WIDTH of these, without the step. */
mat4 channels_of(uvec4 piece) {
    return TYPE == TYPE_Q8
               ? mat4(bytes_of(piece.x), bytes_of(piece.y), bytes_of(piece.z), bytes_of(piece.w))
           : TYPE == TYPE_BF16 ? mat4(widened(piece.xy), widened(piece.zw), vec4(0), vec4(0))
                               : mat4(uintBitsToFloat(piece), vec4(0), vec4(0), vec4(0));
}
