/* The tile (tile.h) for a quantised weight. A block's products are summed exactly, as integers in
 * registers. They are then scaled and added to f32 sums, which have no room there and stay in
 * memory. It is bound by the multipliers, or with few rows by memory. */
#include "kernels/tile.h"

/* Storing all the f32 sums at once idles Zen 5's multipliers for a sixth of a short block's time.
 * So on AVX-512 a tall tile takes such a block's last steps a pair of rows at a time, and the next
 * pair's products hide each pair's stores. */
enum { LATE_STEPS = 2, LATE_ROWS = 2 };
INLINE bool is_staggered(int64_t rows, rt_dtype dtype) {
    return LANES == 16 && panels_for(rows) == 1 && block_groups(dtype) == 1;
}

/* The compiler moves no load or store across this. */
INLINE void keep_order(void) { __asm__ volatile("" ::: "memory"); }

INLINE int64_t depth_of(int64_t step, rt_dtype dtype) { return dtype == RT_Q4 ? step / 2 : step; }

/* Adds the products of word `step` of each row's group with one panel. */
INLINE void accumulate(const input_group *x, int64_t step, const char *words, int64_t rows,
                       rt_dtype dtype, vec_bits *sums) {
    vec_bits weights[PANEL_VECTORS];
    UNROLLED for (size_t v = 0; v < PANEL_VECTORS; v++) {
        weights[v] = (vec_bits)load(words + v * sizeof(vec));
        if (dtype == RT_Q4) {
            weights[v] = weights[v] >> (step % 2 == 0 ? 0 : 4) & 0x0F0F0F0FU;
        }
    }
    UNROLLED for (int64_t row = 0; row < rows; row++) {
        const vec_bits inputs = load_inputs(&x[row].words[step]);
        UNROLLED for (int64_t v = 0; v < PANEL_VECTORS; v++) {
            vec_bits *sum = &sums[row * PANEL_VECTORS + v];
            *sum = dtype == RT_R16 ? add_short_products(weights[v], inputs, *sum)
                                   : add_byte_products(weights[v], inputs, *sum);
        }
    }
}

/* Takes a group's first `steps`, for all the panels. */
INLINE void multiply_group(tile *at, const input_group *x, const char *group, int64_t steps,
                           int64_t rows, rt_dtype dtype, vec_bits *sums) {
    const int64_t panels = panels_for(rows);
    const char *starts[MOST_PANELS];
    UNROLLED for (int64_t panel = 0; panel < panels; panel++) {
        starts[panel] = opaque(group + panel * at->panel_bytes);
    }
    UNROLLED for (int64_t step = 0; step < steps; step++) {
        const int64_t depth = depth_of(step, dtype);
        UNROLLED for (int64_t panel = 0; panel < panels; panel++) {
            const char *words = starts[panel] + depth * DEPTH_BYTES;
            if (dtype == RT_Q4 && step % 2 == 1) {
                words = opaque(words); /* loading them again is cheaper than holding them */
            } else {
                prefetch_weights(at, panels, depth, words);
            }
            accumulate(x, step, words, rows, dtype, sums + panel * rows * PANEL_VECTORS);
        }
        if (LANES == 16 && panels == 1) {
            keep_order(); /* else GCC bunches the steps' prefetches and loads */
        }
    }
}

/* Takes the steps from `first_step` on, of the group that ends at `scales`, and adds the block to
 * `result`. */
INLINE void finish_block(const input_group *x, const char *scales, int64_t first_step, int64_t rows,
                         rt_dtype dtype, vec_bits *sums, vec *result) {
    UNROLLED for (int64_t step = first_step; step < GROUP_WORDS; step++) {
        accumulate(x, step,
                   opaque(scales) + (depth_of(step, dtype) - group_depth(dtype)) * DEPTH_BYTES,
                   rows, dtype, sums);
    }
    UNROLLED for (int64_t row = 0; row < rows; row++) {
        UNROLLED for (int64_t v = 0; v < PANEL_VECTORS; v++) {
            const int64_t i = row * PANEL_VECTORS + v;
            result[i] = add_block(&x[row], sums[i], load(scales + v * (int64_t)sizeof(vec)), dtype,
                                  result[i]);
        }
    }
}

INLINE void multiply(const tile *given, int64_t rows, rt_dtype dtype, vec *result) {
    tile at = *given;
    const int64_t panels = panels_for(rows);
    const int64_t each = rows * PANEL_VECTORS;
    const int64_t early = GROUP_WORDS - (is_staggered(rows, dtype) ? LATE_STEPS : 0);
    const int64_t together = is_staggered(rows, dtype) ? LATE_ROWS : rows;
    const int64_t group_bytes = group_depth(dtype) * DEPTH_BYTES;
    const char *last_scales = at.weights + at.panel_bytes - DEPTH_BYTES;
    const input_group *x = (const input_group *)(const void *)at.x;
    UNROLLED for (int64_t i = 0; i < panels * each; i++) { result[i] = splat(0); }
    for (const char *words = at.weights; words < last_scales; words += DEPTH_BYTES) {
        const input_group *first = x;
        const char *scales =
            words + smaller(block_groups(dtype) * group_bytes, last_scales - words);
        vec_bits sums[TILE_VECTORS];
        UNROLLED for (int64_t i = 0; i < panels * each; i++) {
            const uint32_t *start = &x[i % each / PANEL_VECTORS].start;
            sums[i] = is_offset(dtype) ? splat_word(start) : (vec_bits){0};
        }
        do {
            multiply_group(&at, x, words, early, rows, dtype, sums);
            words += group_bytes;
            x += rows;
        } while (block_groups(dtype) > 1 && words < scales);
        UNROLLED for (int64_t panel = 0; panel < panels; panel++) {
            const char *own = opaque(words + panel * at.panel_bytes);
            UNROLLED for (int64_t depth = depth_of(early, dtype); depth <= group_depth(dtype);
                          depth++) {
                prefetch_weights(&at, panels, depth, own - group_bytes + depth * DEPTH_BYTES);
            }
            UNROLLED for (int64_t row = 0; row < rows; row += together) {
                const int64_t i = panel * each + row * PANEL_VECTORS;
                finish_block(first + row, own, early, smaller(together, rows - row), dtype,
                             sums + i, result + i);
                keep_order(); /* else the compiler also tries to keep the f32 sums in registers */
            }
        }
    }
}

TILE_KERNELS(AT_LEVEL, q8, RT_Q8)
TILE_KERNELS(AT_LEVEL, q4, RT_Q4)
#if HAS_BYTE_PRODUCT
TILE_KERNELS(AT_LEVEL, r8, RT_R8)
#endif
#if USES_SHORTS
TILE_KERNELS(AT_LEVEL, r16, RT_R16)
#endif
