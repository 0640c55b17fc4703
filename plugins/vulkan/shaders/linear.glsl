/* What the forms of the linear op share.
 *
 * A weight is packed in strips of 8 columns. A strip has a row of 8 numbers for each input, with
 * zeros up to a multiple of DEPTH_UNIT, and then each column's scale for fp16, or in int8 its step.
 * If the op is gated, each gate's partner is the column after it. */
#define ARGUMENTS linear_arguments
#include "common.glsl"

#include "functions.glsl"

layout(constant_id = 0) const uint TYPE = TYPE_BF16;
const bool NARROW = TYPE != TYPE_F32; /* x is rounded */

READS(0, float, x);
READS(1, uvec4, weight);
READS(1, uvec2, half_pieces);
READS(1, float, scales);
READS(2, float, bias);
READS(3, float, residual);
WRITES(float, result);

/* A row past the end repeats the last, and its results are never stored. */
uint input_place(uint row, uint k) {
    return START(0) + min(row, a.rows - 1) * a.x_stride + min(k, a.depth - 1);
}
float as_used(float given, uint k) { return masked(NARROW ? rounded(given) : given, k < a.depth); }
float input_at(uint row, uint k) { return as_used(x[input_place(row, k)], k); }

struct weight_row {
    uvec4 pieces[2];
};

weight_row load_weights(uint strip, uint k) {
    if (TYPE == TYPE_Q8) {
        return weight_row(
            uvec4[](uvec4(half_pieces[2 * strip * a.strip_pieces + k], 0, 0), uvec4(0)));
    }
    const uint first = strip * a.strip_pieces + (NARROW ? k : 2 * k);
    return weight_row(uvec4[](weight[first], NARROW ? uvec4(0) : weight[first + 1]));
}

/* Without the steps, which the epilogue applies. */
mat2x4 unpacked(weight_row row) {
    return TYPE == TYPE_Q8 ? mat2x4(bytes_of(row.pieces[0].x), bytes_of(row.pieces[0].y))
           : NARROW        ? mat2x4(widened(row.pieces[0].xy), widened(row.pieces[0].zw))
                           : mat2x4(uintBitsToFloat(row.pieces[0]), uintBitsToFloat(row.pieces[1]));
}

mat2x4 weights_at(uint strip, uint k) { return unpacked(load_weights(strip, k)); }

float biased(float sum, uint column) {
    return a.has_bias != 0 ? sum + bias[START(2) + column] : sum;
}

float finished(uint row, uint place, float sum, float partner) {
    float y = activated(biased(sum, place), a.activation) * a.scale;
    y *= a.gated != 0 ? biased(partner, a.width + place) : 1;
    return y + (a.has_residual != 0 ? residual[START(3) + row * a.residual_stride + place] : 0);
}

/* The epilogue of the result that starts at `column` of the strips within reach. `partner` is the
 * next column's sum, if gated. */
void finish(uint row, uint column, float sum, float partner) {
    const uint place = (a.first_strip * STRIP + column) >> a.gated;
    if (row >= a.rows || column >= a.strips * STRIP || place >= a.width) {
        return;
    }
    const uint own = 4 * (column / STRIP + 1) * a.strip_pieces - STRIP + column % STRIP;
    const vec2 steps = TYPE == TYPE_Q8 ? vec2(scales[own], scales[own + a.gated]) : vec2(1);
    result[START(OUTPUT) + row * a.width + place] =
        finished(row, place, sum * steps.x, partner * steps.y);
}
