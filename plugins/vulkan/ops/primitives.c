#include "common/walk.h"
#include "ops/emit.h"

enum { INPUTS = 5, LONG_LINE = 32, FEW_LINES = 32 };

/* Binds the operands, and walks them over `shape` without the axis `along` (−1 for none). */
static void walk_operands(dispatch *work, const rt_step *step, rt_shape shape, int32_t along) {
    const int64_t *strides[INPUTS + 1] = {[INPUTS] = step->outputs[0].stride};
    struct primitive_arguments *made = &work->arguments.primitive;
    for (uint32_t i = 0; i < INPUTS; i++) {
        bind_tensor(work, i, &step->inputs[i]);
        strides[i] = is_present(&step->inputs[i]) ? step->inputs[i].stride : NULL;
    }
    bind_tensor(work, OUTPUT, &step->outputs[0]);
    const walk places = walk_over(&shape, along, strides, INPUTS + 1);
    made->count = (uint32_t)places.count;
    made->rank = (uint32_t)places.rank;
    for (int32_t axis = 0; axis < places.rank; axis++) {
        made->near_axes[axis][0] = (uint32_t)places.extent[axis];
        for (int32_t i = 0; i < 3; i++) {
            made->near_axes[axis][1 + i] = (uint32_t)places.stride[i][axis];
            made->far_axes[axis][i] = (uint32_t)places.stride[3 + i][axis];
        }
    }
    if (along >= 0) {
        made->extent = (uint32_t)shape.extent[along];
        for (int32_t i = 0; i < 4; i++) {
            made->along[i] = stride_of(i < 3 ? &step->inputs[i] : &step->outputs[0], along);
        }
    }
}

/* Gather's table and random's key have an axis that the walk must not follow. */
static void describe_elementwise(dispatch *work, rt_step step) {
    if (step.op == RT_OP_GATHER || step.op == RT_OP_RANDOM) {
        const int32_t axis = step.op == RT_OP_GATHER ? step.attributes.index.axis : 0;
        work->arguments.primitive.along[0] = stride_of(&step.inputs[0], axis);
        work->arguments.primitive.limit = extent_of(&step.inputs[0], axis);
        if (step.op == RT_OP_RANDOM) {
            memset(step.inputs[0].stride, 0, sizeof step.inputs[0].stride);
        }
        step.inputs[0].stride[axis] = 0;
    }
    walk_operands(work, &step, step.outputs[0].shape, -1);
    spread(work, work->arguments.primitive.count, 1, 1);
}

static void describe_scan(dispatch *work, const rt_step *step, uint32_t lanes) {
    const rt_shape shape = step->inputs[0].shape;
    const int64_t length = shape.extent[shape.rank - 1];
    walk_operands(work, step, shape, shape.rank - 1);
    const int64_t lines = work->arguments.primitive.count;
    if (step->op == RT_OP_ARGSORT) {
        spread(work, lines * length, 1, length);
    } else {
        work->kernel.constants[0] = length > LONG_LINE ? lanes : 1;
        spread(work, lines, work->kernel.constants[0], 2 * length);
    }
}

static void describe_scatter(dispatch *work, const rt_step *step, uint32_t lanes) {
    const int32_t axis = step->attributes.index.axis;
    struct primitive_arguments *made = &work->arguments.primitive;
    walk_operands(work, step, step->inputs[1].shape, axis);
    made->limit = extent_of(&step->outputs[0], axis);
    work->kernel.constants[1] = step->attributes.index.accumulate;
    if (lanes > 1 && !step->attributes.index.accumulate && made->count <= FEW_LINES &&
        made->extent > LONG_LINE) {
        work->kernel.constants[0] = THREADS;
        spread(work, (int64_t)made->count * made->extent, THREADS, made->extent);
    } else {
        spread(work, made->extent > 0 ? made->count : 0, 1, made->extent);
    }
}

static void describe_matmul(dispatch *work, const rt_step *step) {
    enum { SIDE = 32, SLICE = 16 };
    const rt_tensor *a = &step->inputs[0];
    const rt_tensor *b = &step->inputs[1];
    const int32_t last = a->shape.rank - 1;
    struct primitive_arguments *made = &work->arguments.primitive;
    rt_shape batches = a->shape;
    batches.rank -= 2;
    walk_operands(work, step, batches, -1);
    made->rows = extent_of(a, last - 1);
    made->columns = extent_of(b, last);
    made->extent = extent_of(a, last);
    made->along[0] = stride_of(a, last);
    made->along[1] = stride_of(b, last - 1);
    made->across[0] = stride_of(a, last - 1);
    made->across[1] = stride_of(b, last);
    made->across[2] = stride_of(&step->outputs[0], last - 1);
    work->groups = made->count * divide_up(made->rows, SIDE) * divide_up(made->columns, SIDE);
    work->turns = divide_up(made->extent, SLICE);
    work->loads = (double)(work->turns + 1) * THREADS * 4 * SLICE;
}

void emit_primitive(emitter *to, const piece *part) {
    static const char *const names[] = {
        [RT_OP_COPY] = "copy",       [RT_OP_UNARY] = "unary",   [RT_OP_BINARY] = "binary",
        [RT_OP_SELECT] = "select",   [RT_OP_REDUCE] = "reduce", [RT_OP_PREFIX_SUM] = "prefix_sum",
        [RT_OP_ARGSORT] = "argsort", [RT_OP_MATMUL] = "matmul", [RT_OP_GATHER] = "gather",
        [RT_OP_SCATTER] = "scatter", [RT_OP_RANDOM] = "random"};
    const rt_step *step = &part->step;
    const uint32_t function = step->op == RT_OP_UNARY ? step->attributes.unary
                              : step->op == RT_OP_BINARY || step->op == RT_OP_REDUCE
                                  ? step->attributes.binary
                                  : 0;
    dispatch work = {
        .kernel = {names[step->op], {1, function, step->inputs[0].dtype, step->outputs[0].dtype}}};
    work.arguments.primitive =
        (struct primitive_arguments){.base = (uint32_t)part->base, .continues = part->continues};
    if (step->op >= RT_OP_REDUCE && step->op <= RT_OP_ARGSORT) {
        describe_scan(&work, step, lanes_of(to));
    } else if (step->op == RT_OP_SCATTER) {
        describe_scatter(&work, step, lanes_of(to));
    } else if (step->op == RT_OP_MATMUL) {
        describe_matmul(&work, step);
    } else {
        describe_elementwise(&work, *step);
    }
    emit(to, &work);
}
