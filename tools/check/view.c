#include "check/view.h"

static int64_t row_width(const rt_shape *shape) {
    int64_t width = 1;
    for (int32_t axis = 1; axis < shape->rank; axis++) {
        width *= shape->extent[axis];
    }
    return width;
}

view view_of(const float *data, rt_shape shape, int64_t margin, bool is_fed) {
    view result = {.shape = shape, .margin = margin};
    if (data == NULL) {
        return result;
    }
    const int64_t width = row_width(&shape);
    const int64_t pitch = width + 2 * margin;
    float *wide = random_floats(shape.extent[0] * pitch);
    for (int64_t row = 0; row < shape.extent[0]; row++) {
        memcpy(wide + row * pitch + margin, data + row * width, (size_t)width * sizeof *data);
    }
    result.wide = wide;
    if (is_fed) {
        rt_store *store = kept_store();
        result.identity = identity_of(store, pitch);
        MUST(rt_store_commit(store, &checking->error));
    }
    return result;
}

rt_value given_view(trial *test, const view *of) {
    if (of->wide == NULL) {
        return RT_NONE;
    }
    const int64_t width = row_width(&of->shape);
    rt_value x =
        given_floats(test, of->wide, RT_SHAPE(of->shape.extent[0], width + 2 * of->margin));
    x = of->identity != NULL ? rt_linear(test->graph, x, of->identity, (rt_epilogue){0}) : x;
    return rt_reshape(test->graph, rt_slice(test->graph, x, 1, of->margin, width), of->shape);
}

const rt_stored *identity_of(rt_store *store, int64_t width) {
    float *identity = kept(width * width, sizeof *identity);
    for (int64_t i = 0; i < width; i++) {
        identity[i * width + i] = 1;
    }
    return rt_store_constant(store, identity, RT_SHAPE(width, width), RT_WEIGHT_LINEAR,
                             RT_PRECISION_BF16);
}
