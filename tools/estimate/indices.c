#include "estimate/indices.h"

#include <math.h>
#include <stdlib.h>

/* A chain of steps is followed afresh for each reader, so its length is limited. */
enum { MOST_STEPS_FOLLOWED = 64 };

bool indices_keep(indices *memory, const rt_buffer *buffer, uint64_t offset, const void *data,
                  size_t bytes) {
    int32_t *words = malloc(bytes);
    known *added = words != NULL ? LIST_PUSH(&memory->inputs) : NULL;
    if (added == NULL) {
        free(words);
        return false;
    }
    *added = (known){buffer, offset, bytes, memcpy(words, data, bytes)};
    return true;
}

void indices_clear(indices *memory) {
    for (size_t i = 0; i < memory->inputs.count; i++) {
        free(memory->inputs.items[i].words);
    }
    free(memory->inputs.items);
    *memory = (indices){0};
}

static bool lies_in(const rt_tensor *tensor, const rt_buffer *buffer, uint64_t offset,
                    uint64_t bytes) {
    return tensor->buffer == buffer && tensor->offset >= offset &&
           tensor->offset + tensor->bytes <= offset + bytes;
}

size_t indices_writer(const op_use *steps, size_t reader, const rt_tensor *tensor) {
    for (size_t at = reader; at-- > 0;) {
        const rt_tensor *out = &steps[at].step.outputs[0];
        if (lies_in(tensor, out->buffer, out->offset, out->bytes)) {
            return at;
        }
    }
    return reader;
}

/* NOLINTNEXTLINE(misc-no-recursion): once for each axis */
static void copy_out(const rt_tensor *tensor, int32_t axis, const int32_t *from, int32_t **to) {
    if (tensor->shape.rank == 0) {
        **to = *from;
    }
    for (int64_t i = 0; axis < tensor->shape.rank && i < tensor->shape.extent[axis]; i++) {
        if (axis + 1 < tensor->shape.rank) {
            copy_out(tensor, axis + 1, from + i * tensor->stride[axis], to);
        } else {
            *(*to)++ = from[i * tensor->stride[axis]];
        }
    }
}

static int32_t combine(rt_binary_function function, int64_t a, int64_t b) {
    const int64_t results[] = {[RT_BINARY_ADD] = a + b,
                               [RT_BINARY_SUBTRACT] = a - b,
                               [RT_BINARY_MULTIPLY] = a * b,
                               [RT_BINARY_DIVIDE] =
                                   b != 0 && function == RT_BINARY_DIVIDE ? a / b : 0,
                               [RT_BINARY_MIN] = a < b ? a : b,
                               [RT_BINARY_MAX] = a > b ? a : b,
                               [RT_BINARY_LESS] = a < b,
                               [RT_BINARY_LESS_EQUAL] = a <= b,
                               [RT_BINARY_EQUAL] = a == b};
    return (int32_t)(uint32_t)results[function];
}

static int32_t iota_at(const rt_step *step, int64_t element) {
    const rt_shape *shape = &step->outputs[0].shape;
    const int32_t axis = step->attributes.iota.axis;
    for (int32_t later = axis + 1; later < shape->rank; later++) {
        element /= shape->extent[later];
    }
    const int64_t index = axis < shape->rank ? element % shape->extent[axis] : 0;
    const double value = step->attributes.iota.start + step->attributes.iota.step * (double)index;
    return (int32_t)fmax(INT32_MIN, fmin(value, INT32_MAX));
}

typedef struct search {
    const indices *memory;
    const op_use *steps;
    int32_t followed;
} search;

static int32_t *elements_of(search *state, size_t reader, int32_t input);

/* NOLINTBEGIN(misc-no-recursion): MOST_STEPS_FOLLOWED bounds it */

/* The i32 output of an element-wise primitive. Any other op gives zeros. */
static int32_t *result_of(search *state, size_t at) {
    const rt_step *step = &state->steps[at].step;
    const int64_t count = rt_shape_count(&step->outputs[0].shape);
    int32_t *out = calloc((size_t)count + 1, sizeof *out);
    const int32_t operands = step->op == RT_OP_COPY     ? 1
                             : step->op == RT_OP_BINARY ? 2
                             : step->op == RT_OP_SELECT ? 3
                                                        : 0;
    if ((operands == 0 && step->op != RT_OP_IOTA) || state->followed++ >= MOST_STEPS_FOLLOWED) {
        return out;
    }
    int32_t *in[3] = {NULL};
    bool is_fine = out != NULL;
    for (int32_t i = 0; is_fine && i < operands; i++) {
        is_fine = (in[i] = elements_of(state, at, i)) != NULL;
    }
    for (int64_t i = 0; is_fine && i < count; i++) {
        out[i] = operands == 0   ? iota_at(step, i)
                 : operands == 1 ? in[0][i]
                 : operands == 2 ? combine(step->attributes.binary, in[0][i], in[1][i])
                                 : in[in[0][i] != 0 ? 1 : 2][i];
    }
    for (int32_t i = 0; i < operands; i++) {
        free(in[i]);
    }
    if (!is_fine) {
        free(out);
    }
    return is_fine ? out : NULL;
}

static int32_t *elements_of(search *state, size_t reader, int32_t input) {
    const rt_tensor *tensor = &state->steps[reader].step.inputs[input];
    int32_t *dense = calloc((size_t)rt_shape_count(&tensor->shape) + 1, sizeof *dense);
    if (dense == NULL || tensor->dtype != RT_I32) {
        return dense;
    }
    known source = {0};
    int32_t *result = NULL;
    const size_t writer = indices_writer(state->steps, reader, tensor);
    if (writer != reader && state->steps[writer].step.outputs[0].dtype == RT_I32) {
        source.offset = state->steps[writer].step.outputs[0].offset;
        if ((source.words = result = result_of(state, writer)) == NULL) {
            free(dense);
            return NULL;
        }
    }
    for (size_t i = 0; writer == reader && i < state->memory->inputs.count; i++) {
        const known *each = &state->memory->inputs.items[i];
        source = lies_in(tensor, each->buffer, each->offset, each->bytes) ? *each : source;
    }
    if (source.words != NULL) {
        copy_out(tensor, 0, source.words + (tensor->offset - source.offset) / sizeof *dense,
                 &(int32_t *){dense});
    }
    free(result);
    return dense;
}

/* NOLINTEND(misc-no-recursion) */

int32_t *indices_of(const indices *memory, const op_use *steps, size_t reader, int32_t input) {
    return elements_of(&(search){memory, steps, 0}, reader, input);
}
