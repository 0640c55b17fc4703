/* What the forms of the linear op share.
 *
 * A weight is packed in strips of 8 columns. A strip has a row of 8 numbers for each input, with
 * zeros up to a multiple of DEPTH_UNIT, and then each column's scale for fp16. If the op is gated,
 * each gate's partner is the column after it. */
#define ARGUMENTS linear_arguments
#include "common.glsl"

#include "functions.glsl"

layout(constant_id = 0) const bool NARROW = true;

READS(0, float, x);
READS(1, uvec4, weight);
READS(2, float, bias);
READS(3, float, residual);
WRITES(float, result);

/* Zero outside the matrix. */
float input_at(uint row, uint k) {
    const float value = row < a.rows && k < a.depth ? x[START(0) + row * a.x_stride + k] : 0;
    return NARROW ? rounded(value) : value;
}

mat2x4 weights_at(uint strip, uint k) {
    const uint first = strip * a.strip_pieces;
    if (NARROW) {
        const uvec4 pairs = weight[first + k];
        return mat2x4(widened(pairs.xy), widened(pairs.zw));
    }
    return mat2x4(uintBitsToFloat(weight[first + 2 * k]), uintBitsToFloat(weight[first + 2 * k + 1]));
}

float biased(float sum, uint column) { return a.has_bias != 0 ? sum + bias[START(2) + column] : sum; }

/* The epilogue of the result that starts at `column` of the strips within reach. `partner` is the
 * next column's sum, if gated. */
void finish(uint row, uint column, float sum, float partner) {
    const uint place = (a.first_strip * STRIP + column) >> a.gated;
    if (row >= a.rows || column >= a.strips * STRIP || place >= a.width) {
        return;
    }
    float y = activated(biased(sum, place), a.activation) * a.scale;
    y *= a.gated != 0 ? biased(partner, a.width + place) : 1;
    y += a.has_residual != 0 ? residual[START(3) + row * a.residual_stride + place] : 0;
    result[START(OUTPUT) + row * a.width + place] = y;
}
