/* int8 weights, which save memory and no arithmetic: each is widened to bf16 just before its
 * product.
 *
 * A piece is 16 numbers of a row, plus 128, and its step is a power of two, so that widening is
 * exact. The rows' pieces come first, and then a byte for each with its step's exponent. */
#include "common/magnitudes.h"
#include "ops/emit.h"

#include <stdlib.h>

static int64_t pieces_in(int64_t inputs) { return divide_up(inputs, BYTE_WIDTH); }

uint64_t cuda_packed_bytes(rt_context *context, const rt_matrix *weight) {
    (void)context;
    return weight->dtype == RT_Q8
               ? (uint64_t)(weight->outputs * pieces_in(weight->inputs) * (BYTE_WIDTH + 1))
               : 0;
}

/* Gives the exponent as an f32 has it. */
static uint8_t pack_piece(const float *values, uint8_t *bytes) {
    const float least = largest_magnitude(values, BYTE_WIDTH) / 127;
    uint32_t bits;
    memcpy(&bits, &least, sizeof bits);
    bits = isfinite(least) ? (bits + 0x7FFFFFU) & 0x7F800000U : 0x7F800000U;
    float step;
    memcpy(&step, &bits, sizeof step);
    for (int32_t i = 0; i < BYTE_WIDTH; i++) {
        bytes[i] = (uint8_t)(count_steps(values[i], step) + 128);
    }
    return (uint8_t)(bits >> 23);
}

rt_status cuda_pack(rt_context *context, const rt_matrix *weight, rt_buffer *buffer,
                    uint64_t offset, rt_error *error) {
    const int64_t across = pieces_in(weight->inputs);
    const size_t size = cuda_packed_bytes(context, weight);
    float *row = calloc((size_t)across * BYTE_WIDTH, sizeof *row);
    uint8_t *bytes = malloc(size + 1);
    rt_status status = row == NULL || bytes == NULL ? RT_FAIL_MEMORY(error) : RT_OK;
    for (int64_t output = 0; status == RT_OK && output < weight->outputs; output++) {
        uint8_t *exponents = bytes + (weight->outputs * BYTE_WIDTH + output) * across;
        weight->read_row(weight, output, row);
        for (int64_t i = 0; i < across; i++) {
            exponents[i] =
                pack_piece(row + i * BYTE_WIDTH, bytes + (output * across + i) * BYTE_WIDTH);
        }
    }
    status = status == RT_OK ? cuda_write(context, buffer, offset, bytes, size, error) : status;
    free(bytes);
    free(row);
    return status;
}

uint64_t widened_bytes(const rt_tensor *weight) {
    const int64_t pieces = weight->shape.extent[0] * pieces_in(weight->shape.extent[1]);
    return weight->dtype == RT_Q8 ? (uint64_t)round_up(2 * pieces * BYTE_WIDTH, RT_ALIGNMENT) : 0;
}

matrix emit_widened(emitter *to, const rt_tensor *weight, char **workspace) {
    if (weight->dtype != RT_Q8) {
        return matrix_of(weight);
    }
    const int64_t across = pieces_in(weight->shape.extent[1]);
    widen_arguments arguments = {data_of(weight), *workspace, weight->shape.extent[0] * across};
    *workspace += widened_bytes(weight);
    LAUNCH(to, "widen", grid_of_threads(2 * arguments.pieces), arguments);
    return (matrix){arguments.out, across * BYTE_WIDTH, true};
}
