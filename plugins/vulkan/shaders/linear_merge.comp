#version 450
/* After a product that was split along its depth. x is the parts' sums, [parts, rows, strips × 8],
 * and a thread finishes one strip in one row. Bound by memory. */
#include "linear.glsl"

layout(local_size_x = THREADS) in;

void main() {
    const uint count = a.rows * a.strips;
    mat2x4 sums = mat2x4(0);
    for (uint part = 0; part < a.parts && PLACE < count; part++) {
        const uint first = 2 * (part * count + PLACE);
        sums += mat2x4(uintBitsToFloat(x_pieces[first]), uintBitsToFloat(x_pieces[first + 1]));
    }
    finish(epilogue_of(PLACE % a.strips), PLACE / a.strips, sums);
}
