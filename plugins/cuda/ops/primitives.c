#include "common/layouts.h"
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

/* A warp a line suits many lines of adjacent elements. Short lines take a thread each. Lines that
 * lie side by side, or are few and long, are first folded in parts, enough to fill the card. */
static void emit_reduce(emitter *to, const rt_step *step) {
    enum { SHORT_LINE = 8, LEAST_PART = 16, LONG_LINE = 2048, THREADS_IN_FLIGHT = 1024 };
    const rt_shape *shape = &step->inputs[0].shape;
    primitive_arguments first = arguments_for(step, shape, shape->rank - 1);
    const walk *lines = &first.places;
    const int64_t threads = (int64_t)to->context->device.multiprocessors * THREADS_IN_FLIGHT;
    first.function = (int32_t)step->attributes.binary;
    first.lines_first = lines->rank > 0 && lines->stride[0][lines->rank - 1] < first.along[0];
    first.parts = smaller(divide_up(threads, lines->count), 1 + first.length / LEAST_PART);
    if (!first.lines_first && first.length > SHORT_LINE &&
        (first.length < LONG_LINE || first.parts < (int64_t)4 * WARP)) {
        emit_scan(to, step, "reduce");
        return;
    }
    if (first.parts > 1) {
        first.out = address_of(to->context->workspace, 0);
    }
    LAUNCH(to, "reduce_parts", grid_of_threads(lines->count * first.parts), first);
    if (first.parts > 1) {
        rt_step rest = *step;
        rest.inputs[0] = (rt_tensor){
            .dtype = first.dtype,
            .shape = RT_SHAPE(lines->count, first.parts),
            .stride = {first.lines_first ? 1 : first.parts, first.lines_first ? lines->count : 1},
            .layout = RT_LAYOUT_STRIDED,
            .buffer = to->context->workspace};
        emit_scan(to, &rest, "reduce");
    }
}

static bool picks_rows(const rt_step *step) {
    const rt_tensor *index = &step->inputs[1];
    return step->attributes.index.axis == 0 && index->shape.rank == 2 && index->stride[1] == 0 &&
           is_rows(&step->inputs[0]) && step->inputs[0].shape.extent[0] <= INT32_MAX &&
           index->shape.extent[1] == step->inputs[0].shape.extent[1] &&
           index->shape.extent[0] <= INT32_MAX;
}

static void emit_gather(emitter *to, const rt_step *step) {
    if (picks_rows(step) && step->inputs[0].dtype != RT_I32) {
        emit_get_rows(to, &(span){&step, 1, NULL}, 0);
        return;
    }
    const int32_t axis = step->attributes.index.axis;
    rt_step walked = *step;
    walked.inputs[0].stride[axis] = 0;
    primitive_arguments arguments = arguments_for(&walked, &step->outputs[0].shape, -1);
    arguments.along[0] = step->inputs[0].stride[axis];
    arguments.limit = step->inputs[0].shape.extent[axis];
    LAUNCH(to, "gather", grid_of_threads(arguments.places.count), arguments);
}

bool emit_embedding(emitter *to, const span *what, int32_t variant) {
    (void)variant;
    const rt_tensor *out = &what->steps[2]->outputs[0];
    embed_arguments arguments = {.out = matrix_of(out),
                                 .rows = (int32_t)out->shape.extent[0],
                                 .width = (int32_t)out->shape.extent[1]};
    for (int32_t i = 0; i < 2; i++) {
        const rt_step *gather = what->steps[i];
        arguments.tables[i] = matrix_of(&gather->inputs[0]);
        arguments.indices[i] = integers_of(&gather->inputs[1]);
        arguments.limits[i] = (int32_t)gather->inputs[0].shape.extent[0];
        if (!picks_rows(gather) || !CAN_PACK(to, 4, arguments.width, arguments.tables[i])) {
            return false;
        }
    }
    LAUNCH(to, "embed", grid_of_warps(arguments.rows), arguments);
    return true;
}

/* False if the winners do not fit in the workspace. */
static bool emit_scatter_by_winners(emitter *to, primitive_arguments arguments) {
    arguments.shares_index = true;
    for (int32_t axis = 0; axis < arguments.places.rank; axis++) {
        arguments.shares_index &=
            arguments.places.stride[1][axis] == 0 || arguments.places.extent[axis] == 1;
    }
    const int64_t indexed = arguments.shares_index ? 1 : arguments.places.count;
    const int64_t bytes = indexed * arguments.limit * (int64_t)sizeof(int32_t);
    if (bytes > WORKSPACE_BYTES || arguments.length > INT32_MAX) {
        return false;
    }
    arguments.winners = address_of(to->context->workspace, 0);
    emit_fill(to, arguments.winners, 0xFF, (uint64_t)bytes);
    LAUNCH(to, "scatter_claim", grid_of_threads(indexed * arguments.length), arguments);
    LAUNCH(to, "scatter_winners", grid_of_threads(arguments.places.count * arguments.length),
           arguments);
    return true;
}

static void emit_scatter(emitter *to, const rt_step *step) {
    enum { FEW_LINES = 32, LONGEST_COMPARED = 256, LONGEST_WALKED = 16 };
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
    const bool replaces = !step->attributes.index.accumulate;
    if (replaces && lines <= FEW_LINES && arguments.length <= LONGEST_COMPARED) {
        LAUNCH(to, "scatter_entries", grid_of_warps(lines * arguments.length), arguments);
    } else if (!replaces || arguments.length <= LONGEST_WALKED ||
               !emit_scatter_by_winners(to, arguments)) {
        LAUNCH(to, "scatter_lines", grid_of_threads(lines), arguments);
    }
}

/* A large copy or sum of dense floats moves 16 bytes at a time. False for any other step. */
static bool emit_as_row(emitter *to, const rt_step *step) {
    enum { LARGE = 4096 };
    const bool is_sum = step->op == RT_OP_BINARY && step->attributes.binary == RT_BINARY_ADD;
    const rt_tensor *const tensors[] = {&step->inputs[0], &step->outputs[0], &step->inputs[1]};
    matrix rows[3] = {{.data = NULL}};
    const int64_t count = rt_shape_count(&step->outputs[0].shape);
    bool suits = (is_sum || step->op == RT_OP_COPY) && count >= LARGE && count % 8 == 0;
    for (int32_t i = 0; suits && i < (is_sum ? 3 : 2); i++) {
        suits = tensors[i]->dtype != RT_I32 && rt_tensor_is_dense(tensors[i]);
        rows[i] = (matrix){data_of(tensors[i]), 0, tensors[i]->dtype == RT_BF16};
    }
    suits = suits && is_aligned(rows[0], 8) && is_aligned(rows[2], 8);
    if (suits) {
        emit_copy(to, rows[0], rows[2], rows[1], 1, count);
    }
    return suits;
}

void emit_primitive(emitter *to, const rt_step *step) {
    if (emit_as_row(to, step)) {
        return;
    }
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
        emit_reduce(to, step);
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
    default:
        emit_scatter(to, step);
    }
}

bool emit_only_kernel(emitter *to, const span *what, int32_t variant) {
    (void)variant;
    const rt_step *step = what->steps[0];
    (step->op == RT_OP_SOFTMAX  ? emit_softmax
     : step->op == RT_OP_SAMPLE ? emit_sample
                                : emit_primitive)(to, step);
    return true;
}
