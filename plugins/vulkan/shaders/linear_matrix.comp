#version 450
/* bf16 products on the matrix units, through VK_KHR_cooperative_matrix in fp16 with f32 sums. A
 * workgroup of four subgroups makes 64×64 sums, from slices 32 deep in shared memory.
 *
 * fp16 has more digits than bf16 but a narrow range, so each row and column is scaled by a power of
 * two. Every number within 2⁻²⁸ of its row's or column's largest is then exact. */
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#include "linear.glsl"

layout(local_size_x_id = 1) in;
layout(constant_id = 2) const uint M = 16;
layout(constant_id = 3) const uint N = 16;
layout(constant_id = 4) const uint K = 16;

READS(4, float, row_scales);

#define MATRIX(type, rows, columns, use)                                                           \
    coopmat<type, gl_ScopeSubgroup, rows, columns, gl_MatrixUse##use>
const uint DOWN = 32 / M;
const uint ACROSS = 32 / N;

/* Eight numbers a piece, and a spare piece a row against bank conflicts */
const uint LEFT_PITCH = DEPTH_UNIT / 8 + 1;
const uint RIGHT_PITCH = TILE / 8 + 1;
shared uvec4 left[TILE * LEFT_PITCH], right[DEPTH_UNIT * RIGHT_PITCH];
shared float totals[TILE * TILE];

mat2x4 column_scales(uint strip) {
    const uint end = (strip + 1) * a.strip_pieces;
    return mat2x4(uintBitsToFloat(weight[end - 2]), uintBitsToFloat(weight[end - 1]));
}

float row_scale(uint row) { return row_scales[START(4) + min(row, a.rows - 1)]; }
float inverse_of(float power) { return uintBitsToFloat(0x7F000000u - floatBitsToUint(power)); }

uvec4 as_halves(mat2x4 values) {
    return uvec4(packHalf2x16(values[0].xy), packHalf2x16(values[0].zw), packHalf2x16(values[1].xy),
                 packHalf2x16(values[1].zw));
}

void stage_slice(uint top, uint first_strip, uint begin) {
    for (uint i = THREAD; i < TILE * DEPTH_UNIT / 8; i += gl_WorkGroupSize.x) {
        mat2x4 values;
        [[unroll]] for (uint j = 0; j < 8; j++) {
            values[j / 4][j % 4] = input_at(top + i / 4, begin + i % 4 * 8 + j);
        }
        left[i / 4 * LEFT_PITCH + i % 4] = as_halves(values * row_scale(top + i / 4));
        const uint strip = min(first_strip + i / DEPTH_UNIT, a.strips - 1);
        values = matrixCompMult(weights_at(strip, begin + i % DEPTH_UNIT), column_scales(strip));
        right[i % DEPTH_UNIT * RIGHT_PITCH + i / DEPTH_UNIT] = as_halves(values);
    }
}

void main() {
    const uint top = GROUP % divide_up(a.rows, TILE) * TILE;
    const uint side = GROUP / divide_up(a.rows, TILE) * TILE;
    const uint own_row = gl_SubgroupID / 2 * 32;
    const uint own_column = gl_SubgroupID % 2 * 32;
    MATRIX(float, M, N, Accumulator) sums[DOWN * ACROSS];
    [[unroll]] for (uint i = 0; i < DOWN * ACROSS; i++) {
        sums[i] = MATRIX(float, M, N, Accumulator)(0);
    }
    for (uint begin = 0; begin < a.depth; begin += DEPTH_UNIT) {
        stage_slice(top, side / STRIP, begin);
        barrier();
        [[unroll]] for (uint k = 0; k < DEPTH_UNIT; k += K) {
            MATRIX(float16_t, K, N, B) columns[ACROSS];
            [[unroll]] for (uint j = 0; j < ACROSS; j++) {
                coopMatLoad(columns[j], right, k * RIGHT_PITCH + (own_column + j * N) / 8,
                            RIGHT_PITCH, gl_CooperativeMatrixLayoutRowMajor);
            }
            [[unroll]] for (uint i = 0; i < DOWN; i++) {
                MATRIX(float16_t, M, K, A) rows;
                coopMatLoad(rows, left, (own_row + i * M) * LEFT_PITCH + k / 8, LEFT_PITCH,
                            gl_CooperativeMatrixLayoutRowMajor);
                [[unroll]] for (uint j = 0; j < ACROSS; j++) {
                    sums[i * ACROSS + j] = coopMatMulAdd(rows, columns[j], sums[i * ACROSS + j]);
                }
            }
        }
        barrier();
    }
    [[unroll]] for (uint i = 0; i < DOWN * ACROSS; i++) {
        coopMatStore(sums[i], totals,
                     (own_row + i / ACROSS * M) * TILE + own_column + i % ACROSS * N, TILE,
                     gl_CooperativeMatrixLayoutRowMajor);
    }
    barrier();
    for (uint at = THREAD << a.gated; at < TILE * TILE; at += gl_WorkGroupSize.x << a.gated) {
        const uint column = side + at % TILE;
        const vec4 scales = column_scales(min(column / STRIP, a.strips - 1))[at / 4 % 2];
        precise vec2 pair = vec2(totals[at], totals[at | 1]) *
                            vec2(inverse_of(scales[at % 4]), inverse_of(scales[at % 4 | 1]));
        pair *= inverse_of(row_scale(top + at / TILE));
        finish(top + at / TILE, column, pair.x, pair.y);
    }
}
