#include "trials.h"

static const float f32_tolerance = 1e-4F;
static const float bf16_tolerance = 2e-2F;

/* Tensors */

static rt_tensor blank(samples *from, rt_dtype dtype, rt_shape shape) {
    const tested_device *device = from->device;
    rt_buffer **buffer = &from->buffers[from->used++];
    if (*buffer == NULL && from->status == RT_OK) {
        from->status =
            device->backend->allocate(device->context, MOST_SAMPLE_BYTES, buffer, from->error);
    }
    rt_tensor made = {
        .layout = RT_LAYOUT_STRIDED, .dtype = dtype, .shape = shape, .buffer = *buffer};
    int64_t count = 1;
    for (int32_t axis = shape.rank - 1; axis >= 0; axis--) {
        made.stride[axis] = count;
        count *= shape.extent[axis];
    }
    made.bytes = (uint64_t)count * rt_dtype_size(dtype);
    return made;
}

static rt_tensor filled(samples *from, rt_tensor tensor, const void *data) {
    const tested_device *device = from->device;
    if (from->status == RT_OK) {
        from->status = device->backend->write(device->context, tensor.buffer, 0, data, tensor.bytes,
                                              from->error);
    }
    return tensor;
}

/* In [−1, 1), and so short that bf16 holds it. */
static float next_noise(samples *from) {
    from->noise = from->noise * 1664525U + 1013904223U;
    return (float)(from->noise >> 24) / 128 - 1;
}

static rt_tensor noise(samples *from, rt_dtype dtype, rt_shape shape) {
    for (int64_t i = 0; i < rt_shape_count(&shape); i++) {
        const float value = next_noise(from);
        const uint16_t half = rt_bf16_round(value);
        const size_t size = rt_dtype_size(dtype);
        memcpy((char *)from->host + (size_t)i * size,
               dtype == RT_BF16 ? (const void *)&half : &value, size);
    }
    return filled(from, blank(from, dtype, shape), from->host);
}

static rt_tensor integers(samples *from, const int32_t *values, int64_t count) {
    return filled(from, blank(from, RT_I32, RT_SHAPE(count)), values);
}

static void read_row(const rt_matrix *matrix, int64_t index, float *row) {
    memcpy(row, (const float *)matrix->source + index * matrix->inputs,
           (size_t)matrix->inputs * sizeof *row);
}

static rt_tensor weight(samples *from, rt_dtype dtype, int64_t outputs, int64_t inputs,
                        bool gated) {
    const tested_device *device = from->device;
    const rt_matrix matrix = {sizeof matrix, outputs, inputs, dtype, gated, read_row, from->host};
    if (device->backend->packed_bytes(device->context, &matrix) == 0) {
        return noise(from, dtype, RT_SHAPE(outputs, inputs));
    }

    for (int64_t i = 0; i < outputs * inputs; i++) {
        from->host[i] = next_noise(from);
    }
    rt_tensor made = blank(from, dtype, RT_SHAPE(outputs, inputs));
    made.layout = RT_LAYOUT_BACKEND;
    if (from->status == RT_OK) {
        from->status = device->backend->pack(device->context, &matrix, made.buffer, 0, from->error);
    }
    return made;
}

/* Steps */

static bool make_rows(samples *from, int32_t index, trial *made) {
    enum { ROWS = 3, WIDTH = 272 };
    rt_step *step = &made->step;
    made->tolerance = f32_tolerance;
    rt_shape shape = RT_SHAPE(ROWS, WIDTH);
    if (index == 0) {
        *step = (rt_step){.op = RT_OP_NORM, .attributes.norm = {1e-5F, true}};
        step->inputs[1] = noise(from, RT_F32, RT_SHAPE(WIDTH));
    } else if (index == 1) {
        *step = (rt_step){.op = RT_OP_GLU, .attributes.glu = RT_ACTIVATION_SILU};
    } else if (index == 2) {
        *step = (rt_step){.op = RT_OP_ROPE};
        shape = RT_SHAPE(ROWS, 2, 24);
        step->inputs[1] = integers(from, (const int32_t[ROWS]){2, 0, 1}, ROWS);
        step->inputs[2] = noise(from, RT_F32, RT_SHAPE(ROWS, 24));
    } else {
        *step = (rt_step){.op = RT_OP_SOFTMAX};
    }
    step->inputs[0] = noise(from, RT_F32, shape);
    step->outputs[0] =
        noise(from, RT_F32, step->op == RT_OP_GLU ? RT_SHAPE(ROWS, WIDTH / 2) : shape);
    return index <= 3;
}

/* One row, a few and a tile's worth: in f32 and in bf16 with a bias and a residual, and then deep
 * and gated. Last, each of those heights in int8. */
static bool make_products(samples *from, int32_t index, trial *made) {
    enum { FIRST_INT8 = 9 };
    const bool is_int8 = index >= FIRST_INT8;
    index = is_int8 ? 1 + 3 * (index - FIRST_INT8) : index;
    const int64_t rows = index / 3 == 0 ? 1 : index / 3 == 1 ? 5 : 67;
    const bool is_gated = index % 3 == 2;
    const int64_t depth = !is_gated ? 40 : rows < 67 ? 300 : 150;
    const int64_t columns = is_gated ? 16 : 72;
    rt_step *step = &made->step;
    *step = (rt_step){.op = RT_OP_LINEAR, .attributes.linear = {.gated = is_gated, .scale = 1}};
    step->inputs[RT_LINEAR_X] = noise(from, RT_F32, RT_SHAPE(rows, depth));
    step->inputs[RT_LINEAR_WEIGHT] = weight(from,
                                            index % 3 == 0 ? RT_F32
                                            : is_int8      ? RT_Q8
                                                           : RT_BF16,
                                            is_gated ? 2 * columns : columns, depth, is_gated);
    if (!is_gated) {
        step->inputs[RT_LINEAR_BIAS] = noise(from, RT_F32, RT_SHAPE(columns));
        step->inputs[RT_LINEAR_RESIDUAL] = noise(from, RT_F32, RT_SHAPE(rows, columns));
    }
    step->workspace = blank(from, RT_F32, RT_SHAPE(MOST_SAMPLE_BYTES / 4));
    step->outputs[0] = noise(from, RT_F32, RT_SHAPE(rows, columns));
    made->tolerance = f32_tolerance;
    return index < 9;
}

/* Whatever the layout, any four bytes serve as a step, and as numbers. */
static rt_tensor byte_cache(samples *from, rt_shape shape) {
    for (int64_t i = 0; i < rt_shape_count(&shape) / 2; i++) {
        from->host[i] = next_noise(from) / 127;
    }
    rt_tensor made = blank(from, RT_BF16, shape);
    made = filled(from, made, from->host);
    made.dtype = RT_Q8;
    return made;
}

/* Each type, size and number of queries, with few keys and more. Two new rows follow old keys, and
 * a third is padding. The inputs are short numbers, so both forms round a turned key alike. */
static bool make_decode(samples *from, int32_t index, trial *made) {
    enum { ROWS = 3, FIRST_INT8 = 18 };
    const bool is_int8 = index >= FIRST_INT8;
    index = is_int8 ? (index - FIRST_INT8) / 2 * 6 + index % 2 * 2 : index;
    const int64_t size = 32 << index / 6 % 3;
    const int32_t capacity = (index + index / 2) % 2 == 0 ? 24 : size < 128 ? 72 : 64;
    rt_step *step = &made->step;
    *step =
        (rt_step){.op = RT_OP_CACHED_ATTENTION,
                  .attributes.attention = {.scale = 0.5F, .longest_run = 1 + index / 2 % 3 * 3}};
    for (int32_t i = RT_CACHED_QUERY; i <= RT_CACHED_VALUE; i++) {
        step->inputs[i] = noise(from, RT_F32, RT_SHAPE(ROWS, 1, size));
    }
    step->inputs[RT_CACHED_SLOTS] = integers(from, (const int32_t[ROWS]){0, 0, -1}, ROWS);
    step->inputs[RT_CACHED_POSITIONS] =
        integers(from, (const int32_t[ROWS]){capacity - 3, capacity - 2, 0}, ROWS);
    step->inputs[RT_CACHED_TABLE] = noise(from, RT_F32, RT_SHAPE(capacity, size));
    const rt_shape held = RT_SHAPE(1, capacity, 2, 1, size);
    step->inputs[RT_CACHED_CACHE] =
        is_int8 ? byte_cache(from, held) : noise(from, index % 2 == 0 ? RT_F32 : RT_BF16, held);
    step->inputs[RT_CACHED_CACHE].layout = RT_LAYOUT_BACKEND;
    step->outputs[1] = step->inputs[RT_CACHED_CACHE];
    step->outputs[0] = noise(from, RT_F32, RT_SHAPE(ROWS, 1, size));
    made->tolerance = f32_tolerance;
    return index < FIRST_INT8;
}

/* Each size, plain and then causal with a relative table, over several tiles of keys. */
static bool make_attention(samples *from, int32_t index, trial *made) {
    enum { QUERIES = 18, KEYS = 70 };
    static const int64_t sizes[] = {16, 24, 64, 96, 128};
    const int64_t size = sizes[index / 2 % 5];
    rt_step *step = &made->step;
    *step = (rt_step){.op = RT_OP_ATTENTION,
                      .attributes.attention = {0.5F, index % 2 == 1, RT_PRECISION_BF16, 0}};
    for (int32_t i = RT_ATTENTION_QUERY; i <= RT_ATTENTION_VALUE; i++) {
        step->inputs[i] =
            noise(from, RT_F32, RT_SHAPE(i == RT_ATTENTION_QUERY ? QUERIES : KEYS, 1, size));
    }
    step->inputs[RT_ATTENTION_QUERY_OFFSETS] = integers(from, (const int32_t[]){0, QUERIES}, 2);
    step->inputs[RT_ATTENTION_KEY_OFFSETS] = integers(from, (const int32_t[]){0, KEYS}, 2);
    if (index % 2 == 1) {
        step->inputs[RT_ATTENTION_RELATIVE] = noise(from, RT_F32, RT_SHAPE(1, 41));
    }
    step->outputs[0] = noise(from, RT_F32, RT_SHAPE(QUERIES, 1, size));
    made->tolerance = bf16_tolerance;
    return index < 10;
}

bool make_trial(samples *from, trials kind, int32_t index, trial *made) {
    static bool (*const makers[])(samples *, int32_t,
                                  trial *) = {[TRIALS_OF_ROWS] = make_rows,
                                              [TRIALS_OF_PRODUCTS] = make_products,
                                              [TRIALS_OF_DECODE] = make_decode,
                                              [TRIALS_OF_ATTENTION] = make_attention};
    from->used = 0;
    from->noise = (uint32_t)index;
    return makers[kind](from, index, made);
}
