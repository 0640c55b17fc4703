/* The tile (tile.h) for a quantised weight. A block's products are summed exactly, as integers in
 * registers. They are then scaled and added to f32 sums, which have no room there and stay in
 * memory. It is bound by the multipliers, or with few rows by memory. */
#include "kernels/tile.h"

/* Storing all the f32 sums at once idles Zen 5's multipliers for a sixth of the time. So on AVX-512
 * a tall tile takes a block's last steps a pair of rows at a time, and the next pair's products
 * hide each pair's stores. */
enum { LATE_STEPS = 2, LATE_ROWS = 2 };
INLINE bool is_staggered(int64_t rows) { return LANES == 16 && panels_for(rows) == 1; }

/* The compiler moves no load or store across this. */
INLINE void keep_order(void) { __asm__ volatile("" ::: "memory"); }

INLINE int64_t depth_of(int64_t step, rt_dtype dtype) { return dtype == RT_Q4 ? step / 2 : step; }

/* Adds the products of word `step` of each row's block with one panel. */
INLINE void accumulate(const input_block *x, int64_t step, const char *words, int64_t rows,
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
            *sum = add_byte_products(weights[v], inputs, *sum);
        }
    }
}

/* Takes the steps from `first_step` on, and adds the block to `result`. */
INLINE void finish_block(const input_block *x, const char *block, int64_t first_step, int64_t rows,
                         rt_dtype dtype, vec_bits *sums, vec *result) {
    UNROLLED for (int64_t step = first_step; step < BLOCK_STEPS; step++) {
        accumulate(x, step, opaque(block) + depth_of(step, dtype) * DEPTH_BYTES, rows, dtype, sums);
    }
    const char *words = block + (block_words(dtype) - 1) * DEPTH_BYTES;
    UNROLLED for (int64_t row = 0; row < rows; row++) {
        UNROLLED for (int64_t v = 0; v < PANEL_VECTORS; v++) {
            const int64_t i = row * PANEL_VECTORS + v;
            const vec scales = load(words + v * (int64_t)sizeof(vec));
            result[i] = add_block(&x[row], sums[i], scales, dtype, result[i]);
        }
    }
}

INLINE void multiply(const tile *given, int64_t rows, rt_dtype dtype, vec *result) {
    tile at = *given;
    const int64_t panels = panels_for(rows);
    const int64_t each = rows * PANEL_VECTORS;
    const int64_t early = BLOCK_STEPS - (is_staggered(rows) ? LATE_STEPS : 0);
    const int64_t together = is_staggered(rows) ? LATE_ROWS : rows;
    const input_block *x = (const input_block *)(const void *)at.x;
    UNROLLED for (int64_t i = 0; i < panels * each; i++) { result[i] = splat(0); }
    for (const char *block = at.weights; block < at.weights + at.panel_bytes;
         block += block_words(dtype) * DEPTH_BYTES, x += rows) {
        const char *starts[MOST_PANELS];
        vec_bits sums[TILE_VECTORS];
        UNROLLED for (int64_t panel = 0; panel < panels; panel++) {
            starts[panel] = opaque(block + panel * at.panel_bytes);
            UNROLLED for (int64_t i = 0; i < each; i++) {
                sums[panel * each + i] =
                    dtype == RT_Q4 ? (vec_bits){0} : splat_word(&x[i / PANEL_VECTORS].start);
            }
        }
        UNROLLED for (int64_t step = 0; step < early; step++) {
            const int64_t depth = depth_of(step, dtype);
            UNROLLED for (int64_t panel = 0; panel < panels; panel++) {
                const char *words = starts[panel] + depth * DEPTH_BYTES;
                if (dtype == RT_Q4 && step % 2 == 1) {
                    words = opaque(words); /* loading them again is cheaper than holding them */
                } else {
                    prefetch_weights(&at, panels, depth, words);
                }
                accumulate(x, step, words, rows, dtype, sums + panel * each);
            }
            if (is_staggered(rows)) {
                keep_order(); /* else GCC bunches the steps' prefetches and loads */
            }
        }
        UNROLLED for (int64_t panel = 0; panel < panels; panel++) {
            UNROLLED for (int64_t depth = depth_of(early, dtype); depth < block_words(dtype);
                          depth++) {
                prefetch_weights(&at, panels, depth, starts[panel] + depth * DEPTH_BYTES);
            }
            UNROLLED for (int64_t row = 0; row < rows; row += together) {
                const int64_t first = panel * each + row * PANEL_VECTORS;
                finish_block(x + row, starts[panel], early, smaller(together, rows - row), dtype,
                             sums + first, result + first);
                keep_order(); /* else the compiler also tries to keep the f32 sums in registers */
            }
        }
    }
}

TILE_KERNELS(q8, RT_Q8)
TILE_KERNELS(q4, RT_Q4)
