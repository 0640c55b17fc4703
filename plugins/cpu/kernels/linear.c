/* The linear op on a packed weight (see panel.h).
 *
 * Tile: up to 6 rows by one panel, its sums in registers for the whole depth. So each output is one
 * chain of additions in input order, whatever tile it falls in. A panel stays in cache while the
 * row tiles pass over it, and each of them prefetches a slice of the next panel. That is bound by
 * the multipliers. With 1 to 3 rows it is bound by memory, and a tile takes several panels at once
 * to keep more reads and more chains in flight.
 */
#include "kernels/functions.h"
#include "kernels/panel.h"

enum {
    TILE_ROWS = 6,
    TILE_VECTORS = TILE_ROWS * PANEL_VECTORS,
    PANEL_LINES = (PANEL * sizeof(uint32_t) + CACHE_LINE - 1) / CACHE_LINE, /* at one depth */
    BLOCK_TILES = 44,      /* row tiles that pass over a panel before the next panel */
    ITEMS_PER_THREAD = 16, /* at least, where there is enough work, so that threads end together */
    STREAM_AHEAD = 16,     /* depths, for tiles of few rows */
};

/* Staging: x is copied once, rounded if need be, into rows that the tiles broadcast from. */

static bool stages_pairs(rt_dtype dtype) { return HAS_PAIR_PRODUCT && dtype == RT_BF16; }

/* In bytes: an odd number of cache lines, so that the rows do not compete for the same sets. */
static int64_t staged_stride(int64_t inputs, rt_dtype dtype) {
    return round_up(inputs * (stages_pairs(dtype) ? 2 : 4), 2 * (int64_t)CACHE_LINE) + CACHE_LINE;
}

uint64_t AT_LEVEL(linear_workspace)(int64_t rows, int64_t inputs, rt_dtype dtype) {
    return (uint64_t)(rows * staged_stride(inputs, dtype));
}

static void stage_row(const float *x, int64_t inputs, rt_dtype dtype, char *staged) {
    for (int64_t i = 0; i < inputs; i += LANES) {
        const vec values = load_up_to(x + i, inputs - i, 0);
        if (stages_pairs(dtype)) {
            const vec_halves halves =
                __builtin_convertvector(round_to_bf16(values) >> 16, vec_halves);
            memcpy(staged + 2 * i, &halves, sizeof halves);
        } else {
            store(staged + 4 * i, dtype == RT_BF16 ? (vec)round_to_bf16(values) : values);
        }
    }
}

/* Tiles */

typedef struct tile {
    const char *x;
    int64_t x_stride;
    const char *weights;
    int64_t depth;
    int64_t ahead, ahead_step; /* where to prefetch, from `weights`, and the step for each depth */
} tile;

INLINE float x_at(const tile *at, int row, int64_t index) {
    float value;
    memcpy(&value, at->x + row * at->x_stride + 4 * index, sizeof value);
    return value;
}

typedef enum part { WHOLE, LOW_HALF, HIGH_HALF, BOTH_HALVES } part;

/* Adds one input's products, or with BOTH_HALVES two inputs', to every sum. */
INLINE void accumulate(const tile *at, int rows, int panels, part which, int64_t depth, vec *sums) {
    const int64_t index =
        which == LOW_HALF || which == HIGH_HALF ? 2 * depth + (which == HIGH_HALF) : depth;
    UNROLLED for (int panel = 0; panel < panels; panel++) {
        const char *words = at->weights + (panel * at->depth + depth) * PANEL * 4;
        vec weights[PANEL_VECTORS];
        UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) {
            const vec word = load(words + (size_t)v * sizeof(vec));
            weights[v] = which == LOW_HALF    ? low_halves(word)
                         : which == HIGH_HALF ? high_halves(word)
                                              : word;
        }
        UNROLLED for (int row = 0; row < rows; row++) {
            const vec x = splat(x_at(at, row, index));
            vec *sum = sums + (panel * rows + row) * PANEL_VECTORS;
            UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) {
#if HAS_PAIR_PRODUCT
                if (which == BOTH_HALVES) {
                    sum[v] = add_pair_products((vec_bits)x, (vec_bits)weights[v], sum[v]);
                    continue;
                }
#endif
                sum[v] = multiply_add(x, weights[v], sum[v]);
            }
        }
    }
}

static inline int panels_for(int64_t rows) { return rows == 1 ? MOST_PANELS : rows <= 3 ? 2 : 1; }

/* `result` is [panels][rows][PANEL_VECTORS]. */
INLINE void multiply(const tile *given, int rows, rt_dtype dtype, vec *result) {
    const tile at = *given;
    const int panels = panels_for(rows);
    const int streamed_lines = panels > 1 ? panels * PANEL_LINES : 0;
    vec sums[TILE_VECTORS];
    UNROLLED for (int i = 0; i < panels * rows * PANEL_VECTORS; i++) { sums[i] = splat(0); }
    for (int64_t depth = 0; depth < at.depth; depth++) {
        if (panels == 1) {
            PREFETCH(at.weights, at.ahead + depth * at.ahead_step, TO_L2);
        }
        UNROLLED for (int i = 0; i < streamed_lines; i++) {
            const int64_t later = i / PANEL_LINES * at.depth + depth + STREAM_AHEAD;
            PREFETCH(at.weights, later * PANEL * 4 + (int64_t)(i % PANEL_LINES) * CACHE_LINE,
                     TO_L1);
        }
        if (dtype == RT_F32 || HAS_PAIR_PRODUCT) {
            accumulate(&at, rows, panels, dtype == RT_F32 ? WHOLE : BOTH_HALVES, depth, sums);
        } else {
            accumulate(&at, rows, panels, LOW_HALF, depth, sums);
            accumulate(&at, rows, panels, HIGH_HALF, depth, sums);
        }
    }
    UNROLLED for (int i = 0; i < panels * rows * PANEL_VECTORS; i++) { result[i] = sums[i]; }
}

typedef void tile_kernel(const tile *at, vec *result);

#define TILE_KERNELS(rows)                                                                         \
    static void multiply_f32_##rows(const tile *at, vec *result) {                                 \
        multiply(at, rows, RT_F32, result);                                                        \
    }                                                                                              \
    static void multiply_bf16_##rows(const tile *at, vec *result) {                                \
        multiply(at, rows, RT_BF16, result);                                                       \
    }
TILE_KERNELS(1)
TILE_KERNELS(2)
TILE_KERNELS(3)
TILE_KERNELS(4)
TILE_KERNELS(5)
TILE_KERNELS(6)

static tile_kernel *const tile_kernels[2][TILE_ROWS] = {
    [RT_F32] = {multiply_f32_1, multiply_f32_2, multiply_f32_3, multiply_f32_4, multiply_f32_5,
                multiply_f32_6},
    [RT_BF16] = {multiply_bf16_1, multiply_bf16_2, multiply_bf16_3, multiply_bf16_4,
                 multiply_bf16_5, multiply_bf16_6},
};

/* The epilogue of one panel; `sums` is [rows][PANEL_VECTORS]. */
INLINE void finish_with(const cpu_step *step, cpu_range rows, int64_t panel, const vec *sums,
                        bool gated) {
    const int vectors = gated ? PANEL_VECTORS / 2 : PANEL_VECTORS;
    const int64_t width = step->out.extent[1];
    const float *bias = step->in[RT_LINEAR_BIAS].data;
    const cpu_tensor residual = step->in[RT_LINEAR_RESIDUAL];
    const rt_activation activation = step->attributes.linear.activation;
    const float scale = step->attributes.linear.scale;
    float *out = step->out.data;
    for (int v = 0; v < vectors; v++) {
        const int64_t column = (panel * vectors + v) * LANES;
        const int64_t left = width - column;
        if (left <= 0) {
            return;
        }
        const vec shift = bias != NULL ? load_up_to(bias + column, left, 0) : splat(0);
        const vec partner_shift =
            gated && bias != NULL ? load_up_to(bias + width + column, left, 0) : splat(0);
        const vec *sum = sums + v;
        for (int64_t row = rows.begin; row < rows.end; row++, sum += PANEL_VECTORS) {
            vec y = activate(sum[0] + shift, activation);
            y = (gated ? y * (sum[vectors] + partner_shift) : y) * scale;
            if (residual.data != NULL) {
                y += load_up_to(row_of(&residual, row) + column, left, 0);
            }
            store_up_to(out + row * width + column, left, y);
        }
    }
}

static void finish(const cpu_step *step, cpu_range rows, int64_t panel, const vec *sums) {
    if (step->attributes.linear.gated) {
        finish_with(step, rows, panel, sums, true);
    } else {
        finish_with(step, rows, panel, sums, false);
    }
}

/* Rows are dealt evenly into tiles, so that with more than one tile none has under three rows, and
 * tiles into blocks. An item of work is a slice of a block's tiles against one group of panels. */
typedef struct division {
    int64_t rows, tiles, blocks, slices;
    int64_t group, groups; /* panels in a group, and how many groups */
} division;

static division divide(int64_t rows, int64_t outputs, int32_t threads) {
    division cut = {.rows = rows, .tiles = divide_up(rows, TILE_ROWS)};
    cut.blocks = divide_up(cut.tiles, BLOCK_TILES);
    cut.group = panels_for(rows / cut.tiles);
    cut.groups = divide_up(divide_up(outputs, PANEL), cut.group);
    const int64_t wanted =
        threads == 1 ? 1 : divide_up((int64_t)ITEMS_PER_THREAD * threads, cut.blocks * cut.groups);
    cut.slices = larger(1, smaller(wanted, cut.tiles / cut.blocks / 4));
    return cut;
}

static void run_item(const cpu_step *step, const division *cut, int64_t item) {
    const cpu_tensor *weight = &step->in[RT_LINEAR_WEIGHT];
    const int64_t depth = panel_depth(weight->extent[1], weight->dtype);
    const int64_t panel_bytes = depth * PANEL * 4;
    const int64_t first_panel = item / cut->slices % cut->groups * cut->group;
    const cpu_range block = team_part(cut->tiles, item / cut->slices / cut->groups, cut->blocks);
    const cpu_range slice = team_part(block.end - block.begin, item % cut->slices, cut->slices);
    tile at = {.x_stride = staged_stride(weight->extent[1], weight->dtype),
               .depth = depth,
               .ahead_step =
                   smaller(CACHE_LINE, divide_up((int64_t)PANEL * 4, block.end - block.begin))};
    for (int64_t number = slice.begin; number < slice.end; number++) {
        const cpu_range rows = team_part(cut->rows, block.begin + number, cut->tiles);
        const int64_t height = rows.end - rows.begin;
        const int64_t panels = panels_for(height);
        at.x = step->workspace + rows.begin * at.x_stride;
        at.ahead = panel_bytes + number * depth * at.ahead_step;
        for (int64_t panel = first_panel; panel < first_panel + cut->group; panel += panels) {
            vec sums[TILE_VECTORS];
            at.weights = (const char *)weight->data + panel * panel_bytes;
            tile_kernels[weight->dtype][height - 1](&at, sums);
            for (int64_t i = 0; i < panels; i++) {
                finish(step, rows, panel + i, sums + i * height * PANEL_VECTORS);
            }
        }
    }
}

void AT_LEVEL(linear)(const cpu_step *step, cpu_worker *worker) {
    const cpu_tensor *x = &step->in[RT_LINEAR_X];
    const cpu_tensor *weight = &step->in[RT_LINEAR_WEIGHT];
    const int64_t stride = staged_stride(x->extent[1], weight->dtype);
    const cpu_range share = team_share(worker, x->extent[0]);
    for (int64_t row = share.begin; row < share.end; row++) {
        stage_row(row_of(x, row), x->extent[1], weight->dtype, step->workspace + row * stride);
    }
    team_barrier(worker);

    const division cut = divide(x->extent[0], weight->extent[0], worker->count);
    cpu_queue queue = queue_open(worker, cut.blocks * cut.groups * cut.slices);
    for (int64_t item; queue_take(&queue, &item);) {
        run_item(step, &cut, item);
    }
}
