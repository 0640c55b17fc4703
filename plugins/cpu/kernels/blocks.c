/* Quantises to q8 and q4, whose blocks are one group (blocks.h). */
#include "kernels/blocks.h"

#include <math.h>

enum { BLOCK = GROUP_BYTES, VECTORS = BLOCK / LANES, QUARTER = VECTORS / 4, NIBBLE_LIMIT = 15 };

/* Rounding 32 numbers adds at most √32 / 2 to their norm, which leaves it under 181. */
static const float norm_limit = 178;

INLINE void load_block(const float *from, int64_t left, vec x[VECTORS]) {
    if (__builtin_expect(left >= BLOCK, 1)) {
        UNROLLED for (int64_t v = 0; v < VECTORS; v++) { x[v] = load(from + v * LANES); }
        return;
    }
    float padded[BLOCK] = {0};
    memcpy(padded, from, (size_t)left * sizeof *from);
    UNROLLED for (int64_t v = 0; v < VECTORS; v++) { x[v] = load(padded + v * LANES); }
}

INLINE float peak_of(const vec x[VECTORS], bool limits_pairs) {
    vec peaks = splat(LEAST_PEAK);
    UNROLLED for (int64_t i = 0; i < VECTORS / 2; i++) {
        const int64_t v = i + i / QUARTER * QUARTER;
        const vec a = magnitude(x[v]);
        const vec b = magnitude(x[v + QUARTER]);
        peaks = larger_of(peaks, limits_pairs ? a + b : larger_of(a, b));
    }
    return largest_lane(peaks);
}

/* NaN unless the block is finite. The squares are of numbers within ±127, so none is lost. */
INLINE float byte_scale(const vec x[VECTORS], float peak) {
    const float inverse = BYTE_LIMIT / peak;
    vec squares[4] = {{0}};
    UNROLLED for (int64_t v = 0; v < VECTORS; v++) {
        const vec y = x[v] * inverse;
        squares[2 * v / VECTORS] = multiply_add(y, y, squares[2 * v / VECTORS]);
    }
    const vec_four halves = sum_lanes_of_four(squares);
    const float excess = sqrtf(halves[0] > halves[1] ? halves[0] : halves[1]) * (1 / norm_limit);
    /* A branch here would often be mispredicted. */
    const float factor = larger_of_four((vec_four){excess}, (vec_four){1})[0];
    return peak * (1.0F / BYTE_LIMIT) * factor + 0 * (halves[0] + halves[1]);
}

INLINE void round_block(const vec x[VECTORS], float scale, vec_bits q[VECTORS]) {
    const float inverse = 1 / scale;
    UNROLLED for (int64_t v = 0; v < VECTORS; v++) { q[v] = round_to_integers(x[v] * inverse); }
}

/* Inputs */

typedef uint16_t eight_shorts __attribute__((vector_size(16)));

/* The sums of the block's two halves are the first two lanes. */
INLINE eight_shorts half_totals(const vec_bits q[VECTORS]) {
    vec_bits sums[2] = {{0}};
    UNROLLED for (int64_t v = 0; v < VECTORS; v++) { sums[2 * v / VECTORS] += q[v]; }
    const vec_bits both = (sums[0] & 0xFFFFU) | sums[1] << 16;
    eight_shorts parts[LANES / 4];
    memcpy(parts, &both, sizeof both);
    eight_shorts eight = parts[0];
    UNROLLED for (int i = 1; i < LANES / 4; i++) { eight += parts[i]; }
    vec_four four = (vec_four)eight;
    eight += (eight_shorts)(vec_four){four[2], four[3], four[0], four[1]};
    four = (vec_four)eight;
    return eight + (eight_shorts)(vec_four){four[1], four[0], four[3], four[2]};
}

/* A block takes a long chain of dependent steps, so each part is done for all the rows, which
 * overlap. The first also asks for the next tile's rows. */
void AT_LEVEL(quantise_inputs)(const cpu_tensor *x, cpu_range rows, rt_dtype dtype,
                               input_group *staged) {
    const int64_t inputs = x->extent[1];
    const int64_t ahead = bytes_to_next_rows(x, rows);
    for (int64_t i = 0; i < inputs; i += BLOCK) {
        vec values[VECTORS];
        for (int64_t row = rows.begin; row < rows.end; row++) {
            UNROLLED for (int64_t at = 0; at < BLOCK; at += CACHE_LINE / 4) {
                PREFETCH(row_of(x, row) + i, ahead + 4 * at, TO_L2);
            }
            load_block(row_of(x, row) + i, inputs - i, values);
            staged[row - rows.begin].scale = peak_of(values, true);
        }
        for (int64_t row = rows.begin; row < rows.end; row++) {
            load_block(row_of(x, row) + i, inputs - i, values);
            staged[row - rows.begin].scale = byte_scale(values, staged[row - rows.begin].scale);
        }
        for (int64_t row = rows.begin; row < rows.end; row++, staged++) {
            vec_bits q[VECTORS];
            load_block(row_of(x, row) + i, inputs - i, values);
            round_block(values, staged->scale, q);
            UNROLLED for (int64_t v = 0; v < QUARTER; v++) {
                store(staged->words + v * LANES, (vec)join_bytes(q + v, QUARTER));
            }
            const eight_shorts totals = half_totals(q);
            const int32_t first = (int16_t)totals[0];
            const int32_t second = (int16_t)totals[1];
            if (dtype == RT_Q8) {
                staged->start = offset_correction((uint32_t)first, (uint32_t)second);
            } else {
                staged->total = staged->scale * (float)(first + second);
            }
        }
    }
}

/* Weights */

static void weights_to_bytes(const vec x[VECTORS], uint32_t *words) {
    const float scale = byte_scale(x, peak_of(x, false));
    vec_bits q[VECTORS];
    round_block(x, scale, q);
    UNROLLED for (int64_t v = 0; v < QUARTER; v++) {
        store(words + v * LANES, (vec)(join_bytes(q + v, QUARTER) ^ BYTE_OFFSETS));
    }
    memcpy(words + GROUP_WORDS, &scale, sizeof scale);
}

/* Nibble q stands for least + step × q, and the two ends are the block's own. A least-squares fit,
 * which clips those, has less error in the weights but more in a trained model's results. */
static void weights_to_nibbles(const vec x[VECTORS], uint32_t *words) {
    vec highest = x[0];
    vec negated = -x[0];
    vec zeros = {0}; /* or NaN */
    UNROLLED for (int64_t v = 0; v < VECTORS; v++) {
        highest = larger_of(highest, x[v]);
        negated = larger_of(negated, -x[v]);
        zeros += x[v] * 0;
    }
    const float lowest = -largest_lane(negated);
    const uint16_t least = rt_bf16_round(lowest + sum_lanes(zeros));
    const uint16_t step = rt_bf16_round((largest_lane(highest) - lowest) / NIBBLE_LIMIT);
    const float inverse = 1 / fmaxf(rt_bf16_widen(step), LEAST_PEAK);
    vec_bits q[VECTORS];
    UNROLLED for (int64_t v = 0; v < VECTORS; v++) {
        const vec steps = larger_of((x[v] - rt_bf16_widen(least)) * inverse, splat(0));
        q[v] = round_to_integers(CHOOSE(steps < (float)NIBBLE_LIMIT, steps, splat(NIBBLE_LIMIT)));
    }
    uint32_t bytes[GROUP_WORDS];
    UNROLLED for (int64_t v = 0; v < QUARTER; v++) {
        store(bytes + v * LANES, (vec)join_bytes(q + v, QUARTER));
    }
    for (int64_t j = 0; j < GROUP_WORDS / 2; j++) {
        words[j] = bytes[2 * j] | bytes[2 * j + 1] << 4;
    }
    words[GROUP_WORDS / 2] = step | (uint32_t)least << 16;
}

void AT_LEVEL(quantise_weights)(float *row, int64_t inputs, rt_dtype dtype) {
    const int64_t depth = group_depth(dtype) + 1;
    for (int64_t block = 0; block * BLOCK < inputs; block++) {
        vec x[VECTORS];
        uint32_t words[GROUP_WORDS + 1];
        load_block(row + block * BLOCK, BLOCK, x);
        (dtype == RT_Q8 ? weights_to_bytes : weights_to_nibbles)(x, words);
        memcpy(row + block * depth, words, (size_t)depth * sizeof *words);
    }
}
