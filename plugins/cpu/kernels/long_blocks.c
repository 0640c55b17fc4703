/* Quantises to r8 and r16 (blocks.h). Bound by reading x, and in r8 by the rotation's shuffles. */
#include "kernels/blocks.h"
#include "kernels/transpose.h"

enum { SPAN = GROUP_WORDS / LANES /* vectors of words in a group */, MOST_VECTORS = 4 * SPAN };

/* A block's numbers, as they will be rounded */
typedef struct block {
    vec values[LONG_BLOCK * MOST_VECTORS];
    int64_t groups;
    float scale;
} block;

INLINE int64_t vectors_in_group(rt_dtype dtype) { return group_inputs(dtype) / LANES; }

#define PARTNER(lane, span) ((lane) ^ (span))
#define SIGN(lane, span) ((lane) & (span) ? -1.0F : 1.0F)
#define MIX_LANES(x, span)                                                                         \
    multiply_add(x, (vec){EACH_LANE(SIGN, span)}, SHUFFLE(x, x, EACH_LANE(PARTNER, span)))

/* By the Hadamard matrix of order 64, which makes the group 8 times as long. */
INLINE void rotate(vec x[MOST_VECTORS]) {
    UNROLLED for (int span = 1; span < MOST_VECTORS; span *= 2) {
        UNROLLED for (int i = 0; i < MOST_VECTORS / 2; i++) {
            butterfly(&x[i + i / span * span], span);
        }
    }
    UNROLLED for (int v = 0; v < MOST_VECTORS; v++) {
        x[v] = MIX_LANES(x[v], 1);
        x[v] = MIX_LANES(x[v], 2);
#if LANES > 4
        x[v] = MIX_LANES(x[v], 4);
#endif
#if LANES > 8
        x[v] = MIX_LANES(x[v], 8);
#endif
    }
}

/* Takes the first block of the `left` numbers, and asks for those `ahead` bytes on. Its scale is
 * not finite unless they all are. */
INLINE void load_block(const float *from, int64_t left, int64_t ahead, rt_dtype dtype,
                       block *into) {
    const int64_t vectors = vectors_in_group(dtype);
    vec measures[2] = {{0}}; /* peaks, or sums of squares */
    vec zeros = {0};
    into->groups = smaller(LONG_BLOCK, divide_up(left, group_inputs(dtype)));
    for (int64_t first = 0; first < into->groups * vectors; first += vectors) {
        vec x[MOST_VECTORS];
        UNROLLED for (int64_t v = 0; v < vectors; v++) {
            const int64_t at = (first + v) * LANES;
            if (v * LANES * 4 % CACHE_LINE == 0) {
                PREFETCH(from, ahead + 4 * at, TO_L2);
            }
            x[v] = (first + vectors) * LANES <= left ? load(from + at)
                   : at < left                       ? load_up_to(from + at, left - at, 0)
                                                     : splat(0);
        }
        if (dtype == RT_R8) {
            rotate(x);
            zeros = multiply_add(x[0], splat(0), zeros);
        }
        UNROLLED for (int64_t v = 0; v < vectors; v++) {
            into->values[first + v] = x[v];
            measures[v % 2] = dtype == RT_R8 ? larger_of(measures[v % 2], magnitude(x[v]))
                                             : multiply_add(x[v], x[v], measures[v % 2]);
        }
    }
    if (dtype == RT_R8) {
        const vec peaks = larger_of(larger_of(measures[0], measures[1]), splat(LEAST_PEAK));
        into->scale = largest_lane(peaks) * (1.0F / BYTE_LIMIT) + sum_lanes(zeros);
        return;
    }
    float squares = sum_lanes(measures[0] + measures[1]);
    float unit = 1;
    if (!(squares > 0x1p-60F && squares < 0x1p100F)) {
        /* They may have overflowed, or lost their digits. */
        unit = squares < 1 ? 0x1p70F : 0x1p-70F;
        vec again = {0};
        for (int64_t v = 0; v < into->groups * vectors; v++) {
            again = multiply_add(into->values[v] * unit, into->values[v] * unit, again);
        }
        squares = sum_lanes(again);
    }
    const float norm = __builtin_sqrtf(squares) / unit;
    into->scale = (norm < LEAST_PEAK ? LEAST_PEAK : norm) * (1.0F / SHORT_LIMIT);
}

/* Writes each group's words `step` bytes after the last's, and gives the sum of r8's integers. */
INLINE uint32_t round_block(const block *from, rt_dtype dtype, uint32_t offset, char *words,
                            int64_t step) {
    const int64_t vectors = vectors_in_group(dtype);
    const vec inverse = splat(1 / from->scale);
    vec_bits totals = {0};
    for (int64_t group = 0; group < from->groups; group++, words += step) {
        vec_bits q[MOST_VECTORS];
        UNROLLED for (int64_t v = 0; v < vectors; v++) {
            q[v] = round_product(from->values[group * vectors + v], inverse);
        }
        UNROLLED for (int64_t v = 0; v < SPAN; v++) {
            const vec_bits joined =
                dtype == RT_R8 ? join_bytes(q + v, SPAN) : join_shorts(q[v], q[v + SPAN]);
            store(words + v * (int64_t)sizeof(vec), (vec)(joined ^ offset));
            if (dtype == RT_R8 && WEIGHT_OFFSET != 0) {
                totals = add_byte_products((vec_bits){0} + 0x01010101U, joined, totals);
            }
        }
    }
    return dtype == RT_R8 ? (uint32_t)(int32_t)sum_lanes(to_floats(totals)) : 0;
}

/* One block is loaded while the last one's scale is still being worked out. */
INLINE void quantise_rows(const cpu_tensor *x, cpu_range rows, rt_dtype dtype,
                          input_group *staged) {
    const int64_t height = rows.end - rows.begin;
    const int64_t ahead = bytes_to_next_rows(x, rows);
    for (int64_t i = 0; i < x->extent[1];
         i += LONG_BLOCK * group_inputs(dtype), staged += LONG_BLOCK * height) {
        block blocks[2];
        for (int64_t row = 0; row <= height; row++) {
            if (row < height) {
                load_block(row_of(x, rows.begin + row) + i, x->extent[1] - i, ahead, dtype,
                           &blocks[row % 2]);
            }
            if (row > 0) {
                const block *ready = &blocks[(row - 1) % 2];
                input_group *first = &staged[row - 1];
                first->scale = ready->scale;
                const uint32_t total =
                    round_block(ready, dtype, 0, (char *)first, height * (int64_t)sizeof *first);
                first->start = offset_correction(total, 0);
            }
        }
    }
}

void AT_LEVEL(quantise_long_inputs)(const cpu_tensor *x, cpu_range rows, rt_dtype dtype,
                                    input_group *staged) {
    if (USES_SHORTS && dtype == RT_R16) {
        quantise_rows(x, rows, RT_R16, staged);
    } else {
        quantise_rows(x, rows, RT_R8, staged);
    }
}

INLINE void quantise_row(float *row, int64_t inputs, rt_dtype dtype) {
    float *words = row;
    for (int64_t i = 0; i < inputs; i += LONG_BLOCK * group_inputs(dtype)) {
        block loaded;
        load_block(row + i, inputs - i, 0, dtype, &loaded);
        round_block(&loaded, dtype, dtype == RT_R8 ? BYTE_OFFSETS : 0, (char *)words, GROUP_BYTES);
        words += loaded.groups * GROUP_WORDS;
        *words++ = dtype == RT_R8 ? loaded.scale / GROUP_BYTES : loaded.scale;
    }
}

void AT_LEVEL(quantise_long_weights)(float *row, int64_t inputs, rt_dtype dtype) {
    if (USES_SHORTS && dtype == RT_R16) {
        quantise_row(row, inputs, RT_R16);
    } else {
        quantise_row(row, inputs, RT_R8);
    }
}
