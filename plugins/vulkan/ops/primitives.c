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

static void describe_scan(const emitter *to, dispatch *work, const rt_step *step) {
    const rt_shape shape = step->inputs[0].shape;
    const int64_t length = shape.extent[shape.rank - 1];
    walk_operands(work, step, shape, shape.rank - 1);
    const int64_t lines = work->arguments.primitive.count;
    const int64_t parts =
        step->op == RT_OP_REDUCE ? extent_of(&step->outputs[0], shape.rank - 1) : 1;
    work->arguments.primitive.parts = (uint32_t)parts;
    if (step->op == RT_OP_ARGSORT) {
        spread(work, lines * length, 1, length);
    } else if (parts > 1) {
        spread(work, lines * parts, 1, divide_up(length, parts));
    } else {
        spread(work, lines, choose_lanes(to, work, length, LONG_LINE), 2 * length);
    }
}

/* Where a line's numbers are far apart, as in a column's sum, threads take neighbouring lines, so
 * that they load adjacent bytes. Each takes a part of one, and a second reduction joins the parts.
 * This is the shape of their results. */
static rt_shape parts_of_reduction(const rt_step *step) {
    enum { PART = 64, MOST_PARTS = 4096 };
    const rt_tensor *x = &step->inputs[0];
    const int32_t last = x->shape.rank - 1;
    rt_shape parts = step->outputs[0].shape;
    if (x->stride[last] > 1 && rt_shape_count(&parts) > 1) {
        parts.extent[last] = smaller(divide_up(x->shape.extent[last], PART), MOST_PARTS);
    }
    return parts;
}

uint64_t reduce_workspace_bytes(const rt_step *step) {
    const rt_shape parts = parts_of_reduction(step);
    return parts.extent[parts.rank - 1] > 1 ? workspace_as(step, parts).bytes : 0;
}

static void describe_scatter(const emitter *to, dispatch *work, const rt_step *step) {
    const int32_t axis = step->attributes.index.axis;
    struct primitive_arguments *made = &work->arguments.primitive;
    walk_operands(work, step, step->inputs[1].shape, axis);
    made->limit = extent_of(&step->outputs[0], axis);
    work->kernel.constants[1] = step->attributes.index.accumulate;
    if (!step->attributes.index.accumulate && made->count <= FEW_LINES &&
        choose_lanes(to, work, made->extent, LONG_LINE) > 1) {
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

static void emit_walk(emitter *to, const piece *part) {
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
        describe_scan(to, &work, step);
    } else if (step->op == RT_OP_SCATTER) {
        describe_scatter(to, &work, step);
    } else if (step->op == RT_OP_MATMUL) {
        describe_matmul(&work, step);
    } else {
        describe_elementwise(&work, *step);
    }
    emit(to, &work);
}

static bool is_dense_rounding(const rt_step *step) {
    return step->op == RT_OP_COPY && step->inputs[0].dtype == RT_F32 &&
           step->outputs[0].dtype == RT_BF16 && rt_tensor_is_dense(&step->inputs[0]) &&
           rt_tensor_is_dense(&step->outputs[0]);
}

void emit_primitive(emitter *to, const piece *part) {
    const rt_step *step = &part->step;
    const uint64_t for_parts = step->op == RT_OP_REDUCE ? reduce_workspace_bytes(step) : 0;
    if (is_dense_rounding(step)) {
        rt_tensor ends[] = {step->inputs[0], step->outputs[0]};
        ends[0].shape = ends[1].shape = RT_SHAPE(1, rt_shape_count(&step->inputs[0].shape));
        emit_row_copy(to, &ends[0], &ends[1]);
    } else if (for_parts > 0 && for_parts <= step->workspace.bytes) {
        piece halves[] = {*part, *part};
        rt_tensor parts = workspace_as(step, parts_of_reduction(step));
        parts.dtype = step->outputs[0].dtype;
        halves[0].step.outputs[0] = halves[1].step.inputs[0] = parts;
        emit_walk(to, &halves[0]);
        emit_walk(to, &halves[1]);
    } else {
        emit_walk(to, part);
    }
}
