/* Norms, their gradient, and the rounding of rows to 8 bits. */
#include "ops/emit.h"

enum { MOST_THREADS = 1024 };

static row_arguments arguments_for(const rt_step *step) {
    return (row_arguments){.x = matrix_of(&step->inputs[0]),
                           .out = matrix_of(&step->outputs[0]),
                           .gain = data_of(&step->inputs[1]),
                           .bias = data_of(&step->inputs[2]),
                           .rows = (int32_t)step->outputs[0].shape.extent[0],
                           .width = (int32_t)step->outputs[0].shape.extent[1],
                           .epsilon = step->attributes.norm.epsilon,
                           .centred = step->attributes.norm.centred};
}

/* Whether a block's threads can hold a row, each with so many runs of `count` numbers. */
static bool can_hold(const emitter *to, const row_arguments *a, int64_t count, int64_t parts) {
    return a->width <= MOST_THREADS * count * parts &&
           CAN_PACK(to, count, a->width, a->x, a->addend, a->sum, a->out, vector_of(a->gain),
                    vector_of(a->bias));
}

/* With few rows, more threads end sooner. */
static bool has_many_rows(const emitter *to, const row_arguments *a) {
    return a->rows > 4 * to->context->device.multiprocessors;
}

static bool launch_norm(emitter *to, row_arguments arguments, int32_t variant) {
    const int64_t width = arguments.width;
    if (variant == PLAIN) {
        LAUNCH(to, "norm_plain", grid_of_rows(arguments.rows, divide_up(width, 4)), arguments);
        return true;
    }
    if (!can_hold(to, &arguments, 4, NORM_PARTS) ||
        (variant == BY_WARP && arguments.width > 2 * SHORT_ROW)) {
        return false;
    }
    if (variant == BY_WARP) {
        LAUNCH(to, width <= SHORT_ROW ? "norm_warp_short" : "norm_warp_long",
               grid_of_warps(arguments.rows), arguments);
    } else {
        const int64_t threads =
            divide_up(width, has_many_rows(to, &arguments) ? 4 * NORM_PARTS : 4);
        LAUNCH(to, "norm_block", grid_of_rows(arguments.rows, threads), arguments);
    }
    return true;
}

bool emit_norm(emitter *to, const span *what, int32_t variant) {
    return launch_norm(to, arguments_for(what->steps[0]), variant);
}

bool emit_sum_norm(emitter *to, const span *what, int32_t variant) {
    row_arguments arguments = arguments_for(what->steps[1]);
    arguments.sum = arguments.x;
    arguments.x = matrix_of(&what->steps[0]->inputs[0]);
    arguments.addend = matrix_of(&what->steps[0]->inputs[1]);
    return launch_norm(to, arguments, variant);
}

bool emit_norm_gradient(emitter *to, const span *what, int32_t variant) {
    const rt_step *step = what->steps[0];
    norm_gradient_arguments arguments = {arguments_for(step), matrix_of(&step->inputs[2]),
                                         matrix_of(&step->outputs[1])};
    row_arguments *norm = &arguments.norm;
    norm->bias = NULL;
    if (variant == PLAIN) {
        LAUNCH(to, "norm_gradient_plain", grid_of_rows(norm->rows, divide_up(norm->width, 4)),
               arguments);
        return true;
    }
    if (norm->width > 2 * SHORT_ROW || !can_hold(to, norm, 4, NORM_PARTS) ||
        !is_aligned(arguments.gradient, 4)) {
        return false;
    }
    LAUNCH(to, norm->width <= SHORT_ROW ? "norm_gradient_short" : "norm_gradient_long",
           grid_of_warps(norm->rows), arguments);
    return true;
}

bool emit_quantised(emitter *to, const rt_tensor *x, const rt_step *norm,
                    quantise_arguments arguments) {
    const row_arguments alone = {.x = matrix_of(x),
                                 .rows = (int32_t)x->shape.extent[0],
                                 .width = (int32_t)x->shape.extent[1]};
    arguments.norms = norm != NULL;
    arguments.from = norm != NULL ? arguments_for(norm) : alone;
    const int64_t depth = arguments.depth;
    const bool is_many = has_many_rows(to, &alone);
    if (!can_hold(to, &arguments.from, 8, QUANTISE_PARTS)) {
        LAUNCH(to, "quantise_plain", grid_of_rows(alone.rows, divide_up(depth, 4)), arguments);
        return norm == NULL;
    }
    if (is_many && arguments.depth <= 2 * SHORT_ROW) {
        LAUNCH(to, depth <= SHORT_ROW ? "quantise_warp_short" : "quantise_warp_long",
               grid_of_warps(alone.rows), arguments);
    } else {
        const int64_t threads = divide_up(depth, is_many ? 8 * QUANTISE_PARTS : 8);
        LAUNCH(to, "quantise_block", grid_of_rows(alone.rows, threads), arguments);
    }
    return true;
}
