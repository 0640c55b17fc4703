#include "ops/emit.h"

/* Every input, walked over `shape` without the axis `along` (−1 for none). */
static primitive_arguments arguments_for(const rt_step *step, const rt_shape *shape,
                                         int32_t along) {
    primitive_arguments made = {.out = data_of(&step->outputs[0]),
                                .dtype = step->inputs[0].dtype,
                                .out_dtype = step->outputs[0].dtype};
    const int64_t *strides[PRIMITIVE_OPERANDS];
    for (int32_t i = 0; i < PRIMITIVE_OPERANDS; i++) {
        const bool is_key = step->op == RT_OP_RANDOM && i == 0;
        made.in[i] = data_of(&step->inputs[i]);
        made.along[i] = step->inputs[i].stride[along < 0 ? 0 : along];
        strides[i] = made.in[i] != NULL && !is_key ? step->inputs[i].stride : NULL;
    }
    made.places = walk_over(shape, along, strides, PRIMITIVE_OPERANDS);
    made.length = along < 0 ? 1 : shape->extent[along];
    return made;
}

static void emit_elementwise(emitter *to, const rt_step *step, const char *kernel,
                             int32_t function) {
    primitive_arguments arguments = arguments_for(step, &step->outputs[0].shape, -1);
    arguments.function = function;
    LAUNCH(to, kernel, grid_of_threads(arguments.places.count), arguments);
}

static void emit_iota(emitter *to, const rt_step *step) {
    int64_t counting[RT_MAX_RANK] = {0};
    counting[step->attributes.iota.axis] = 1;
    primitive_arguments arguments = {
        .places = walk_over(&step->outputs[0].shape, -1, (const int64_t *[]){counting}, 1),
        .out = data_of(&step->outputs[0]),
        .out_dtype = step->outputs[0].dtype,
        .start = step->attributes.iota.start,
        .step = step->attributes.iota.step};
    LAUNCH(to, "iota", grid_of_threads(arguments.places.count), arguments);
}

static void emit_scan(emitter *to, const rt_step *step, const char *kernel) {
    const rt_shape *shape = &step->inputs[0].shape;
    primitive_arguments arguments = arguments_for(step, shape, shape->rank - 1);
    arguments.function = (int32_t)step->attributes.binary;
    const int64_t threads = step->op == RT_OP_ARGSORT ? arguments.length : WARP;
    LAUNCH(to, kernel, grid_of_threads(arguments.places.count * threads), arguments);
}

static void emit_gather(emitter *to, const rt_step *step) {
    const int32_t axis = step->attributes.index.axis;
    rt_step walked = *step;
    walked.inputs[0].stride[axis] = 0;
    primitive_arguments arguments = arguments_for(&walked, &step->outputs[0].shape, -1);
    arguments.along[0] = step->inputs[0].stride[axis];
    arguments.limit = step->inputs[0].shape.extent[axis];
    LAUNCH(to, "gather", grid_of_threads(arguments.places.count), arguments);
}

static void emit_scatter(emitter *to, const rt_step *step) {
    enum { FEW_LINES = 32, LONGEST_COMPARED = 1 << 14 };
    const int32_t axis = step->attributes.index.axis;
    if (data_of(&step->inputs[0]) != data_of(&step->outputs[0])) {
        const rt_step copy = {.inputs = {step->inputs[0]}, .outputs = {step->outputs[0]}};
        emit_elementwise(to, &copy, "copy", 0);
    }
    rt_step walked = *step;
    walked.inputs[0] = step->outputs[0];
    primitive_arguments arguments = arguments_for(&walked, &step->inputs[1].shape, axis);
    arguments.function = step->attributes.index.accumulate;
    arguments.limit = step->outputs[0].shape.extent[axis];
    const int64_t lines = arguments.places.count;
    if (!step->attributes.index.accumulate && lines <= FEW_LINES &&
        arguments.length <= LONGEST_COMPARED) {
        LAUNCH(to, "scatter_entries", grid_of_threads(lines * arguments.length * WARP), arguments);
    } else {
        LAUNCH(to, "scatter_lines", grid_of_threads(lines), arguments);
    }
}

void emit_matmul(emitter *to, matmul_arguments arguments) {
    const int64_t tiles =
        divide_up(arguments.rows, MATMUL_TILE) * divide_up(arguments.columns, MATMUL_TILE);
    const grid shape = {arguments.batches.count * tiles, 1, BLOCK,
                        (int64_t)sizeof(float[2][MATMUL_DEPTH][MATMUL_PITCH])};
    LAUNCH(to, "matmul", shape, arguments);
}

static void emit_batched_matmul(emitter *to, const rt_step *step) {
    const rt_tensor *a = &step->inputs[0];
    const rt_tensor *b = &step->inputs[1];
    const int32_t last = a->shape.rank - 1;
    rt_shape batches = a->shape;
    batches.rank -= 2;
    emit_matmul(
        to, (matmul_arguments){
                .batches = walk_over(&batches, -1, (const int64_t *[]){a->stride, b->stride}, 2),
                .a = {data_of(a), a->stride[last - 1], a->stride[last], false},
                .b = {data_of(b), b->stride[last], b->stride[last - 1], false},
                .out = {data_of(&step->outputs[0]), b->shape.extent[last], false},
                .rows = a->shape.extent[last - 1],
                .columns = b->shape.extent[last],
                .depth = a->shape.extent[last]});
}

void emit_primitive(emitter *to, const rt_step *step) {
    switch (step->op) {
    case RT_OP_COPY:
        emit_elementwise(to, step, "copy", 0);
        break;
    case RT_OP_IOTA:
        emit_iota(to, step);
        break;
    case RT_OP_UNARY:
        emit_elementwise(to, step, "unary", (int32_t)step->attributes.unary);
        break;
    case RT_OP_BINARY:
        emit_elementwise(to, step, "binary", (int32_t)step->attributes.binary);
        break;
    case RT_OP_SELECT:
        emit_elementwise(to, step, "choose", 0);
        break;
    case RT_OP_RANDOM:
        emit_elementwise(to, step, "philox", 0);
        break;
    case RT_OP_REDUCE:
        emit_scan(to, step, "reduce");
        break;
    case RT_OP_PREFIX_SUM:
        emit_scan(to, step, "prefix_sum");
        break;
    case RT_OP_ARGSORT:
        emit_scan(to, step, "argsort");
        break;
    case RT_OP_GATHER:
        emit_gather(to, step);
        break;
    case RT_OP_SCATTER:
        emit_scatter(to, step);
        break;
    default:
        emit_batched_matmul(to, step);
    }
}
