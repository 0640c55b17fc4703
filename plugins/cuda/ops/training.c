/* The training ops that work a row or a number at a time. */
#include "ops/emit.h"

bool emit_activate_gradient(emitter *to, const span *what, int32_t variant) {
    (void)variant;
    const rt_step *step = what->steps[0];
    const int64_t *extent = step->inputs[1].shape.extent;
    slope_arguments arguments = {.x = matrix_of(&step->inputs[0]),
                                 .gradient = matrix_of(&step->inputs[1]),
                                 .out = matrix_of(&step->outputs[0]),
                                 .rows = extent[0],
                                 .width = extent[1],
                                 .activation = step->attributes.linear.activation,
                                 .gated = step->attributes.linear.gated};
    const bool packs = CAN_PACK(to, 8, extent[1], arguments.x, arguments.gradient, arguments.out);
    LAUNCH(to, packs ? "activate_gradient_tuned" : "activate_gradient_plain",
           grid_of_threads(extent[0] * extent[1] / (packs ? 8 : 1)), arguments);
    return true;
}

bool emit_dropout(emitter *to, const span *what, int32_t variant) {
    (void)variant;
    const rt_step *step = what->steps[0];
    const rt_step *last = what->steps[what->count - 1];
    const int64_t *extent = step->outputs[0].shape.extent;
    const float rate = step->attributes.dropout.rate;
    dropout_arguments arguments = {.x = matrix_of(&step->inputs[0]),
                                   .out = matrix_of(&last->outputs[0]),
                                   .key = integers_of(&step->inputs[1]),
                                   .ids = integers_of(&step->inputs[2]),
                                   .step = integers_of(&step->inputs[3]),
                                   .rows = extent[0],
                                   .width = extent[1],
                                   .rate = rate,
                                   .growth = 1 / (1 - rate),
                                   .site = step->attributes.dropout.site};
    if (last != step) {
        const bool comes_first = data_of(&last->inputs[0]) == data_of(&step->outputs[0]);
        arguments.addend = matrix_of(&last->inputs[comes_first ? 1 : 0]);
    }
    const bool packs = CAN_PACK(to, 8, extent[1], arguments.x, arguments.addend, arguments.out);
    LAUNCH(to, packs ? "dropout_tuned" : "dropout_plain",
           grid_of_threads(extent[0] * extent[1] / (packs ? 8 : 1)), arguments);
    return true;
}

static state_step state_step_of(const emitter *to, const rt_step *step) {
    const int32_t states = step->op == RT_OP_ADAMW ? 3 : 1;
    const int64_t *extent = step->inputs[0].shape.extent;
    state_step made = {.x = matrix_of(&step->inputs[states]),
                       .settings = data_of(&step->inputs[states + 1]),
                       .squares = data_of(&step->outputs[0]),
                       .rows = extent[0],
                       .width = extent[1]};
    made.is_packed = CAN_PACK(to, 4, made.width, made.x);
    for (int32_t i = 0; i < states; i++) {
        made.states[i] = data_of(&step->inputs[i]);
        made.is_packed = made.is_packed && is_aligned(vector_of(made.states[i]), 4);
    }
    return made;
}

bool emit_state_steps(emitter *to, const span *what, int32_t variant) {
    (void)variant;
    const bool updates = what->steps[0]->op == RT_OP_ADAMW;
    state_arguments arguments = {.steps = {{.rows = 0}}};
    grid shape = {0, 1, BLOCK, FOLD_BYTES};
    for (size_t at = 0; at < what->count; at++) {
        state_step *own = &arguments.steps[at];
        *own = state_step_of(to, what->steps[at]);
        shape.blocks += updates
                            ? divide_up(own->rows * own->width, own->is_packed ? 4 * BLOCK : BLOCK)
                            : own->rows;
        own->end_block = (uint32_t)shape.blocks;
    }
    LAUNCH(to, updates ? "adamw" : "accumulate", shape, arguments);
    return true;
}
