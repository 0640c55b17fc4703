/* The layout of a packed weight: [panels][depth][PANEL] 32-bit words, so that a panel is one
 * contiguous stream. A word is an f32, or the bf16 numbers of inputs 2d (low half) and 2d + 1. A
 * panel holds PANEL output columns; if gated, PANEL / 2 gates and then their partners. Whatever
 * lies past the matrix is zero. A quantised column's words are blocks (blocks.h). */
#ifndef RT_CPU_PANEL_H
#define RT_CPU_PANEL_H

#include "kernels/blocks.h"
#include "kernels/matrices.h"

enum {
    /* With six rows, the sums fill three quarters of the registers. */
    PANEL_VECTORS = REGISTERS / 8,
    PANEL = PANEL_VECTORS * LANES,
    DEPTH_BYTES = PANEL * 4,
    /* A tile of few rows takes up to this many panels at once, and a weight has a multiple of it.
     */
    MOST_PANELS = 8 / PANEL_VECTORS,
};

/* The inputs that are multiplied in one go, unless they are quantised */
INLINE int64_t chunk_inputs(rt_dtype dtype) {
    return HAS_MATRICES && dtype == RT_BF16 ? MATRIX_INPUTS : LANES;
}

/* The inputs are padded to whole chunks, or whole groups. */
static inline int64_t panel_depth(int64_t inputs, rt_dtype dtype) {
    if (rt_dtype_is_quantised(dtype)) {
        const int64_t groups = divide_up(inputs, group_inputs(dtype));
        return groups * group_depth(dtype) + divide_up(groups, block_groups(dtype));
    }
    return round_up(inputs, chunk_inputs(dtype)) / (dtype == RT_BF16 ? 2 : 1);
}

/* `outputs` counts the weight's rows, gates included. */
static inline int64_t panel_count(int64_t outputs) {
    return round_up(divide_up(outputs, PANEL), MOST_PANELS);
}

/* Each thread of a team packs its share of a strided f32 or bf16 weight. */
void AT_LEVEL(repack)(const cpu_tensor *weight, void *packed, const cpu_worker *worker);

#endif
