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

bool emit_accumulate(emitter *to, const span *what, int32_t variant) {
    (void)variant;
    const rt_step *step = what->steps[0];
    const int64_t *extent = step->inputs[0].shape.extent;
    accumulate_arguments arguments = {matrix_of(&step->inputs[0]), matrix_of(&step->inputs[1]),
                                      integers_of(&step->inputs[2]), data_of(&step->outputs[0]),
                                      extent[1]};
    const bool packs = CAN_PACK(to, 4, extent[1], arguments.sum, arguments.x);
    LAUNCH(to, packs ? "accumulate_tuned" : "accumulate_plain",
           grid_of_rows(extent[0], 1 + extent[1] / 8), arguments);
    return true;
}

bool emit_adamw(emitter *to, const span *what, int32_t variant) {
    (void)variant;
    const rt_tensor *in = what->steps[0]->inputs;
    const int64_t *extent = in[0].shape.extent;
    adamw_arguments arguments = {data_of(&in[0]),   data_of(&in[1]), data_of(&in[2]),
                                 matrix_of(&in[3]), data_of(&in[4]), extent[0],
                                 extent[1]};
    const bool packs = CAN_PACK(to, 4, extent[1], matrix_of(&in[0]), matrix_of(&in[1]),
                                matrix_of(&in[2]), arguments.gradient);
    LAUNCH(to, packs ? "adamw_tuned" : "adamw_plain",
           grid_of_threads(extent[0] * extent[1] / (packs ? 4 : 1)), arguments);
    return true;
}
