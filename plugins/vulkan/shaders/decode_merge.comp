#version 450
/* After cached attention whose keys were split. A thread joins the parts of four outputs. */
#include "cached.glsl"

layout(local_size_x = THREADS) in;

READS(6, vec4, parts);
RESULTS(OUTPUT, result)

void main() {
    const uint quads = a.size / 4;
    if (PLACE >= a.rows * a.heads * quads) {
        return;
    }
    softmax whole = NO_KEYS;
    for (uint part = 0; part < a.parts; part++) {
        const uint first = part_place(0, PLACE / quads, part) / 4;
        whole = joined(whole, softmax(parts[first + quads].x, parts[first + quads].y,
                                      parts[first + PLACE % quads]));
    }
    store_aligned_result(4 * PLACE, averaged(whole.sums, whole.total));
}
