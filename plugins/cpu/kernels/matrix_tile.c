/* The tile (tile.h) on AMX: up to 32 rows by one panel, as two passes of 2 × 2 matrices, or with up
 * to 16 rows one pass of 1 × 4. It is bound by loading the matrices from L2, and with few rows by
 * memory. q8 and q4 are bound by scaling each block's sums. */
#include "kernels/tile.h"

enum { VECTOR = sizeof(vec), SUM_STEP = PANEL_VECTORS * VECTOR };

/* The tile's slice of the next panel. It is asked for in even parts, and as several streams, which
 * a core reads a fifth faster than one. */
enum { STREAMS = 4 };

typedef struct slice {
    const char *weights;
    int64_t ahead, part, stream_bytes;
} slice;

INLINE slice slice_of(const tile *at, int64_t parts) {
    const int64_t bytes = at->panel_bytes / PREFETCH_SPAN * at->ahead_step / STREAMS;
    return (slice){at->weights, at->ahead, round_up(divide_up(bytes, parts), CACHE_LINE),
                   round_up(bytes, CACHE_LINE)};
}

INLINE void prefetch_part(slice *next) {
    for (const int64_t end = next->ahead + next->part; next->ahead < end;
         next->ahead += CACHE_LINE) {
        UNROLLED for (int64_t stream = 0; stream < STREAMS; stream++) {
            PREFETCH(next->weights, next->ahead + stream * next->stream_bytes, TO_L2);
        }
    }
}

/* One step along the depth. The sums are matrices 0 to 3, x is 4 and 5, and the weights 6 and 7. */
#define ADD_PRODUCT(sum, x, weights)                                                               \
    do {                                                                                           \
        if (is_bf16) {                                                                             \
            _tile_dpbf16ps(sum, x, weights);                                                       \
        } else {                                                                                   \
            _tile_dpbsud(sum, x, weights);                                                         \
        }                                                                                          \
    } while (0)

INLINE void step_tall(const char *x, int64_t x_step, const char *words, bool is_bf16) {
    _tile_loadd(4, x, x_step);
    _tile_loadd(6, words, DEPTH_BYTES);
    ADD_PRODUCT(0, 4, 6);
    _tile_loadd(7, words + VECTOR, DEPTH_BYTES);
    ADD_PRODUCT(1, 4, 7);
    _tile_loadd(5, x + MATRIX_ROWS * x_step, x_step);
    ADD_PRODUCT(2, 5, 6);
    ADD_PRODUCT(3, 5, 7);
}

INLINE void step_wide(const char *x, int64_t x_step, const char *words, bool is_bf16) {
    _tile_loadd(4, x, x_step);
    _tile_loadd(6, words, DEPTH_BYTES);
    ADD_PRODUCT(0, 4, 6);
    _tile_loadd(7, words + VECTOR, DEPTH_BYTES);
    ADD_PRODUCT(1, 4, 7);
    _tile_loadd(5, words + (int64_t)2 * VECTOR, DEPTH_BYTES);
    ADD_PRODUCT(2, 4, 5);
    _tile_loadd(6, words + (int64_t)3 * VECTOR, DEPTH_BYTES);
    ADD_PRODUCT(3, 4, 6);
}

INLINE void step(const char *x, int64_t x_step, const char *words, bool is_tall, bool is_bf16) {
    if (is_tall) {
        step_tall(x, x_step, words, is_bf16);
    } else {
        step_wide(x, x_step, words, is_bf16);
    }
}

INLINE void store_sums(vec *sums, bool is_tall) {
    vec *second = sums + (is_tall ? MATRIX_ROWS * PANEL_VECTORS : 2);
    _tile_stored(0, sums, SUM_STEP);
    _tile_stored(1, sums + 1, SUM_STEP);
    _tile_stored(2, second, SUM_STEP);
    _tile_stored(3, second + 1, SUM_STEP);
}

INLINE void multiply_pairs(const tile *at, int64_t rows, bool is_tall, vec *sums) {
    enum { CHUNK_BYTES = MATRIX_ROWS * DEPTH_BYTES };
    const int64_t chunks = at->panel_bytes / CHUNK_BYTES;
    const int64_t passes = is_tall ? 2 : 1;
    slice next = slice_of(at, passes * chunks);
    for (int64_t pass = 0; pass < passes; pass++) {
        const char *x = at->x;
        const char *words = at->weights + 2 * pass * VECTOR;
        EACH_SUM(_tile_zero);
        for (int64_t left = chunks; left > 0; left--) {
            step(x, MATRIX_ROW_BYTES, words, is_tall, true);
            prefetch_part(&next);
            x += rows * MATRIX_ROW_BYTES;
            words += CHUNK_BYTES;
        }
        store_sums(sums + 2 * pass, is_tall);
    }
}

/* Quantised weights */

static void unpack_nibbles(const char *block, vec bytes[GROUP_WORDS * PANEL_VECTORS]) {
    UNROLLED for (int64_t i = 0; i < (int64_t)GROUP_WORDS / 2 * PANEL_VECTORS; i++) {
        const vec_bits word = (vec_bits)load(block + i * VECTOR);
        vec *low = bytes + i + i / PANEL_VECTORS * PANEL_VECTORS;
        low[0] = (vec)(word & 0x0F0F0F0FU);
        low[PANEL_VECTORS] = (vec)(word >> 4 & 0x0F0F0F0FU);
    }
}

/* `words` is the block's last depth. */
INLINE void scale_rows(const input_group *x, const char *words, int64_t rows, rt_dtype dtype,
                       const vec *restrict products, vec *restrict sums) {
    vec scales[PANEL_VECTORS];
    UNROLLED for (int64_t v = 0; v < PANEL_VECTORS; v++) { scales[v] = load(words + v * VECTOR); }
    for (int64_t row = 0; row < rows; row++, products += PANEL_VECTORS, sums += PANEL_VECTORS) {
        const input_group own = {.scale = x[row].scale, .start = x[row].start};
        UNROLLED for (int64_t v = 0; v < PANEL_VECTORS; v++) {
            const vec_bits whole = (vec_bits)products[v] + (is_offset(dtype) ? own.start : 0);
            sums[v] = add_block(&own, whole, scales[v], dtype, sums[v]);
        }
    }
}

INLINE void multiply_blocks(const tile *at, int64_t rows, bool is_tall, rt_dtype dtype, vec *sums) {
    const int64_t group_bytes = group_depth(dtype) * DEPTH_BYTES;
    const int64_t passes = is_tall ? 2 : 1;
    const char *last_scales = at->weights + at->panel_bytes - DEPTH_BYTES;
    const input_group *x = (const input_group *)(const void *)at->x;
    slice next =
        slice_of(at, passes * larger(1, at->panel_bytes /
                                            (group_bytes + DEPTH_BYTES / block_groups(dtype))));
    vec products[SUM_VECTORS];
    vec bytes[GROUP_WORDS * PANEL_VECTORS];
    memset(sums, 0, (size_t)rows * SUM_STEP);
    for (const char *words = at->weights; words < last_scales; words += DEPTH_BYTES) {
        const int64_t groups = smaller(block_groups(dtype), (last_scales - words) / group_bytes);
        if (dtype == RT_Q4) {
            unpack_nibbles(words, bytes);
            settle_memory();
        }
        for (int64_t pass = 0; pass < passes; pass++) {
            const char *first = (dtype == RT_Q4 ? (const char *)bytes : words) + 2 * pass * VECTOR;
            EACH_SUM(_tile_zero);
            for (int64_t group = 0; group < groups; group++) {
                step((const char *)(x + group * rows), sizeof *x, first + group * group_bytes,
                     is_tall, false);
                prefetch_part(&next);
            }
            store_sums(products + 2 * pass, is_tall);
        }
        words += groups * group_bytes;
        scale_rows(x, words, rows, dtype, products, sums);
        x += groups * rows;
    }
}

INLINE void multiply(const tile *at, int64_t rows, bool is_tall, rt_dtype dtype, vec *sums) {
    if (dtype == RT_BF16) {
        multiply_pairs(at, rows, is_tall, sums);
    } else if (dtype == RT_R8) {
        multiply_blocks(at, rows, is_tall, RT_R8, sums);
    } else if (dtype == RT_Q8) {
        multiply_blocks(at, rows, is_tall, RT_Q8, sums);
    } else {
        multiply_blocks(at, rows, is_tall, RT_Q4, sums);
    }
}

void multiply_on_matrices(const tile *at, int64_t rows, rt_dtype dtype, vec *sums) {
    settle_memory();
    if (rows > MATRIX_ROWS) {
        multiply(at, rows, true, dtype, sums);
    } else {
        multiply(at, rows, false, dtype, sums);
    }
}
