#include "check/ops/operand.h"

static rt_value build(trial *test, const void *context) {
    const call *at = context;
    rt_value inputs[COUNT_OF(at->in)];
    for (size_t i = 0; i < COUNT_OF(at->in); i++) {
        const operand *in = &at->in[i];
        rt_shape shape = in->shape;
        if (in->turned) {
            shape.extent[shape.rank - 1] = in->shape.extent[shape.rank - 2];
            shape.extent[shape.rank - 2] = in->shape.extent[shape.rank - 1];
        }
        /* bf16 data is given as f32. */
        inputs[i] = given(test, in->data, in->dtype == RT_BF16 ? RT_F32 : in->dtype, shape);
        inputs[i] = in->dtype == RT_BF16 ? rt_copy(test->graph, inputs[i], RT_BF16) : inputs[i];
        inputs[i] = in->turned ? rt_transpose(test->graph, inputs[i], -1, -2) : inputs[i];
    }
    const rt_value result =
        rt_graph_add(test->graph, at->op, inputs, (int32_t)COUNT_OF(inputs), &at->attributes);
    return rt_graph_dtype(test->graph, result) == RT_BF16 ? rt_copy(test->graph, result, RT_F32)
                                                          : result;
}

void *run_call(call at, int64_t count) { return trial_run(build, &at, count); }

void expect_elements(call at, rt_dtype dtype, const double *expected, int64_t count) {
    if (dtype != RT_I32) {
        check_close(run_call(at, count), expected, count, 0);
        return;
    }
    int32_t *wholes = kept(count, sizeof *wholes);
    for (int64_t i = 0; i < count; i++) {
        wholes[i] = (int32_t)expected[i];
    }
    check_integers(run_call(at, count), wholes, count);
}

void expect(call at, operand expected) {
    expect_elements(at, expected.dtype, elements_of(&expected), rt_shape_count(&expected.shape));
}

operand as_matrix(operand flat, int64_t rows, bool turned) {
    return (operand){flat.data, flat.dtype, RT_SHAPE(rows, flat.shape.extent[0] / rows), turned};
}

double *elements_of(const operand *in) {
    const int64_t count = rt_shape_count(&in->shape);
    const int64_t rows = in->turned ? in->shape.extent[in->shape.rank - 2] : 1;
    const int64_t columns = in->shape.extent[in->shape.rank - 1];
    double *elements = kept(count, sizeof *elements);
    for (int64_t i = 0; i < count; i++) {
        const int64_t within = i % (rows * columns);
        const int64_t at = i - within + within % columns * rows + within / columns;
        elements[i] = in->dtype == RT_I32 ? (double)((const int32_t *)in->data)[at]
                                          : (double)((const float *)in->data)[at];
    }
    return elements;
}

operand random_operand(rt_shape shape, bool turned) {
    return (operand){random_floats(rt_shape_count(&shape)), RT_F32, shape, turned};
}

operand random_wholes(rt_dtype dtype, rt_shape shape, bool turned, int32_t least, int32_t limit) {
    const int64_t count = rt_shape_count(&shape);
    void *data = kept(count, 4);
    for (int64_t i = 0; i < count; i++) {
        const int32_t number = least + (int32_t)random_below((uint32_t)(limit - least));
        if (dtype == RT_I32) {
            ((int32_t *)data)[i] = number;
        } else {
            ((float *)data)[i] = (float)number;
        }
    }
    return (operand){data, dtype, shape, turned};
}
