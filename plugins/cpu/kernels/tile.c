#include "kernels/tile.h"

enum { STREAM_AHEAD = 16 * DEPTH_BYTES };

typedef enum part { WHOLE, LOW_HALF, HIGH_HALF, BOTH_HALVES } part;

/* The same pointer, about which the compiler then knows nothing. */
INLINE const char *opaque(const char *pointer) {
    __asm__("" : "+r"(pointer));
    return pointer;
}

/* Adds the products of one word of each row with one depth of a panel. */
INLINE void accumulate(const char *x, const char *words, int64_t rows, part which, vec *sums) {
    vec weights[PANEL_VECTORS];
    UNROLLED for (size_t v = 0; v < PANEL_VECTORS; v++) {
        const vec word = load(words + v * sizeof word);
        weights[v] = which == LOW_HALF    ? low_halves(word)
                     : which == HIGH_HALF ? high_halves(word)
                                          : word;
    }
    UNROLLED for (int64_t row = 0; row < rows; row++) {
        float word;
        memcpy(&word, x + row * chunk_bytes(which == BOTH_HALVES ? RT_BF16 : RT_F32), sizeof word);
        const vec input = splat(word);
        UNROLLED for (int64_t v = 0; v < PANEL_VECTORS; v++) {
            vec *sum = &sums[row * PANEL_VECTORS + v];
            *sum = which == BOTH_HALVES ? add_pair_products(input, weights[v], *sum)
                                        : add_product(input, weights[v], *sum);
        }
    }
}

INLINE void multiply_depth(const char *x, int64_t depth, const char *words, int64_t rows,
                           rt_dtype dtype, vec *sums) {
    if (dtype == RT_F32 || HAS_PAIR_PRODUCT) {
        accumulate(x + 4 * depth, words, rows, dtype == RT_F32 ? WHOLE : BOTH_HALVES, sums);
    } else {
        accumulate(x + 8 * depth, words, rows, LOW_HALF, sums);
        /* Loading the words again is cheaper than holding them. */
        accumulate(x + 8 * depth + 4, opaque(words), rows, HIGH_HALF, sums);
    }
}

INLINE void multiply(const tile *given, int64_t rows, rt_dtype dtype, vec *result) {
    tile at = *given;
    const int64_t panels = panels_for(rows);
    const int64_t depths = dtype == RT_BF16 ? LANES / 2 : LANES; /* in a chunk */
    const int64_t count = panels * rows * PANEL_VECTORS;
    vec sums[TILE_VECTORS];
    UNROLLED for (int64_t i = 0; i < count; i++) { sums[i] = splat(0); }
    for (const char *chunk = at.weights; chunk < at.weights + at.panel_bytes;
         chunk += depths * DEPTH_BYTES) {
        /* From these, every address in the chunk is a constant away and needs no register. */
        const char *starts[MOST_PANELS];
        UNROLLED for (int64_t panel = 0; panel < panels; panel++) {
            starts[panel] = opaque(chunk + panel * at.panel_bytes);
        }
        UNROLLED for (int64_t depth = 0; depth < depths; depth++) {
            if (panels == 1 && depth * DEPTH_BYTES % PREFETCH_SPAN == 0) {
                PREFETCH(at.weights, at.ahead, TO_L2);
                at.ahead += at.ahead_step;
            }
            UNROLLED for (int64_t panel = 0; panel < panels; panel++) {
                const char *words = starts[panel] + depth * DEPTH_BYTES;
                UNROLLED for (int64_t line = 0; line < DEPTH_BYTES; line += CACHE_LINE) {
                    if (panels > 1) {
                        PREFETCH(words, STREAM_AHEAD + line, TO_L1);
                    }
                }
                multiply_depth(at.x, depth, words, rows, dtype,
                               sums + panel * rows * PANEL_VECTORS);
            }
        }
        at.x += rows * chunk_bytes(dtype);
    }
    UNROLLED for (int64_t i = 0; i < count; i++) { result[i] = sums[i]; }
}

#define TILE_KERNELS(rows)                                                                         \
    static void multiply_f32_##rows(const tile *at, vec *sums) {                                   \
        multiply(at, rows, RT_F32, sums);                                                          \
    }                                                                                              \
    static void multiply_bf16_##rows(const tile *at, vec *sums) {                                  \
        multiply(at, rows, RT_BF16, sums);                                                         \
    }
TILE_KERNELS(1)
TILE_KERNELS(2)
TILE_KERNELS(3)
TILE_KERNELS(4)
TILE_KERNELS(5)
TILE_KERNELS(6)

tile_kernel *const AT_LEVEL(tile_kernels)[2][TILE_ROWS] = {
    [RT_F32] = {multiply_f32_1, multiply_f32_2, multiply_f32_3, multiply_f32_4, multiply_f32_5,
                multiply_f32_6},
    [RT_BF16] = {multiply_bf16_1, multiply_bf16_2, multiply_bf16_3, multiply_bf16_4,
                 multiply_bf16_5, multiply_bf16_6},
};
