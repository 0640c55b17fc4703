#include "kernels/tile.h"

typedef enum part { WHOLE, LOW_HALF, HIGH_HALF, BOTH_HALVES } part;

/* Adds the products of one word of each row with one depth of a panel. */
INLINE void accumulate(const char *x, const char *words, int64_t rows, int64_t vectors, part which,
                       vec *sums) {
    vec weights[PANEL_VECTORS];
    UNROLLED for (int64_t v = 0; v < vectors; v++) {
        const vec word = load(words + v * (int64_t)sizeof word);
        weights[v] = which == LOW_HALF    ? low_halves(word)
                     : which == HIGH_HALF ? high_halves(word)
                                          : word;
    }
    UNROLLED for (int64_t row = 0; row < rows; row++) {
        float word;
        memcpy(&word, x + row * chunk_bytes(which == BOTH_HALVES ? RT_BF16 : RT_F32), sizeof word);
        const vec input = splat(word);
        UNROLLED for (int64_t v = 0; v < vectors; v++) {
            vec *sum = &sums[row * PANEL_VECTORS + v];
            *sum = which == BOTH_HALVES ? add_pair_products(input, weights[v], *sum)
                                        : add_product(input, weights[v], *sum);
        }
    }
}

INLINE void multiply_depth(const char *x, int64_t depth, const char *words, int64_t rows,
                           int64_t vectors, rt_dtype dtype, vec *sums) {
    if (dtype == RT_F32 || HAS_PAIR_PRODUCT) {
        accumulate(x + 4 * depth, words, rows, vectors, dtype == RT_F32 ? WHOLE : BOTH_HALVES,
                   sums);
    } else {
        accumulate(x + 8 * depth, words, rows, vectors, LOW_HALF, sums);
        /* Loading the words again is cheaper than holding them. */
        accumulate(x + 8 * depth + 4, opaque(words), rows, vectors, HIGH_HALF, sums);
    }
}

INLINE void multiply_vectors(const tile *given, int64_t rows, int64_t vectors, rt_dtype dtype,
                             vec *result) {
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
            UNROLLED for (int64_t panel = 0; panel < panels; panel++) {
                const char *words = starts[panel] + depth * DEPTH_BYTES;
                prefetch_weights(&at, panels, depth, words);
                multiply_depth(at.x, depth, words, rows, vectors, dtype,
                               sums + panel * rows * PANEL_VECTORS);
            }
        }
        at.x += rows * chunk_bytes(dtype);
    }
    UNROLLED for (int64_t i = 0; i < count; i++) { result[i] = sums[i]; }
}

/* Half of a narrower panel would leave too few chains of sums in flight to gain anything. */
INLINE void multiply(const tile *at, int64_t rows, rt_dtype dtype, vec *result) {
    if (PANEL_VECTORS >= 4 && rows >= TILE_ROWS - 1 && at->is_half) {
        multiply_vectors(at, rows, PANEL_VECTORS / 2, dtype, result);
    } else {
        multiply_vectors(at, rows, PANEL_VECTORS, dtype, result);
    }
}

TILE_KERNELS(ON_VECTORS, f32, RT_F32)
TILE_KERNELS(ON_VECTORS, bf16, RT_BF16)
