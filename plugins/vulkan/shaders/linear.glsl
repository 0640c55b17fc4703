/* What the forms of the linear op share. They also serve matmul, whose b is a weight that is
 * turned.
 *
 * A weight may be packed in strips of 8 columns. A strip has a row of 8 numbers for each input,
 * with zeros up to a multiple of DEPTH_UNIT, and then each column's step, by which its numbers are
 * to be multiplied. bf16 is held as fp16, with a step that is a power of two, so the matrix units
 * take it as it is. Every number within 2⁻²⁸ of its column's largest is then exact.
 *
 * If the op is gated, each gate's partner is the column after it. */
#define ARGUMENTS linear_arguments
#include "common.glsl"

#include "functions.glsl"
#include "numbers.glsl"

layout(constant_id = 0) const uint X_FORM = FORM_ANY;
layout(constant_id = 1) const uint WEIGHT_FORM = FORM_ANY;
layout(constant_id = 2) const bool ROUNDS = false; /* x, to bf16 */

const uint X = 0, WEIGHT = 1; /* the operands */
const bool IS_PACKED = WEIGHT_FORM >= FORM_STRIPS;

NUMBERS(0, x)
READS(0, uvec4, x_pieces);
NUMBERS(1, weight)
READS(1, uvec4, weight_pieces);
NUMBERS(2, bias)
NUMBERS(3, residual)
RESULTS(OUTPUT, result)

uint form_of(uint operand) { return operand == X ? X_FORM : WEIGHT_FORM; }
bool is_turned(uint operand) { return form_of(operand) - FORM_TURNED < 2; }
bool is_bf16(uint operand) {
    return form_of(operand) == FORM_LINES + 1 || form_of(operand) == FORM_TURNED + 1;
}

/* The product that a workgroup has a share of: a matrix of a batch, or a part of the depth. */
uvec3 bases = uvec3(0); /* in x, the weight and the result */
uint first_k, end_k;

void take_product(uint index) {
    first_k = index % a.parts * a.part_depth;
    end_k = min(first_k + a.part_depth, a.depth);
    bases = uvec3(0, 0, index % a.parts * a.rows * a.result_stride);
    index /= a.parts;
    for (int axis = int(a.batch_rank) - 1; axis >= 0; axis--) {
        bases += index % a.batches[axis].x * a.batches[axis].yzw;
        index /= a.batches[axis].x;
    }
}

/* Operands that are not packed */

/* A line past the end repeats the last, and its results are never stored. */
uint place_of(uint operand, uint line, uint k) {
    k = min(k, end_k - 1);
    if (operand == X) {
        return bases.x + min(line, a.rows - 1) * a.strides.x + k * a.strides.y;
    }
    line = min(line, a.columns - 1);
    line = WEIGHT_FORM == FORM_ANY && a.gated != 0 ? line / 2 + line % 2 * a.width : line;
    return bases.y + line * a.strides.z + k * a.strides.w;
}

float loaded_at(uint operand, uint line, uint k) {
    return operand == X ? x_at(place_of(X, line, k)) : weight_at(place_of(WEIGHT, line, k));
}

float input_at(uint row, uint k) {
    const float given = loaded_at(X, row, k);
    return masked(ROUNDS ? rounded(given) : given, k < end_k);
}

/* The bits of four numbers: of neighbouring lines if the operand is turned, and else along a line.
 * Nothing is made of them yet, so that the load need not be waited for. */
uvec4 load_four(uint operand, uint line, uint k) {
    if (form_of(operand) == FORM_ANY) {
        return floatBitsToUint(vec4(loaded_at(operand, line, k), loaded_at(operand, line, k + 1),
                                    loaded_at(operand, line, k + 2),
                                    loaded_at(operand, line, k + 3)));
    }
    const uint at = (START(operand) + place_of(operand, line, k)) / 4;
    if (is_bf16(operand)) {
        return uvec4(operand == X ? x_pairs[at] : weight_pairs[at], 0, 0);
    }
    return operand == X ? x_pieces[at] : weight_pieces[at];
}

/* With zeros past the end of the depth */
uvec4 within_depth(uint operand, uvec4 bits, uint k) {
    return bits &
           -uvec4(form_of(operand) == FORM_ANY ? first_of_four(int(end_k - k)) : bvec4(k < end_k));
}

/* Those four as they are multiplied */
vec4 four_of(uint operand, uvec4 bits) {
    const vec4 given = is_bf16(operand) ? widened(bits.xy) : uintBitsToFloat(bits);
    return ROUNDS && operand == X && !is_bf16(X) ? rounded(given) : given;
}

/* Packed weights */

struct octet {
    uvec4 low, high;
};

octet load_weights(uint strip, uint k) {
    const uint first = min(strip, a.strips - 1) * a.strip_pieces;
    if (WEIGHT_FORM == FORM_STRIPS + 2) {
        return octet(uvec4(weight_pairs[2 * first + k], 0, 0), uvec4(0));
    }
    return WEIGHT_FORM == FORM_STRIPS + 1
               ? octet(weight_pieces[first + k], uvec4(0))
               : octet(weight_pieces[first + 2 * k], weight_pieces[first + 2 * k + 1]);
}

/* Without the steps */
mat2x4 unpacked(octet row) {
    if (WEIGHT_FORM == FORM_STRIPS + 2) {
        return mat2x4(bytes_of(row.low.x), bytes_of(row.low.y));
    }
    return WEIGHT_FORM == FORM_STRIPS + 1
               ? mat2x4(unpackHalf2x16(row.low.x), unpackHalf2x16(row.low.y),
                        unpackHalf2x16(row.low.z), unpackHalf2x16(row.low.w))
               : mat2x4(uintBitsToFloat(row.low), uintBitsToFloat(row.high));
}

mat2x4 steps_of(uint strip) {
    const uint end = (min(strip, a.strips - 1) + 1) * a.strip_pieces;
    return IS_PACKED ? mat2x4(uintBitsToFloat(weight_pieces[end - 2]),
                              uintBitsToFloat(weight_pieces[end - 1]))
                     : mat2x4(vec4(1), vec4(1));
}

/* The epilogue takes a strip's sums in one row. They give two quads of the result, or one if gated.
 */

struct epilogue {
    uint column; /* of the result */
    ivec2 counts;
    mat2x4 steps, biases; /* the second biases are the partners', if gated */
};

epilogue epilogue_of(uint strip) {
    const uint column = (a.first_strip + strip) * STRIP >> a.gated;
    const int count = strip < a.strips ? int(a.width - column) : 0;
    const int biased = a.has_bias != 0 ? count : 0;
    return epilogue(
        column, ivec2(count, a.gated != 0 ? 0 : count - 4), steps_of(strip),
        mat2x4(bias_quad(column, biased), bias_quad(column + (a.gated != 0 ? a.width : 4),
                                                    a.gated != 0 ? biased : biased - 4)));
}

uint result_place(epilogue then, uint row) { return bases.z + row * a.result_stride + then.column; }
uint residual_place(uint row, uint column) { return bases.z + row * a.residual_stride + column; }

void finish(epilogue then, uint row, mat2x4 sums) {
    sums = matrixCompMult(sums, then.steps);
    sums = then.biases +
           (a.gated != 0 ? mat2x4(sums[0].xz, sums[1].xz, sums[0].yw, sums[1].yw) : sums);
    /* A loop, so that the activations' code is there once */
    [[dont_unroll]] for (uint i = 0; i < 8 && row < a.rows && then.counts.x > 0; i += 4) {
        vec4 y = IS_NARROW(OUTPUT) != 0 ? roughly_activated(sums[0], a.activation)
                                        : activated(sums[0], a.activation);
        y *= a.gated != 0 ? a.scale * sums[1] : vec4(a.scale);
        y += residual_quad(residual_place(row, then.column + i),
                           a.has_residual != 0 ? then.counts.x : 0);
        store_result(result_place(then, row) + i, y, then.counts.x);
        sums[0] = sums[1];
        then.counts.x = then.counts.y;
    }
}

/* Gives the first row and column of the workgroup's tile. Workgroups that run together make a
 * square of tiles, whose operands the cache can hold. */
uvec2 take_tile(uint side) {
    const uint BAND = 8;
    const uvec2 tiles = uvec2(divide_up(a.rows, side), divide_up(a.strips * STRIP, side));
    take_product(GROUP / (tiles.x * tiles.y));
    const uint tile = GROUP % (tiles.x * tiles.y);
    const uint top = tile / (BAND * tiles.y) * BAND;
    const uint height = min(BAND, tiles.x - top);
    const uint within = tile % (BAND * tiles.y);
    return uvec2(top + within % height, within / height) * side;
}
