/* The linear op: staging x and any weight that is not packed, dealing out the tiles (tile.h), and
 * the epilogue. A panel stays in cache while the row tiles pass over it, and each of them
 * prefetches a slice of the next panel, so with enough rows the weights stream from memory at no
 * cost. */
#include "kernels/functions.h"
#include "kernels/tile.h"
#include "kernels/transpose.h"

enum {
    BLOCK_ROWS = 264,       /* that pass over a panel before the next panel */
    ITEMS_PER_THREAD = 16,  /* where there is enough work, so that the threads end together */
    SLICE_TILES = 4,        /* the fewest that are worth reading a panel for */
    FEWEST_ITEMS = 2,       /* unless a thread would then have fewer items than this */
    NARROW_BYTES = 1 << 16, /* the largest weight that a single tile goes through */
    CACHED_BYTES = 1 << 22, /* the largest that a band of tiles does */
    BAND_BYTES = 3 << 17,   /* the most staged x in a band */
    BAND_TILES = 8,         /* the fewest in a band, and in a thread's share */
};

/* Rows are dealt evenly into tiles, so that with more than one tile none has under three rows, and
 * tiles into blocks. On matrices only the last tile is short. An item of work is a slice of a
 * block's tiles against one group of panels. */
typedef struct division {
    bool on_matrices;
    int64_t rows;
    int64_t tiles, height, taller; /* the first `taller` tiles have a row more than `height` */
    int64_t blocks, slices;
    int64_t group, groups; /* panels in a group, and how many groups */
} division;

static int64_t panels_at_once(const division *cut, int64_t height) {
    return HAS_MATRICES && cut->on_matrices ? 1 : panels_for(height);
}

static division divide(int64_t rows, int64_t outputs, rt_dtype dtype, int32_t threads) {
    division cut = {uses_matrices(rows, dtype), .rows = rows};
    const int64_t most = cut.on_matrices ? MATRIX_TILE_ROWS : TILE_ROWS;
    cut.tiles = divide_up(rows, most);
    cut.height = cut.on_matrices ? most : rows / cut.tiles;
    cut.taller = cut.on_matrices ? 0 : rows % cut.tiles;
    cut.blocks = divide_up(cut.tiles, BLOCK_ROWS / most);
    cut.group = panels_at_once(&cut, cut.height);
    cut.groups = divide_up(divide_up(outputs, PANEL), cut.group);
    const int64_t wanted = divide_up((int64_t)ITEMS_PER_THREAD * threads, cut.blocks * cut.groups);
    const int64_t needed = divide_up((int64_t)FEWEST_ITEMS * threads, cut.blocks * cut.groups);
    const int64_t tiles = cut.tiles / cut.blocks;
    cut.slices = larger(smaller(needed, tiles), smaller(wanted, tiles / SLICE_TILES));
    return cut;
}

static cpu_range rows_of(const division *cut, int64_t number) {
    const int64_t first = number * cut->height + smaller(number, cut->taller);
    return (cpu_range){first, smaller(first + cut->height + (number < cut->taller), cut->rows)};
}

/* Staging */

static int64_t staged_row_bytes(int64_t inputs, rt_dtype dtype) {
    return rt_dtype_is_quantised(dtype)
               ? divide_up(inputs, group_inputs(dtype)) * (int64_t)sizeof(input_group)
               : round_up(inputs, chunk_inputs(dtype)) * input_bytes(dtype);
}

uint64_t AT_LEVEL(linear_workspace)(int64_t rows, int64_t inputs, rt_dtype dtype) {
    return (uint64_t)round_up(rows * staged_row_bytes(inputs, dtype) + STAGING_SLACK, CACHE_LINE);
}

/* A tile on matrices has more rows than the processor follows at once. */
static void stage_by_rows(const cpu_tensor x, cpu_range rows, char *staged) {
    const int64_t inputs = x.extent[1];
    for (int64_t row = rows.begin; row < rows.end; row++, staged += chunk_bytes(RT_BF16)) {
        for (int64_t i = 0; i < round_up(inputs, chunk_inputs(RT_BF16)); i += LANES) {
            stage_vector(staged + staged_offset(i, rows.end - rows.begin, RT_BF16),
                         load_up_to(row_of(&x, row) + i, inputs - i, 0), RT_BF16);
        }
    }
}

/* x must have whole rows. If it `looks_ahead`, it asks for the next tile's. */
static void stage_tile(const cpu_tensor x, cpu_range rows, rt_dtype dtype, bool looks_ahead,
                       char *staged) {
    const int64_t inputs = x.extent[1];
    if (rt_dtype_is_quantised(dtype)) {
        (block_groups(dtype) > 1 ? AT_LEVEL(quantise_long_inputs) : AT_LEVEL(quantise_inputs))(
            &x, rows, dtype, (input_group *)(void *)staged);
        return;
    }
    if (HAS_MATRICES && dtype == RT_BF16) {
        stage_by_rows(x, rows, staged);
        return;
    }
    const int64_t ahead = looks_ahead ? bytes_to_next_rows(&x, rows) : 0;
    for (int64_t i = 0; i < inputs; i += LANES) {
        for (int64_t row = rows.begin; row < rows.end; row++, staged += chunk_bytes(dtype)) {
            PREFETCH(row_of(&x, row) + i, ahead, TO_L2);
            stage_vector(staged, load_up_to(row_of(&x, row) + i, inputs - i, 0), dtype);
        }
    }
}

/* LANES rows by LANES inputs, with zeros for what lies past x */
static void load_square(const cpu_tensor *x, int64_t row, int64_t input, vec square[LANES]) {
    const float *from = row_of(x, row) + input * x->stride[1];
    const int64_t rows = smaller(LANES, x->extent[0] - row);
    const int64_t inputs = smaller(LANES, x->extent[1] - input);
    if (x->stride[0] == 1 && rows == LANES) {
        vec columns[LANES];
        UNROLLED for (int64_t i = 0; i < LANES; i++) {
            columns[i] = i < inputs ? load(from + i * x->stride[1]) : splat(0);
        }
        copy_transposed(columns, sizeof(vec), square, sizeof(vec));
        return;
    }
    for (int64_t i = 0; i < rows; i++) {
        for (int64_t lane = 0; lane < LANES; lane++) {
            square[i][lane] = lane < inputs ? from[i * x->stride[0] + lane * x->stride[1]] : 0;
        }
    }
}

/* Any other x is mostly a transposed one, so it is read in bands of inputs. */
static void stage_strided(const cpu_tensor *x, const division *cut, cpu_range tiles, rt_dtype dtype,
                          char *workspace) {
    const int64_t row_bytes = staged_row_bytes(x->extent[1], dtype);
    for (int64_t input = 0; input < round_up(x->extent[1], chunk_inputs(dtype)); input += LANES) {
        vec square[LANES];
        int64_t used = LANES;
        for (int64_t number = tiles.begin; number < tiles.end; number++) {
            const cpu_range rows = rows_of(cut, number);
            char *staged = workspace + rows.begin * row_bytes +
                           staged_offset(input, rows.end - rows.begin, dtype);
            for (int64_t row = rows.begin; row < rows.end; row++, staged += chunk_bytes(dtype)) {
                if (used == LANES) {
                    load_square(x, row, input, square);
                    used = 0;
                }
                stage_vector(staged, square[used++], dtype);
            }
        }
    }
}

/* The epilogue */

typedef struct epilogue {
    float *out;
    const float *bias, *residual;
    int64_t width, residual_stride;
    int64_t columns; /* that one panel yields */
    float scale;
    rt_activation activation;
    bool gated;
} epilogue;

/* Another core may have had these lines last. Asking before the tile hides the wait. It must be
 * inlined: GCC drops a call to a function that does nothing but prefetch. */
INLINE void prefetch_rows(const epilogue *then, cpu_range rows, int64_t panel) {
    for (int64_t row = rows.begin; row < rows.end; row++) {
        for (int64_t at = panel * then->columns; at < (panel + 1) * then->columns;
             at += CACHE_LINE / 4) {
            PREFETCH_TO_WRITE(then->out, 4 * (row * then->width + at));
            if (then->residual != NULL) {
                PREFETCH(then->residual, 4 * (row * then->residual_stride + at), TO_L1);
            }
        }
    }
}

/* `sums` is [rows][PANEL_VECTORS]. */
INLINE void finish_with(const epilogue then, cpu_range rows, int64_t panel, const vec *sums,
                        rt_activation activation, bool gated) {
    const int64_t vectors = gated ? PANEL_VECTORS / 2 : PANEL_VECTORS;
    for (int64_t v = 0; v < vectors; v++) {
        const int64_t column = (panel * vectors + v) * LANES;
        const int64_t left = then.width - column;
        if (left <= 0) {
            return;
        }
        const bool shifts = then.bias != NULL;
        const vec shift = shifts ? load_up_to(then.bias + column, left, 0) : splat(0);
        const vec partner_shift =
            shifts && gated ? load_up_to(then.bias + then.width + column, left, 0) : splat(0);
        const vec *sum = sums + v;
        for (int64_t row = rows.begin; row < rows.end; row++, sum += PANEL_VECTORS) {
            vec y = activate(sum[0] + shift, activation);
            y = (gated ? y * (sum[vectors] + partner_shift) : y) * then.scale;
            if (then.residual != NULL) {
                y += load_up_to(then.residual + row * then.residual_stride + column, left, 0);
            }
            store_up_to(then.out + row * then.width + column, left, y);
        }
    }
}

static void finish(const epilogue *then, cpu_range rows, int64_t panel, const vec *sums) {
    if (!then->gated && then->activation == RT_ACTIVATION_NONE) {
        finish_with(*then, rows, panel, sums, RT_ACTIVATION_NONE, false);
    } else if (then->gated && then->activation == RT_ACTIVATION_SILU) {
        finish_with(*then, rows, panel, sums, RT_ACTIVATION_SILU, true);
    } else if (!then->gated && then->activation == RT_ACTIVATION_GELU) {
        finish_with(*then, rows, panel, sums, RT_ACTIVATION_GELU, false);
    } else {
        finish_with(*then, rows, panel, sums, then->activation, then->gated);
    }
}

static bool is_half(const epilogue *then, int64_t panel) {
    return !then->gated && then->width - panel * PANEL <= PANEL / 2;
}

/* So that `tiles` between them prefetch the whole of the next panel */
static int64_t ahead_step(const division *cut, int64_t tiles) {
    return smaller(cut->on_matrices ? PREFETCH_SPAN : CACHE_LINE, divide_up(PREFETCH_SPAN, tiles));
}

static void run_item(const cpu_step *step, const char *panels_start, const division *cut,
                     const epilogue *then, int64_t item) {
    const cpu_tensor *weight = &step->in[RT_LINEAR_WEIGHT];
    const int64_t row_bytes = staged_row_bytes(weight->extent[1], weight->dtype);
    const int64_t first_panel = item / cut->slices % cut->groups * cut->group;
    const cpu_range block = team_part(cut->tiles, item / cut->slices / cut->groups, cut->blocks);
    const cpu_range slice = team_part(block.end - block.begin, item % cut->slices, cut->slices);
    tile at = {.panel_bytes = panel_depth(weight->extent[1], weight->dtype) * DEPTH_BYTES,
               .ahead_step = ahead_step(cut, block.end - block.begin)};
    for (int64_t number = slice.begin; number < slice.end; number++) {
        const cpu_range rows = rows_of(cut, block.begin + number);
        const int64_t height = rows.end - rows.begin;
        const int64_t panels = panels_at_once(cut, height);
        at.x = step->workspace + rows.begin * row_bytes;
        at.ahead = at.panel_bytes + number * (at.panel_bytes / PREFETCH_SPAN) * at.ahead_step;
        for (int64_t panel = first_panel; panel < first_panel + cut->group; panel += panels) {
            vec sums[SUM_VECTORS];
            at.weights = panels_start + panel * at.panel_bytes;
            at.is_half = is_half(then, panel);
            prefetch_rows(then, rows, panel);
            multiply_tile(&at, height, weight->dtype, cut->on_matrices, sums);
            for (int64_t i = 0; i < panels; i++) {
                finish(then, rows, panel + i, sums + i * height * PANEL_VECTORS);
            }
        }
    }
}

/* The tiles in a band of run_bands; 0 if the weight is too large for that, or the rows too few. */
static int64_t band_tiles(const cpu_tensor *weight, const division *cut, int32_t threads) {
    const int64_t inputs = weight->extent[1];
    const int64_t bytes = cut->groups * panel_depth(inputs, weight->dtype) * DEPTH_BYTES;
    if (cut->group > 1 || cut->tiles < (int64_t)BAND_TILES * threads || bytes > CACHED_BYTES) {
        return 0;
    }
    if (bytes <= NARROW_BYTES) {
        return 1;
    }
    const int64_t most = BAND_BYTES / (cut->height * staged_row_bytes(inputs, weight->dtype));
    return most >= BAND_TILES ? most : 0;
}

/* Makes a tile prefetch the rows of x after its own, in place of weights, if it has the turns.
 * Spread among the products they cost nothing, whereas staging would wait for them. */
static bool aim_at_next_rows(const cpu_tensor *x, cpu_range rows, tile *at) {
    const int64_t bytes = bytes_to_next_rows(x, rows);
    const int64_t stride = divide_up(bytes, at->panel_bytes / PREFETCH_SPAN);
    if (stride > CACHE_LINE) {
        return false;
    }
    at->ahead = (int64_t)((uintptr_t)row_of(x, rows.begin) - (uintptr_t)at->weights) + bytes;
    at->ahead_step = stride;
    return true;
}

/* A weight that stays in the cache costs little to read again. So each thread takes its even share
 * of the rows, as in the steps before and after, and a band of those goes through every panel while
 * it is in the core's own cache. */
static void run_bands(const cpu_step *step, const char *panels, const division *cut,
                      const epilogue *then, cpu_range share, int64_t most) {
    const cpu_tensor *weight = &step->in[RT_LINEAR_WEIGHT];
    const int64_t row_bytes = staged_row_bytes(weight->extent[1], weight->dtype);
    char *staged = step->workspace + rows_of(cut, share.begin).begin * row_bytes;
    tile at = {.panel_bytes = panel_depth(weight->extent[1], weight->dtype) * DEPTH_BYTES};
    const int64_t bands = divide_up(share.end - share.begin, most);
    for (int64_t index = 0; index < bands; index++) {
        const cpu_range band = team_part(share.end - share.begin, index, bands);
        const int64_t first = share.begin + band.begin;
        const int64_t first_row = rows_of(cut, first).begin;
        const int64_t weight_step = most > 1 ? ahead_step(cut, band.end - band.begin) : 0;
        for (int64_t panel = 0; panel < cut->groups; panel++) {
            at.weights = panels + panel * at.panel_bytes;
            at.is_half = is_half(then, panel);
            const int64_t next = panel + 1 < cut->groups ? 1 : -panel;
            for (int64_t number = 0; number < band.end - band.begin; number++) {
                const cpu_range rows = rows_of(cut, first + number);
                char *x = staged + (rows.begin - first_row) * row_bytes;
                vec sums[SUM_VECTORS];
                at.x = x;
                at.ahead_step = weight_step;
                at.ahead =
                    next * at.panel_bytes + number * (at.panel_bytes / PREFETCH_SPAN) * weight_step;
                if (panel == 0) {
                    const bool fetches = most > 1 && !cut->on_matrices &&
                                         aim_at_next_rows(&step->in[RT_LINEAR_X], rows, &at);
                    stage_tile(step->in[RT_LINEAR_X], rows, weight->dtype, !fetches, x);
                }
                prefetch_rows(then, rows, panel);
                multiply_tile(&at, rows.end - rows.begin, weight->dtype, cut->on_matrices, sums);
                finish(then, rows, panel, sums);
            }
        }
    }
}

void AT_LEVEL(linear)(const cpu_step *step, cpu_worker *worker) {
    const cpu_tensor *x = &step->in[RT_LINEAR_X];
    const cpu_tensor *weight = &step->in[RT_LINEAR_WEIGHT];
    const division cut = divide(x->extent[0], weight->extent[0], weight->dtype, worker->count);
    const cpu_range share = team_share(worker, cut.tiles);
    const int64_t inputs = x->extent[1];
    const bool has_whole_rows = x->stride[1] == 1 || inputs == 1;
    const int64_t band = has_whole_rows ? band_tiles(weight, &cut, worker->count) : 0;
    char *packed =
        weight->is_packed
            ? weight->data
            : step->workspace + AT_LEVEL(linear_workspace)(x->extent[0], inputs, weight->dtype);
    if (worker->phase == 0 && !(band > 0 && weight->is_packed)) {
        if (!has_whole_rows) {
            stage_strided(x, &cut, share, weight->dtype, step->workspace);
        } else if (band == 0) {
            for (int64_t number = share.begin; number < share.end; number++) {
                const cpu_range rows = rows_of(&cut, number);
                stage_tile(*x, rows, weight->dtype, true,
                           step->workspace + rows.begin * staged_row_bytes(inputs, weight->dtype));
            }
        }
        if (!weight->is_packed) {
            AT_LEVEL(repack)(weight, packed, worker);
        }
        worker->has_more = true;
        return;
    }

    const epilogue then = {.out = step->out.data,
                           .bias = step->in[RT_LINEAR_BIAS].data,
                           .residual = step->in[RT_LINEAR_RESIDUAL].data,
                           .width = step->out.extent[1],
                           .residual_stride = step->in[RT_LINEAR_RESIDUAL].stride[0],
                           .columns = step->attributes.linear.gated ? PANEL / 2 : PANEL,
                           .scale = step->attributes.linear.scale,
                           .activation = step->attributes.linear.activation,
                           .gated = step->attributes.linear.gated};
    if (band > 0) {
        run_bands(step, packed, &cut, &then, share, band);
        return;
    }
    cpu_queue queue = queue_open(worker, cut.blocks * cut.groups * cut.slices);
    for (int64_t item; queue_take(&queue, &item);) {
        run_item(step, packed, &cut, &then, item);
    }
}
