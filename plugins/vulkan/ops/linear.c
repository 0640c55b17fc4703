/* The linear op, and packing its weight as shaders/linear.glsl describes. */
#include "common/magnitudes.h"
#include "ops/emit.h"

#include <math.h>
#include <stdlib.h>

enum { PIECE_BYTES = 16, FEW_ROWS = 16, ROWS_A_GROUP = 4 };

static shelving strips_of(const rt_context *context, int64_t columns, int64_t depth,
                          rt_dtype dtype) {
    const int64_t numbers = round_up(depth, DEPTH_UNIT) * bytes_of_number(dtype);
    return shelve(context, STRIP * (numbers + (int64_t)sizeof(float)), divide_up(columns, STRIP));
}

uint64_t vulkan_packed_bytes(rt_context *context, const rt_matrix *matrix) {
    return shelved_bytes(strips_of(context, matrix->outputs, matrix->inputs, matrix->dtype));
}

/* As in shaders/row_halves.comp */
static float scale_for(float largest) {
    return isnormal(largest) ? ldexpf(1, (int)smaller(14 - ilogbf(largest), 126)) : 1;
}

static void pack_column(const rt_matrix *matrix, int64_t column, float *row, void *strip,
                        float *scales) {
    const int64_t source = matrix->gated ? column / 2 + column % 2 * (matrix->outputs / 2) : column;
    matrix->read_row(matrix, source, row);
    const float largest = largest_magnitude(row, matrix->inputs);
    const float scale = matrix->dtype == RT_Q8 ? largest / 127 : scale_for(largest);
    for (int64_t k = 0, at = column % STRIP; k < matrix->inputs; k++, at += STRIP) {
        if (matrix->dtype == RT_Q8) {
            ((int8_t *)strip)[at] = count_steps(row[k], scale);
        } else if (matrix->dtype == RT_BF16) {
            ((uint16_t *)strip)[at] = rt_bf16_round(row[k]);
        } else {
            ((float *)strip)[at] = row[k];
        }
    }
    scales[column % STRIP] = scale;
}

rt_status vulkan_pack(rt_context *context, const rt_matrix *matrix, rt_buffer *buffer,
                      uint64_t offset, rt_error *error) {
    const shelving layout = strips_of(context, matrix->outputs, matrix->inputs, matrix->dtype);
    const size_t bytes = (size_t)layout.unit_bytes;
    float *strip = malloc(bytes + (size_t)matrix->inputs * sizeof(float));
    if (strip == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    float *row = strip + bytes / sizeof(float);
    rt_status status = RT_OK;
    for (int64_t i = 0; i < layout.units && status == RT_OK; i++) {
        memset(strip, 0, bytes);
        for (int64_t column = i * STRIP; column < smaller((i + 1) * STRIP, matrix->outputs);
             column++) {
            pack_column(matrix, column, row, strip, row - STRIP);
        }
        status =
            vulkan_write(context, buffer, offset + unit_offset(layout, i), strip, bytes, error);
    }
    free(strip);
    return status;
}

static uint64_t halves_bytes(const rt_step *step) {
    const rt_tensor *x = &step->inputs[RT_LINEAR_X];
    return (uint64_t)(x->shape.extent[0] *
                      (2 * round_up(x->shape.extent[1], DEPTH_UNIT) + PIECE_BYTES));
}

static bool suits_matrix_units(const rt_context *context, const rt_step *step) {
    return context->tuned[TUNED_MATRIX_UNITS] && step->inputs[RT_LINEAR_WEIGHT].dtype != RT_F32 &&
           step->inputs[RT_LINEAR_X].shape.extent[0] > FEW_ROWS;
}

static bool uses_matrix_units(const rt_context *context, const rt_step *step) {
    return suits_matrix_units(context, step) && halves_bytes(step) <= context->card.window;
}

/* A step that is cut takes it a piece at a time. */
uint64_t vulkan_workspace_bytes(rt_context *context, const rt_step *step) {
    return step->op == RT_OP_LINEAR && suits_matrix_units(context, step)
               ? (uint64_t)smaller((int64_t)halves_bytes(step), (int64_t)context->card.window)
               : 0;
}

static span emit_row_halves(emitter *to, const rt_step *step) {
    const rt_tensor *x = &step->inputs[RT_LINEAR_X];
    dispatch work = {.kernel = {"row_halves", {THREADS}}};
    work.arguments.row = (struct row_arguments){
        .rows = extent_of(x, 0), .width = extent_of(x, 1), .stride = stride_of(x, 0)};
    bind_tensor(&work, 0, x);
    work.spans[OUTPUT] = (span){step->workspace.buffer, step->workspace.offset, halves_bytes(step)};
    spread(&work, extent_of(x, 0), THREADS, 2 * (int64_t)extent_of(x, 1));
    emit(to, &work);
    return work.spans[OUTPUT];
}

static void choose_kernel(const rt_context *context, const rt_step *step, dispatch *work) {
    const struct linear_arguments *a = &work->arguments.linear;
    const uint32_t type = step->inputs[RT_LINEAR_WEIGHT].dtype;
    const matrix_units *units = &context->card.matrices;
    work->groups = divide_up(a->rows, TILE) * divide_up(a->strips, TILE / STRIP);
    work->loads = (a->depth + 64.0) * THREADS * 8;
    if (uses_matrix_units(context, step)) {
        enum { LARGE = 2 * TILE };
        const int64_t large_tiles = divide_up(a->rows, LARGE) * divide_up(a->strips, LARGE / STRIP);
        /* Devices with small matrices lack the registers for it. */
        const bool is_large =
            units->m == 16 && a->rows > TILE && large_tiles >= 2 * context->fewest_tiles;
        work->kernel = (kernel){
            "linear_matrix",
            {type, 4 * units->subgroup, units->m, units->n, units->k, is_large ? LARGE : TILE}};
        work->groups = is_large ? large_tiles : work->groups;
        work->loads *= is_large ? 2 : 1;
        work->turns = a->depth;
    } else if (!context->tuned[TUNED_PRODUCTS]) {
        work->kernel = (kernel){"linear_plain", {type, a->gated}};
        spread(work, (int64_t)a->rows * a->strips * STRIP >> a->gated, 1, a->depth);
    } else if (a->rows > FEW_ROWS && work->groups >= context->fewest_tiles) {
        const bool is_aligned = (work->arguments.starts[0] | a->x_stride | a->depth) % 4 == 0;
        work->kernel = (kernel){"linear_tiled", {type, is_aligned}};
        work->turns = a->depth / 16;
    } else {
        const uint32_t rows = a->rows == 1 ? 1 : ROWS_A_GROUP;
        work->kernel = (kernel){"linear_few", {type, rows}};
        spread(work, divide_up(a->rows, rows) * a->strips, THREADS, a->depth);
    }
}

void emit_linear(emitter *to, const rt_step *step) {
    const rt_tensor *in = step->inputs;
    const rt_tensor *weight = &in[RT_LINEAR_WEIGHT];
    const shelving layout =
        strips_of(to->context, weight->shape.extent[0], weight->shape.extent[1], weight->dtype);
    dispatch work = {.groups = 0};
    work.arguments.linear =
        (struct linear_arguments){.rows = extent_of(&in[RT_LINEAR_X], 0),
                                  .depth = extent_of(weight, 1),
                                  .width = extent_of(&step->outputs[0], 1),
                                  .strip_pieces = (uint32_t)(layout.unit_bytes / PIECE_BYTES),
                                  .x_stride = stride_of(&in[RT_LINEAR_X], 0),
                                  .residual_stride = stride_of(&in[RT_LINEAR_RESIDUAL], 0),
                                  .has_bias = is_present(&in[RT_LINEAR_BIAS]),
                                  .has_residual = is_present(&in[RT_LINEAR_RESIDUAL]),
                                  .gated = step->attributes.linear.gated,
                                  .activation = step->attributes.linear.activation,
                                  .scale = step->attributes.linear.scale};
    bind_tensor(&work, RT_LINEAR_X, &in[RT_LINEAR_X]);
    bind_tensor(&work, RT_LINEAR_BIAS, &in[RT_LINEAR_BIAS]);
    bind_tensor(&work, RT_LINEAR_RESIDUAL, &in[RT_LINEAR_RESIDUAL]);
    bind_tensor(&work, OUTPUT, &step->outputs[0]);
    if (uses_matrix_units(to->context, step)) {
        work.spans[RT_LINEAR_RESIDUAL + 1] = emit_row_halves(to, step);
    }
    for (int64_t first = 0; first < layout.units; first += layout.per_window) {
        work.spans[RT_LINEAR_WEIGHT] = window_at(layout, weight, first);
        work.arguments.linear.first_strip = (uint32_t)first;
        work.arguments.linear.strips = (uint32_t)smaller(layout.per_window, layout.units - first);
        choose_kernel(to->context, step, &work);
        emit(to, &work);
    }
}
