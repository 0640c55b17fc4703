/* The linear op's inner loop: up to 6 rows by one panel, with the sums in registers for the whole
 * depth. So each output is one chain of additions in input order, whatever tile it falls in.
 *
 * A tile's x is staged as [chunks][rows][LANES inputs], one stream at constant offsets. The inputs
 * are bf16 where the processor multiplies pairs of those, and otherwise f32.
 *
 * With 4 to 6 rows it is bound by the multipliers. With fewer it is bound by memory, and takes
 * several panels at once to keep more reads and more chains in flight.
 */
#ifndef RT_CPU_TILE_H
#define RT_CPU_TILE_H

#include "kernels/panel.h"

enum { TILE_ROWS = 6, TILE_VECTORS = TILE_ROWS * PANEL_VECTORS, DEPTH_BYTES = PANEL * 4 };

typedef struct tile {
    const char *x;
    const char *weights;
    int64_t panel_bytes;
    /* A tile of one panel prefetches a line for each PREFETCH_SPAN bytes that it reads: first the
     * one `ahead` bytes past `weights`, then on in steps of `ahead_step`. */
    int64_t ahead, ahead_step;
} tile;

enum { PREFETCH_SPAN = LANES == 4 ? CACHE_LINE : 4 * CACHE_LINE };

INLINE bool stages_pairs(rt_dtype dtype) { return HAS_PAIR_PRODUCT && dtype == RT_BF16; }

INLINE int64_t chunk_bytes(rt_dtype dtype) { return stages_pairs(dtype) ? 2 * LANES : 4 * LANES; }

INLINE int panels_for(int64_t rows) { return rows == 1 ? MOST_PANELS : rows <= 3 ? 2 : 1; }

/* By type and rows − 1. `sums` is [panels][rows][PANEL_VECTORS]. */
typedef void tile_kernel(const tile *at, vec *sums);
extern tile_kernel *const AT_LEVEL(tile_kernels)[2][TILE_ROWS];

#endif
