#version 450
/* bf16 products on the matrix units, through VK_KHR_cooperative_matrix in fp16 with f32 sums. A
 * workgroup of four subgroups makes SIDE × SIDE sums, from slices 32 deep in shared memory. The
 * next slice is on its way to registers meanwhile.
 *
 * fp16 has more digits than bf16 but a narrow range, so each row and column is scaled by a power of
 * two. Every number within 2⁻²⁸ of its row's or column's largest is then exact. x comes as
 * row_halves.comp leaves it. */
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#include "linear.glsl"

layout(local_size_x_id = 1) in;
layout(constant_id = 2) const uint M = 16;
layout(constant_id = 3) const uint N = 16;
layout(constant_id = 4) const uint K = 16;
layout(constant_id = 5) const uint SIDE = 128;

READS(4, uvec4, halves);

#define MATRIX(type, rows, columns, use)                                                           \
    coopmat<type, gl_ScopeSubgroup, rows, columns, gl_MatrixUse##use>
const uint DOWN = SIDE / 2 / M;
const uint ACROSS = SIDE / 2 / N;
const uint TEAM = gl_WorkGroupSize.x;
const uint LOADS = SIDE * DEPTH_UNIT / 8 / TEAM; /* of each operand, by a thread for a slice */
const uint SHARERS = DEPTH_UNIT / LOADS;         /* of a strip */

/* Eight numbers a piece, and a spare piece a row against bank conflicts. The sums later pass
 * through the same memory, M rows of each subgroup at a time. */
const uint LEFT_PITCH = DEPTH_UNIT / 8 + 1;
const uint RIGHT_PITCH = SIDE / 8 + 1;
const uint RIGHT = SIDE * LEFT_PITCH;
const uint SUMS_PITCH = SIDE / 4 + 1;
shared uvec4 pieces[RIGHT + DEPTH_UNIT * RIGHT_PITCH];

uint row_pieces() { return divide_up(a.depth, DEPTH_UNIT) * (DEPTH_UNIT / 8) + 1; }

mat2x4 column_scales(uint strip) {
    const uint end = (min(strip, a.strips - 1) + 1) * a.strip_pieces;
    return mat2x4(uintBitsToFloat(weight[end - 2]), uintBitsToFloat(weight[end - 1]));
}

uvec4 as_halves(weight_row row, mat2x4 factors) {
    const vec4 low = unpacked(row)[0] * (TYPE == TYPE_Q8 ? vec4(1) : factors[0]);
    const vec4 high = unpacked(row)[1] * (TYPE == TYPE_Q8 ? vec4(1) : factors[1]);
    return uvec4(packHalf2x16(low.xy), packHalf2x16(low.zw), packHalf2x16(high.xy),
                 packHalf2x16(high.zw));
}

/* All its loads come before its stores, so that they wait together. */
void finish_four(uint row, uint column, vec4 sums) {
    const uint place = (a.first_strip * STRIP + column) >> a.gated;
    if (row >= a.rows || column >= a.strips * STRIP) {
        return;
    }
    vec4 y;
    [[unroll]] for (uint i = 0; i < 4; i++) {
        y[i] = finished(row, min(place + (i >> a.gated), a.width - 1), sums[i], sums[i | 1]);
    }
    [[unroll]] for (uint i = 0; i < 4; i++) {
        if ((i & a.gated) == 0 && place + (i >> a.gated) < a.width) {
            result[START(OUTPUT) + row * a.width + place + (i >> a.gated)] = y[i];
        }
    }
}

/* A thread keeps to one run of four columns. */
void finish_rows(uint top, uint side) {
    const uint across = min(TEAM, SIDE / 4);
    for (uint piece = THREAD % across; piece < SIDE / 4; piece += across) {
        const uint column = side + 4 * piece;
        const vec4 own = column_scales(column / STRIP)[piece % 2];
        const vec4 inverses =
            TYPE == TYPE_Q8 ? own : uintBitsToFloat(0x7F000000u - floatBitsToUint(own));
        for (uint i = THREAD / across; i < 2 * M; i += TEAM / across) {
            const uint row = top + i / M * (SIDE / 2) + i % M;
            precise vec4 sums = uintBitsToFloat(pieces[i * SUMS_PITCH + piece]) * inverses;
            sums *= uintBitsToFloat(halves[(min(row, a.rows - 1) + 1) * row_pieces() - 1].x);
            finish_four(row, column, sums);
        }
    }
}

void main() {
    /* Workgroups that run together make a square of tiles, whose operands the cache can hold. */
    const uint BAND = 8;
    const uint band_size = BAND * divide_up(a.strips * STRIP, SIDE);
    const uint height = min(BAND, divide_up(a.rows, SIDE) - GROUP / band_size * BAND);
    const uint top = (GROUP / band_size * BAND + GROUP % band_size % height) * SIDE;
    const uint side = GROUP % band_size / height * SIDE;
    const uint own_row = gl_SubgroupID / 2 * (SIDE / 2);
    const uint own_column = gl_SubgroupID % 2 * (SIDE / 2);

    const uint strip = min(side / STRIP + THREAD / SHARERS, a.strips - 1);
    const mat2x4 factors = column_scales(strip);
    uint first_input[LOADS];
    uvec4 inputs[LOADS];
    weight_row weights[LOADS];
    [[unroll]] for (uint i = 0; i < LOADS; i++) {
        first_input[i] = min(top + (THREAD + i * TEAM) / 4, a.rows - 1) * row_pieces() + THREAD % 4;
        inputs[i] = halves[first_input[i]];
        weights[i] = load_weights(strip, THREAD % SHARERS + i * SHARERS);
    }
    MATRIX(float, M, N, Accumulator) sums[DOWN * ACROSS];
    [[unroll]] for (uint i = 0; i < DOWN * ACROSS; i++) {
        sums[i] = MATRIX(float, M, N, Accumulator)(0);
    }
    for (uint begin = 0; begin < a.depth; begin += DEPTH_UNIT) {
        [[unroll]] for (uint i = 0; i < LOADS; i++) {
            pieces[(THREAD + i * TEAM) / 4 * LEFT_PITCH + THREAD % 4] = inputs[i];
            pieces[RIGHT + (THREAD % SHARERS + i * SHARERS) * RIGHT_PITCH + THREAD / SHARERS] =
                as_halves(weights[i], factors);
        }
        barrier();
        const uint next = begin + DEPTH_UNIT < a.depth ? begin + DEPTH_UNIT : begin;
        [[unroll]] for (uint i = 0; i < LOADS; i++) {
            inputs[i] = halves[first_input[i] + next / 8];
            weights[i] = load_weights(strip, THREAD % SHARERS + i * SHARERS + next);
        }
        [[unroll]] for (uint k = 0; k < DEPTH_UNIT; k += K) {
            MATRIX(float16_t, K, N, B) columns[ACROSS];
            [[unroll]] for (uint j = 0; j < ACROSS; j++) {
                coopMatLoad(columns[j], pieces, RIGHT + k * RIGHT_PITCH + (own_column + j * N) / 8,
                            RIGHT_PITCH, gl_CooperativeMatrixLayoutRowMajor);
            }
            [[unroll]] for (uint i = 0; i < DOWN; i++) {
                MATRIX(float16_t, M, K, A) rows;
                coopMatLoad(rows, pieces, (own_row + i * M) * LEFT_PITCH + k / 8, LEFT_PITCH,
                            gl_CooperativeMatrixLayoutRowMajor);
                [[unroll]] for (uint j = 0; j < ACROSS; j++) {
                    sums[i * ACROSS + j] = coopMatMulAdd(rows, columns[j], sums[i * ACROSS + j]);
                }
            }
        }
        barrier();
    }
    /* The sums move up a place each time, so that the epilogue's code is there once. */
    [[dont_unroll]] for (uint i = 0; i < DOWN; i++) {
        [[unroll]] for (uint j = 0; j < ACROSS; j++) {
            coopMatStore(sums[j], pieces,
                         gl_SubgroupID / 2 * M * SUMS_PITCH + (own_column + j * N) / 4, SUMS_PITCH,
                         gl_CooperativeMatrixLayoutRowMajor);
        }
        [[unroll]] for (uint j = ACROSS; j < DOWN * ACROSS; j++) { sums[j - ACROSS] = sums[j]; }
        barrier();
        finish_rows(top + i * M, side);
        barrier();
    }
}
