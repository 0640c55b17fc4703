/* The composites that work row by row, but for norms. Each tuned form takes the widest loads that
 * its rows allow. */
#include "ops/emit.h"

bool can_pack(const emitter *to, int64_t count, int64_t width, const matrix *matrices,
              size_t total) {
    bool can = !to->is_plain && width % count == 0;
    for (size_t i = 0; can && i < total; i++) {
        can = is_aligned(matrices[i], count);
    }
    return can;
}

void emit_finish(emitter *to, finish_arguments arguments) {
    const bool packs = CAN_PACK(to, 8, arguments.width, arguments.x, arguments.residual,
                                arguments.out, vector_of(arguments.bias));
    LAUNCH(to, packs ? "finish_tuned" : "finish_plain",
           grid_of_threads(arguments.rows * arguments.width / (packs ? 8 : 1)), arguments);
}

bool emit_activation(emitter *to, const span *what, int32_t variant) {
    (void)variant;
    const rt_step *step = what->steps[0];
    const rt_tensor *out = &step->outputs[0];
    emit_finish(to, (finish_arguments){.x = matrix_of(&step->inputs[0]),
                                       .out = matrix_of(out),
                                       .rows = out->shape.extent[0],
                                       .width = out->shape.extent[1],
                                       .activation = step->attributes.glu,
                                       .gated = step->op == RT_OP_GLU,
                                       .scale = 1});
    return true;
}

void emit_copy(emitter *to, matrix x, matrix addend, matrix out, int64_t rows, int64_t width) {
    emit_finish(to, (finish_arguments){x, addend, out, .rows = rows, .width = width, .scale = 1});
}

bool emit_join(emitter *to, const span *what, int32_t variant) {
    (void)variant;
    const rt_step *step = what->steps[0];
    const int64_t *extent = step->outputs[0].shape.extent;
    join_arguments arguments = {
        .out = matrix_of(&step->outputs[0]), .rows = extent[0], .width = extent[1]};
    bool packs = true;
    for (int32_t i = 0; i < RT_JOIN_PARTS && step->inputs[i].layout != RT_LAYOUT_ABSENT; i++) {
        arguments.parts[i] = matrix_of(&step->inputs[i]);
        arguments.widths[i] = step->inputs[i].shape.extent[1];
        packs = packs && CAN_PACK(to, 8, arguments.widths[i], arguments.parts[i], arguments.out);
    }
    LAUNCH(to, packs ? "join_tuned" : "join_plain",
           grid_of_threads(extent[0] * extent[1] / (packs ? 8 : 1)), arguments);
    return true;
}

matrix emit_narrowed(emitter *to, const rt_tensor *tensor, char **workspace) {
    if (narrowed_bytes(tensor) == 0) {
        return (matrix){data_of(tensor), matrix_of(tensor).stride, true};
    }
    const int64_t rows = tensor->shape.extent[0];
    const matrix copy = {*workspace, rt_shape_count(&tensor->shape) / rows, true};
    *workspace += narrowed_bytes(tensor);
    emit_copy(to, matrix_of(tensor), (matrix){.data = NULL}, copy, rows, copy.stride);
    return copy;
}

static pick_arguments picking(const rt_step *step, int32_t picked_axis) {
    const rt_tensor *x = &step->inputs[0];
    return (pick_arguments){matrix_of(x),
                            matrix_of(&step->outputs[0]),
                            integers_of(&step->inputs[1]),
                            step->outputs[0].shape.extent[0],
                            x->shape.extent[1],
                            (int32_t)x->shape.extent[picked_axis]};
}

bool emit_get_rows(emitter *to, const span *what, int32_t variant) {
    (void)variant;
    pick_arguments arguments = picking(what->steps[0], 0);
    const bool packs = CAN_PACK(to, 8, arguments.width, arguments.x, arguments.out);
    LAUNCH(to, packs ? "get_rows_tuned" : "get_rows_plain",
           grid_of_threads(arguments.rows * arguments.width / (packs ? 8 : 1)), arguments);
    return true;
}

bool emit_log_probability(emitter *to, const span *what, int32_t variant) {
    (void)variant;
    pick_arguments arguments = picking(what->steps[0], 1);
    const bool packs = CAN_PACK(to, 8, arguments.width, arguments.x);
    LAUNCH(to, packs ? "log_probability_tuned" : "log_probability_plain",
           grid_of_rows(arguments.rows, 1 + arguments.width / 8), arguments);
    return true;
}

void emit_softmax(emitter *to, const rt_step *step) {
    row_arguments arguments = {.x = matrix_of(&step->inputs[0]),
                               .out = matrix_of(&step->outputs[0]),
                               .width = (int32_t)step->outputs[0].shape.extent[1]};
    LAUNCH(to, "softmax",
           grid_of_rows(step->outputs[0].shape.extent[0], divide_up(arguments.width, 4)),
           arguments);
}

rope_arguments rope_arguments_of(const rt_step *step) {
    const int64_t *extent = step->outputs[0].shape.extent;
    return (rope_arguments){.x = matrix_of(&step->inputs[0]),
                            .positions = integers_of(&step->inputs[1]),
                            .table = matrix_of(&step->inputs[2]),
                            .out = matrix_of(&step->outputs[0]),
                            .rows = extent[0],
                            .heads = (int32_t)extent[1],
                            .size = (int32_t)extent[2],
                            .table_rows = (int32_t)step->inputs[2].shape.extent[0]};
}

bool emit_rope(emitter *to, const span *what, int32_t variant) {
    (void)variant;
    const rt_shape *shape = &what->steps[0]->outputs[0].shape;
    rope_arguments arguments = rope_arguments_of(what->steps[0]);
    int32_t count = 8;
    while (count > 1 &&
           !CAN_PACK(to, count, arguments.size / 2, arguments.x, arguments.table, arguments.out)) {
        count = count == 8 ? 4 : 1;
    }
    LAUNCH(to,
           count == 8   ? "rope_8"
           : count == 4 ? "rope_4"
                        : "rope_1",
           grid_of_threads(rt_shape_count(shape) / 2 / count), arguments);
    return true;
}

void emit_sample(emitter *to, const rt_step *step) {
    const rt_tensor *logits = &step->inputs[RT_SAMPLE_LOGITS];
    sample_arguments arguments = {.logits = matrix_of(logits),
                                  .settings = data_of(&step->inputs[RT_SAMPLE_SETTINGS]),
                                  .seed = integers_of(&step->inputs[RT_SAMPLE_SEED]),
                                  .records = integers_of(&step->inputs[RT_SAMPLE_RECORDS]),
                                  .positions = integers_of(&step->inputs[RT_SAMPLE_POSITIONS]),
                                  .high_word = step->inputs[RT_SAMPLE_RECORDS].stride[1],
                                  .out = data_of(&step->outputs[0]),
                                  .tokens = (int32_t)logits->shape.extent[1]};
    LAUNCH(to, "sample", grid_of_rows(logits->shape.extent[0], divide_up(arguments.tokens, 4)),
           arguments);
}
