/* The linear op's inner loop: up to 6 rows by one panel, with the sums in registers for the whole
 * depth. So each output is one chain of additions in input order, whatever tile it falls in.
 *
 * A tile's x is staged as [chunks][rows][chunk_inputs], one stream at constant offsets. The inputs
 * are bf16 where the processor multiplies pairs of those, and otherwise f32. With a quantised
 * weight it is [groups][rows] of input_group.
 *
 * With 4 to 6 rows it is bound by the multipliers. With fewer it is bound by memory, and takes
 * several panels at once to keep more reads and more chains in flight.
 *
 * AMX has a taller tile for all but f32 (matrix_tile.c).
 */
#ifndef RT_CPU_TILE_H
#define RT_CPU_TILE_H

#include "kernels/panel.h"

enum { TILE_ROWS = 6, TILE_VECTORS = TILE_ROWS * PANEL_VECTORS };

/* A tile on matrices reads and writes whole ones, whatever its rows. */
enum {
    MATRIX_TILE_ROWS = 2 * MATRIX_ROWS,
    SUM_VECTORS = HAS_MATRICES ? MATRIX_TILE_ROWS * PANEL_VECTORS : TILE_VECTORS,
    STAGING_SLACK = HAS_MATRICES ? MATRIX_ROWS * sizeof(input_group) : 0,
};

typedef struct tile {
    const char *x;
    const char *weights;
    int64_t panel_bytes;
    /* A tile of one panel prefetches a line for each PREFETCH_SPAN bytes that it reads: first the
     * one `ahead` bytes past `weights`, then on in steps of `ahead_step`. */
    int64_t ahead, ahead_step;
    bool is_half; /* the second half of the panel is padding, so its sums are not wanted */
} tile;

enum { PREFETCH_SPAN = LANES == 4 ? CACHE_LINE : 4 * CACHE_LINE };

INLINE bool stages_pairs(rt_dtype dtype) { return HAS_PAIR_PRODUCT && dtype == RT_BF16; }

INLINE int64_t input_bytes(rt_dtype dtype) { return stages_pairs(dtype) ? 2 : 4; }
INLINE int64_t chunk_bytes(rt_dtype dtype) { return chunk_inputs(dtype) * input_bytes(dtype); }

/* Where an input of the first row lies in a staged tile */
INLINE int64_t staged_offset(int64_t input, int64_t rows, rt_dtype dtype) {
    const int64_t within = input & (chunk_inputs(dtype) - 1);
    return ((input - within) * rows + within) * input_bytes(dtype);
}

INLINE void stage_vector(char *staged, vec values, rt_dtype dtype) {
    if (stages_pairs(dtype)) {
        store_as_bf16(staged, values);
    } else {
        store(staged, dtype == RT_BF16 ? (vec)round_to_bf16(values) : values);
    }
}

INLINE int panels_for(int64_t rows) { return rows == 1 ? MOST_PANELS : rows <= 3 ? 2 : 1; }

/* The same pointer, about which the compiler then knows nothing. */
INLINE const char *opaque(const char *pointer) {
    __asm__("" : "+r"(pointer));
    return pointer;
}

/* For a tile of `panels` that is about to read `words`, `depth` words into a chunk or a group. */
INLINE void prefetch_weights(tile *at, int64_t panels, int64_t depth, const char *words) {
    /* Zen 4 streams weights a quarter faster through L2, and from close ahead. */
    enum { STREAM_AHEAD = (LANES == 16 ? 2 : 16) * DEPTH_BYTES };
    enum { STREAM_TO = LANES == 16 ? TO_L2 : TO_L1 };
    if (panels == 1 && depth * DEPTH_BYTES % PREFETCH_SPAN == 0) {
        PREFETCH(at->weights, at->ahead, TO_L2);
        at->ahead += at->ahead_step;
    }
    UNROLLED for (int64_t byte = 0; byte < DEPTH_BYTES; byte += CACHE_LINE) {
        if (panels > 1) {
            PREFETCH(words, STREAM_AHEAD + byte, STREAM_TO);
        }
    }
}

/* By rows − 1. `sums` is [panels][rows][PANEL_VECTORS]. */
typedef void tile_kernel(const tile *at, vec *sums);
typedef tile_kernel *const tile_kernels[TILE_ROWS];
extern tile_kernels ON_VECTORS(tiles_f32), ON_VECTORS(tiles_bf16), AT_LEVEL(tiles_q8),
    AT_LEVEL(tiles_q4), AT_LEVEL(tiles_r8), AT_LEVEL(tiles_r16);

void multiply_on_matrices(const tile *at, int64_t rows, rt_dtype dtype, vec *sums);

/* bf16 takes to the matrices with any rows, since they round differently. Integer sums are exact.
 */
INLINE bool uses_matrices(int64_t rows, rt_dtype dtype) {
    return HAS_MATRICES && dtype != RT_F32 && (dtype == RT_BF16 || rows > TILE_ROWS);
}

/* `sums` has room for SUM_VECTORS. */
INLINE void multiply_tile(const tile *at, int64_t rows, rt_dtype dtype, bool on_matrices,
                          vec *sums) {
    static tile_kernel *const *const kernels[] = {
        [RT_F32] = ON_VECTORS(tiles_f32),
        [RT_BF16] = ON_VECTORS(tiles_bf16),
        [RT_Q8] = AT_LEVEL(tiles_q8),
        [RT_Q4] = AT_LEVEL(tiles_q4),
#if HAS_BYTE_PRODUCT
        [RT_R8] = AT_LEVEL(tiles_r8),
#endif
#if USES_SHORTS
        [RT_R16] = AT_LEVEL(tiles_r16),
#endif
    };
    if (HAS_MATRICES && on_matrices) {
        multiply_on_matrices(at, rows, dtype, sums);
    } else {
        kernels[dtype][rows - 1](at, sums);
    }
}

/* Defines one of the tile_kernels from the file's own multiply(at, rows, dtype, sums). */
#define TILE_KERNEL(type, dtype, rows)                                                             \
    static void multiply_##type##_##rows(const tile *at, vec *sums) {                              \
        multiply(at, rows, dtype, sums);                                                           \
    }
#define TILE_KERNELS(named, type, dtype)                                                           \
    TILE_KERNEL(type, dtype, 1)                                                                    \
    TILE_KERNEL(type, dtype, 2)                                                                    \
    TILE_KERNEL(type, dtype, 3)                                                                    \
    TILE_KERNEL(type, dtype, 4)                                                                    \
    TILE_KERNEL(type, dtype, 5)                                                                    \
    TILE_KERNEL(type, dtype, 6)                                                                    \
    tile_kernels named(tiles_##type) = {multiply_##type##_1, multiply_##type##_2,                  \
                                        multiply_##type##_3, multiply_##type##_4,                  \
                                        multiply_##type##_5, multiply_##type##_6};

#endif
