#version 450
/* bf16 products on the matrix units. A workgroup makes SIDE × SIDE sums, a quarter in each
 * subgroup. Shared memory holds two slices, SLICE deep, so one barrier a slice is enough: the next
 * is loaded into registers, this one is multiplied, and the next is stored. A slice lies there as
 * its operand lies in memory, and the matrix loads turn it. Each line that is not packed has its
 * own scale. Bound by the matrix units and by shared memory, about equally. */
#include "matrix_extensions.glsl"

#include "linear.glsl"

#include "matrices.glsl"

layout(constant_id = 7) const uint SIDE = 128;
layout(constant_id = 8) const uint SLICE = 32;
/* No activation and no gate, whole strips, and a residual that is aligned */
layout(constant_id = 9) const bool ENDS_SIMPLY = false;

const uint DOWN = SIDE / 2 / M;
const uint ACROSS = SIDE / 2 / N;
const uint LOADS = SIDE * SLICE / 8 / TEAM; /* of each operand, by a thread for a slice */

/* A spare piece a row keeps the matrix loads free of bank conflicts. The sums later pass through
 * the same memory, M rows of each subgroup at a time. */
const uint LINE_PITCH = SLICE / 8 + 1;
const uint INPUT_PITCH = SIDE / 8 + 1;
const uint SUMS_PITCH = SIDE / 4 + 1;
const uint AREA = SIDE * LINE_PITCH;
shared uvec4 pieces[4 * AREA];
shared uint scales[2][SIDE]; /* first the peaks */

#define EACH_LOAD(i) [[unroll]] for (uint i = 0; i < LOADS; i++)
#define EACH_OPERAND(operand) [[unroll]] for (uint operand = X; operand <= WEIGHT; operand++)

uvec2 corner;
octet shares[2][LOADS];

bool is_packed(uint operand) { return operand == WEIGHT && IS_PACKED; }

/* A piece has eight lines, and not eight inputs. */
bool lies_across(uint operand) { return is_turned(operand) || is_packed(operand); }

/* The line and the input at which a thread's piece starts. Neighbours load adjacent bytes, and
 * eight of them store to different banks, for which lines go in the order 0, 4, 1, 5… */
uvec2 piece_start(uint operand, uint i) {
    const uint piece = THREAD + i * TEAM;
    const uint line = piece / (SLICE / 8);
    return is_packed(operand) ? uvec2(piece / SLICE * 8, piece % SLICE)
           : is_turned(operand)
               ? uvec2(piece % (SIDE / 8) * 8, piece / (SIDE / 8))
               : uvec2(line / 8 * 8 + line % 2 * 4 + line % 8 / 2, piece % (SLICE / 8) * 8);
}

uint shared_place(uint operand, uint stage, uvec2 at) {
    return (2 * stage + operand) * AREA +
           (lies_across(operand) ? at.y * INPUT_PITCH + at.x / 8 : at.x * LINE_PITCH + at.y / 8);
}

octet load_piece(uint operand, uint line, uint k) {
    line += corner[operand];
    if (is_packed(operand)) {
        return load_weights(line / STRIP, min(k, end_k - 1));
    }
    if (is_bf16(operand)) {
        const uint at = (START(operand) + place_of(operand, line, k)) / 8;
        return octet(operand == X ? x_pieces[at] : weight_pieces[at], uvec4(0));
    }
    return octet(load_four(operand, line, k), is_turned(operand) ? load_four(operand, line + 4, k)
                                                                 : load_four(operand, line, k + 4));
}

mat2x4 eight_of(uint operand, octet piece) {
    return mat2x4(four_of(operand, piece.low),
                  four_of(operand, is_bf16(operand) ? piece.low.zwzw : piece.high));
}

void note_peaks(uint operand, uint begin, uint spacing) {
    EACH_LOAD(i) {
        const uvec2 at = piece_start(operand, i);
        shares[operand][i] = load_piece(operand, at.x, begin + at.y * spacing);
    }
    EACH_LOAD(i) {
        const uvec2 at = piece_start(operand, i);
        const mat2x4 numbers = eight_of(operand, shares[operand][i]);
        [[unroll]] for (uint j = 0; j < (is_turned(operand) ? 8 : 1); j++) {
            atomicMax(scales[operand][at.x + j],
                      is_turned(operand) ? peaks_of(numbers[j / 4])[j % 4] : peak_of(numbers));
        }
    }
}

/* The sample for a guess is one slice's worth, spread over the depth. */
void find_scales(bool is_guess) {
    for (uint i = THREAD; i < 2 * SIDE; i += TEAM) {
        scales[i / SIDE][i % SIDE] = 0;
    }
    barrier();
    const uint spacing = is_guess ? max((end_k - first_k) / SLICE, 1) : 1;
    for (uint begin = first_k; begin < (is_guess ? first_k + 1 : end_k); begin += SLICE) {
        note_peaks(X, begin, spacing);
        if (!IS_PACKED) {
            note_peaks(WEIGHT, begin, spacing);
        }
    }
    barrier();
    for (uint i = THREAD; i < 2 * SIDE; i += TEAM) {
        scales[i / SIDE][i % SIDE] =
            floatBitsToUint(scale_for(scales[i / SIDE][i % SIDE], is_guess));
    }
    barrier();
}

/* Of eight lines, or eight times that of one */
mat2x4 scales_at(uint operand, uint line, bool are_eight) {
    mat2x4 found;
    [[unroll]] for (uint j = 0; j < 8; j++) {
        found[j / 4][j % 4] = uintBitsToFloat(scales[operand][line + (are_eight ? j : 0)]);
    }
    return found;
}

uvec4 halves_of(uint operand, octet piece, uint line) {
    if (is_packed(operand)) {
        return WEIGHT_FORM == FORM_STRIPS + 1 ? piece.low : as_halves(unpacked(piece));
    }
    return watched(as_halves(
        matrixCompMult(eight_of(operand, piece), scales_at(operand, line, is_turned(operand)))));
}

SUMS sums[DOWN * ACROSS];

void multiply_slice(uint stage) {
    const uvec2 own = uvec2(gl_SubgroupID / 2, gl_SubgroupID % 2) * (SIDE / 2);
    [[unroll]] for (uint k = 0; k < SLICE; k += K) {
        RIGHT columns[ACROSS];
        [[unroll]] for (uint j = 0; j < ACROSS; j++) {
            const uint first = shared_place(WEIGHT, stage, uvec2(own.y + j * N, k));
            if (lies_across(WEIGHT)) {
                coopMatLoad(columns[j], pieces, first, INPUT_PITCH, BY_ROW);
            } else {
                coopMatLoad(columns[j], pieces, first, LINE_PITCH, BY_COLUMN);
            }
        }
        [[unroll]] for (uint i = 0; i < DOWN; i++) {
            const uint first = shared_place(X, stage, uvec2(own.x + i * M, k));
            LEFT rows;
            if (lies_across(X)) {
                coopMatLoad(rows, pieces, first, INPUT_PITCH, BY_COLUMN);
            } else {
                coopMatLoad(rows, pieces, first, LINE_PITCH, BY_ROW);
            }
            [[unroll]] for (uint j = 0; j < ACROSS; j++) {
                sums[i * ACROSS + j] = coopMatMulAdd(rows, columns[j], sums[i * ACROSS + j]);
            }
        }
    }
}

void load_slice(uint begin) {
    EACH_OPERAND(operand) {
        EACH_LOAD(i) {
            const uvec2 at = piece_start(operand, i);
            shares[operand][i] = load_piece(operand, at.x, begin + at.y);
        }
    }
}

void stage_slice(uint begin, uint stage) {
    if (begin + SLICE > end_k) {
        EACH_OPERAND(operand) {
            EACH_LOAD(i) {
                const uint k = begin + piece_start(operand, i).y;
                const octet piece = shares[operand][i];
                shares[operand][i] =
                    octet(within_depth(operand, piece.low, k),
                          within_depth(operand, piece.high, lies_across(operand) ? k : k + 4));
            }
        }
    }
    EACH_OPERAND(operand) {
        EACH_LOAD(i) {
            const uvec2 at = piece_start(operand, i);
            pieces[shared_place(operand, stage, at)] = halves_of(operand, shares[operand][i], at.x);
        }
    }
}

/* The last turn stages a slice of zeros that is not used. */
void multiply() {
    [[unroll]] for (uint i = 0; i < DOWN * ACROSS; i++) { sums[i] = SUMS(0); }
    load_slice(first_k);
    stage_slice(first_k, 0);
    barrier();
    for (uint next = first_k + SLICE, stage = 0; next < end_k + SLICE; next += SLICE, stage ^= 1) {
        load_slice(next);
        multiply_slice(stage);
        stage_slice(next, stage ^ 1);
        barrier();
    }
}

/* A thread keeps to one strip, and finishes it in TURNS of the 2M rows in shared memory. */
const uint STRIPS = SIDE / STRIP;
const uint TURNS = (2 * M * STRIPS + TEAM - 1) / TEAM;

uint staged_row(uint turn) { return min((THREAD + turn * TEAM) / STRIPS, 2 * M - 1); }
uint line_of(uint first, uint turn) {
    return first + staged_row(turn) / M * (SIDE / 2) + staged_row(turn) % M;
}

mat2x4 staged_sums(uint first, uint turn) {
    const uint place = staged_row(turn) * SUMS_PITCH + THREAD % STRIPS * 2;
    precise const mat2x4 found =
        mat2x4(uintBitsToFloat(pieces[place]), uintBitsToFloat(pieces[place + 1])) *
        inverse_of(uintBitsToFloat(scales[X][line_of(first, turn)]));
    return found;
}

/* All the loads come before the stores, so that they wait together. */
void finish_simply(epilogue then, uint first) {
    mat2x4 residuals[TURNS];
    [[unroll]] for (uint turn = 0; turn < TURNS; turn++) { residuals[turn] = mat2x4(0); }
    if (a.has_residual != 0) {
        [[unroll]] for (uint turn = 0; turn < TURNS; turn++) {
            const uint place =
                residual_place(min(corner.x + line_of(first, turn), a.rows - 1), then.column);
            residuals[turn] = mat2x4(residual_aligned(place), residual_aligned(place + 4));
        }
    }
    [[unroll]] for (uint turn = 0; turn < TURNS; turn++) {
        const uint row = corner.x + line_of(first, turn);
        const mat2x4 y =
            (matrixCompMult(staged_sums(first, turn), then.steps) + then.biases) * a.scale +
            residuals[turn];
        if (row < a.rows) {
            store_aligned_result(result_place(then, row), y[0]);
            store_aligned_result(result_place(then, row) + 4, y[1]);
        }
    }
}

void finish_rows(epilogue then, uint first) {
    if (then.counts.x <= 0 || THREAD >= 2 * M * STRIPS) {
        return;
    }
    if (ENDS_SIMPLY) {
        finish_simply(then, first);
        return;
    }
    [[dont_unroll]] for (uint turn = 0; turn < TURNS; turn++) {
        finish(then, corner.x + line_of(first, turn), staged_sums(first, turn));
    }
}

void main() {
    corner = take_tile(SIDE);
    begin_guess();
    [[dont_unroll]] for (bool is_guess = true;; is_guess = false) {
        find_scales(is_guess);
        multiply();
        if (!is_guess || !was_guess_wrong()) {
            break;
        }
    }
    epilogue then = epilogue_of(corner.y / STRIP + THREAD % STRIPS);
    if (!IS_PACKED) {
        const mat2x4 used = scales_at(WEIGHT, THREAD % STRIPS * STRIP, true);
        then.steps = mat2x4(inverse_of(used[0]), inverse_of(used[1]));
    }
    /* The sums move up a place each time, so that the epilogue's code is there once. */
    [[dont_unroll]] for (uint i = 0; i < DOWN; i++) {
        [[unroll]] for (uint j = 0; j < ACROSS; j++) {
            coopMatStore(sums[j], pieces,
                         gl_SubgroupID / 2 * M * SUMS_PITCH +
                             (gl_SubgroupID % 2 * (SIDE / 2) + j * N) / 4,
                         SUMS_PITCH, BY_ROW);
        }
        [[unroll]] for (uint j = ACROSS; j < DOWN * ACROSS; j++) { sums[j - ACROSS] = sums[j]; }
        barrier();
        finish_rows(then, i * M);
        barrier();
    }
}
