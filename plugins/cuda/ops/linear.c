/* The linear op. It is one product if cuBLASLt can do the whole epilogue. Otherwise it is a fused
 * product, or a bare one and then the `finish` kernel.
 *
 * cuBLASLt never activates, since its GELU is the tanh form and it does not say what its ReLU makes
 * of a NaN. A bare product of floats has the output's type, and is finished in place unless gated.
 */
#include "common/layouts.h"
#include "ops/emit.h"

/* A step whose operands are ready. */
typedef struct staged {
    const rt_step *step;
    product bare;
    finish_arguments then;
    char *workspace;     /* what is left of it */
    rope_arguments rope; /* with no heads, if none follows */
} staged;

static rt_dtype weight_type(const rt_step *step) { return step->inputs[RT_LINEAR_WEIGHT].dtype; }

static int64_t rows_of(const rt_step *step) { return step->outputs[0].shape.extent[0]; }

/* With a norm, x is made from that step's input. False if that cannot be done. `last` is the step
 * itself, or RoPE after it. */
static bool stage(emitter *to, const rt_step *norm, const rt_step *step, const rt_step *last,
                  staged *made) {
    const rt_tensor *x = &step->inputs[RT_LINEAR_X];
    const int64_t rows = rows_of(step);
    held_weight weight = weight_of(step);
    char *workspace = address_of(step->workspace.buffer, step->workspace.offset);
    emit_widened(to, &step->inputs[RT_LINEAR_WEIGHT], &weight, &workspace);
    *made = (staged){step,
                     {.weight = weight.numbers,
                      .scale = 1,
                      .rows = rows,
                      .columns = weight.columns,
                      .depth = weight.depth},
                     {.residual = matrix_of(&step->inputs[RT_LINEAR_RESIDUAL]),
                      .out = matrix_of(&step->outputs[0]),
                      .bias = data_of(&step->inputs[RT_LINEAR_BIAS]),
                      .column_steps = weight.steps,
                      .rows = rows,
                      .width = step->outputs[0].shape.extent[1],
                      .activation = step->attributes.linear.activation,
                      .gated = step->attributes.linear.gated,
                      .is_interleaved = weight.is_interleaved,
                      .scale = step->attributes.linear.scale},
                     .workspace = NULL};
    if (last->op == RT_OP_ROPE) {
        made->rope = rope_arguments_of(last);
    }
    if (weight_type(step) == RT_R8) {
        float *steps = (float *)(workspace + aligned(rows * weight.depth));
        made->bare.x = (matmul_operand){workspace, weight.depth, 1, RT_R8};
        made->then.row_steps = steps;
        made->workspace = (char *)steps + aligned(4 * rows);
        return emit_quantised(to, x, norm,
                              (quantise_arguments){.bytes = (int8_t *)workspace,
                                                   .steps = steps,
                                                   .depth = (int32_t)weight.depth});
    }
    const rt_tensor lines = as_rows(x);
    made->bare.x = operand_of(x, weight_type(step) != RT_F32 ? emit_narrowed(to, &lines, &workspace)
                                                             : matrix_of(&lines));
    made->workspace = workspace;
    return true;
}

/* cuBLASLt adds its bias after scaling, and wants both bias and residual in the output's type. */
static bool is_one_product(const finish_arguments *then) {
    return then->activation == RT_ACTIVATION_NONE && !then->gated && then->row_steps == NULL &&
           !(then->out.narrow && then->residual.data != NULL) &&
           (then->bias == NULL || then->scale == 1);
}

static bool emit_whole(emitter *to, staged ready, int32_t rank) {
    product whole = ready.bare;
    whole.out = ready.then.out;
    whole.residual = ready.then.residual;
    whole.bias = ready.then.bias;
    whole.scale = ready.then.scale;
    const rt_tensor bias = bias_row(ready.step);
    if (narrowed_bytes(&bias) > 0) {
        whole.bias = emit_narrowed(to, &bias, &ready.workspace).data;
    }
    return emit_product(to, &whole, rank);
}

/* `variant` is PLAIN, or a rank. */
static bool emit_in_two(emitter *to, staged ready, int32_t variant) {
    finish_arguments *then = &ready.then;
    const bool is_bytes = then->row_steps != NULL;
    const matrix apart = {ready.workspace, ready.bare.columns, then->out.narrow && !is_bytes};
    then->x = ready.bare.out = then->gated || is_bytes ? apart : then->out;
    then->is_integer = is_bytes && variant != PLAIN;
    if (variant == PLAIN) {
        emit_plain_product(to, &ready.bare);
    } else if (!emit_product(to, &ready.bare, variant)) {
        return false;
    }
    emit_finish(to, *then);
    return true;
}

/* Fused products */

#define TILE_SIZE(name, rows, columns, ...) {rows, columns},
static const struct { int32_t rows, columns; } tiles[] = {FUSED_TILES(TILE_SIZE)};

static bool has_whole_pieces(const matmul_operand *of, int64_t depth) {
    const int64_t size = of->dtype == RT_R8 ? 1 : 2;
    const uint64_t bytes = (uintptr_t)of->data | (uint64_t)((of->outer_stride | depth) * size);
    return of->inner_stride == 1 && bytes % 16 == 0;
}

/* A thread must have each channel's partner, and a tile whole heads. */
static bool suits_rope(const rope_arguments *rope, int32_t tile) {
    return rope->heads == 0 ||
           (rope->size >= 16 && rope->size <= 128 && tiles[tile].columns % rope->size == 0 &&
            is_aligned(rope->table, 2));
}

/* A small tile would read the weight too often for many rows, and a tall one be mostly empty for
 * few. */
static bool suits_fused(const emitter *to, const staged *ready, int32_t tile) {
    enum { FEW_ROWS = 1024 };
    const finish_arguments *then = &ready->then;
    const product *bare = &ready->bare;
    return to->context->fused != NULL && bare->weight.dtype != RT_F32 && bare->depth > 0 &&
           (tiles[tile].columns > 64 || bare->rows <= FEW_ROWS) &&
           (tiles[tile].rows <= 64 || bare->rows > 64) && then->gated == then->is_interleaved &&
           (then->out.narrow ? then->residual.data == NULL
                             : then->activation == RT_ACTIVATION_NONE) &&
           has_whole_pieces(&bare->x, bare->depth) &&
           has_whole_pieces(&bare->weight, bare->depth) && then->width % 16 == 0 &&
           suits_rope(&ready->rope, tile) &&
           CAN_PACK(to, 4, then->width, then->out, then->residual, vector_of(then->bias));
}

static fused_arguments fused_for(const staged *ready) {
    const product *bare = &ready->bare;
    return (fused_arguments){bare->x.data,           bare->weight.data,
                             bare->x.outer_stride,   bare->weight.outer_stride,
                             (int32_t)bare->columns, (int32_t)bare->depth,
                             .then = ready->then,    .rope = ready->rope};
}

static void launch_fused(emitter *to, const fused_arguments *arguments, int32_t tile) {
    const rt_context *context = to->context;
    const char *failure =
        to->status == RT_OK && !to->is_dry
            ? context->fused->multiply(arguments, tile, context->device.multiprocessors,
                                       context->stream)
            : NULL;
    if (failure != NULL) {
        to->status =
            RT_FAIL(to->error, RT_ERROR_INTERNAL, "the GPU failed in CUTLASS: %s", failure);
    }
}

static bool emit_staged(emitter *to, const staged *ready, int32_t variant) {
    if (variant == PLAIN) {
        return emit_in_two(to, *ready, variant);
    }
    if (variant < FUSED) {
        return ready->bare.depth > 0 &&
               ((is_one_product(&ready->then) && emit_whole(to, *ready, variant)) ||
                emit_in_two(to, *ready, variant));
    }
    const bool suits = (ready->rope.heads > 0 || !is_one_product(&ready->then)) &&
                       suits_fused(to, ready, variant - FUSED);
    if (suits) {
        const fused_arguments arguments = fused_for(ready);
        launch_fused(to, &arguments, variant - FUSED);
    }
    return suits;
}

static const rt_step *last_of(const span *what) { return what->steps[what->count - 1]; }

bool emit_linear(emitter *to, const span *what, int32_t variant) {
    staged ready;
    return stage(to, NULL, what->steps[0], last_of(what), &ready) &&
           emit_staged(to, &ready, variant);
}

bool emit_norm_product(emitter *to, const span *what, int32_t variant) {
    staged ready;
    if (!stage(to, what->steps[0], what->steps[1], last_of(what), &ready)) {
        return false;
    }
    emit_mark(to, 0);
    return emit_staged(to, &ready, ready.rope.heads > 0 ? variant : what->apart[1].alone->variant);
}

/* Each part of a centred norm costs every sum a further product. */
bool emit_normed_products(emitter *to, const span *what, int32_t variant) {
    enum { MOST_FOLDED_PARTS = 12 };
    const int32_t first_tile = variant & 15;
    const int32_t second_tile = variant >> 4;
    const rt_step *norm = what->steps[1];
    staged ready[2];
    stage(to, NULL, what->steps[0], what->steps[0], &ready[0]);
    stage(to, NULL, what->steps[2], last_of(what), &ready[1]);
    fused_arguments first = fused_for(&ready[0]);
    fused_arguments second = fused_for(&ready[1]);
    first.centred = second.centred = norm->attributes.norm.centred;
    first.copy = matrix_of(&norm->outputs[0]);
    first.gain = data_of(&norm->inputs[1]);
    second.given_moments = first.made_moments = address_of(to->context->workspace, 0);
    second.part_width = tiles[first_tile].columns;
    second.parts = (int32_t)divide_up(second.depth, second.part_width);
    second.epsilon = norm->attributes.norm.epsilon;
    const uint64_t moment_bytes =
        aligned(first.then.rows * second.parts * (int64_t)sizeof(part_moments));
    fold_arguments fold = {{(void *)second.weight, second.weight_stride, true},
                           first.gain,
                           data_of(&norm->inputs[2]),
                           address_of(to->context->workspace, moment_bytes),
                           second.columns,
                           second.depth,
                           second.part_width};
    const bool folds = first.centred || fold.shift != NULL;
    if (!suits_fused(to, &ready[0], first_tile) || !suits_fused(to, &ready[1], second_tile) ||
        !CAN_PACK(to, 4, second.depth, vector_of(fold.gain), vector_of(fold.shift)) ||
        (folds && second.parts > MOST_FOLDED_PARTS) ||
        moment_bytes + sizeof(float[MOST_FOLDED_PARTS + 1]) * (uint64_t)second.columns >
            WORKSPACE_BYTES) {
        return false;
    }
    launch_fused(to, &first, first_tile);
    emit_mark(to, 0);
    if (folds) {
        LAUNCH(to, "fold_norm", grid_of_warps(fold.weight_rows), fold);
        emit_mark(to, 1);
        second.folded = fold.out;
    }
    launch_fused(to, &second, second_tile);
    return true;
}
