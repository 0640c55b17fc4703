#version 450
#include "rows.glsl"

READS(1, uint, picks);
RESULTS(OUTPUT, result)

void main() {
    const quad at = own_quad();
    const uint pick = picks[START(1) + min(at.row, a.rows - 1) * a.strides[1]];
    const quad source = quad(pick, at.column, pick < a.table_rows ? at.count : 0);
    STORE(result, at, LOAD(x, 0, source));
}
