/* The weights that are packed. A gated one has its gates' rows and their partners' in turns,
 * GATE_RUN at a time, so that one thread of a product gets both.
 *
 * - bf16 is packed only if it is gated.
 * - r8 is multiplied in 8 bits. Its rows are rotated as kernels/norm.cuh rotates x, and are signed
 *   bytes. An f32 step for each row follows them.
 * - q8 saves memory and no arithmetic, since it is widened to bf16 just before its product. It is
 *   never interleaved. A piece is 16 numbers of a row, plus 128, and its step is a power of two, so
 *   that widening is exact. The rows' pieces come first, and then a byte for each with its step's
 *   exponent. */
#include "common/layouts.h"
#include "common/magnitudes.h"
#include "ops/emit.h"

#include <stdlib.h>

/* Packing */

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

/* Each round takes the sums and differences of neighbours to the two halves, which the compiler
 * can vectorise. After log₂ ROTATED_RUN of them, that is the Hadamard matrix's product. */
static void rotate(float *run) {
    for (int32_t size = 1; size < ROTATED_RUN; size *= 2) {
        float next[ROTATED_RUN];
        for (size_t i = 0; i < ROTATED_RUN / 2; i++) {
            next[i] = run[2 * i] + run[2 * i + 1];
            next[i + ROTATED_RUN / 2] = run[2 * i] - run[2 * i + 1];
        }
        memcpy(run, next, sizeof next);
    }
}

/* Gives the step. Rotating both operands makes a sum ROTATED_RUN times as large. */
static float pack_rotated(float *row, int64_t depth, int8_t *bytes) {
    for (int64_t first = 0; first < depth; first += ROTATED_RUN) {
        rotate(row + first);
    }
    const float step = largest_magnitude(row, depth) / 127;
    for (int64_t i = 0; i < depth; i++) {
        bytes[i] = count_steps(row[i], step);
    }
    return step / ROTATED_RUN;
}

/* `row` has zeros after the weight's inputs. */
static void pack_row(const held_weight *held, int64_t column, float *row, uint8_t *all) {
    const int64_t stride = held->numbers.outer_stride;
    uint8_t *const steps = all + number_bytes(held);
    if (held->numbers.dtype == RT_R8) {
        ((float *)steps)[column] = pack_rotated(row, stride, (int8_t *)all + column * stride);
    } else if (held->numbers.dtype == RT_Q8) {
        for (int64_t at = column * stride; at < (column + 1) * stride; at += BYTE_WIDTH) {
            steps[at / BYTE_WIDTH] = pack_piece(row + at % stride, all + at);
        }
    } else {
        for (int64_t i = 0; i < stride; i++) {
            ((uint16_t *)all)[column * stride + i] = rt_bf16_round(row[i]);
        }
    }
}

rt_status cuda_pack(rt_context *context, const rt_matrix *weight, rt_buffer *buffer,
                    uint64_t offset, rt_error *error) {
    const held_weight held = layout_of(weight);
    const int64_t half = weight->outputs / 2;
    const size_t size = cuda_packed_bytes(context, weight);
    float *row = malloc((size_t)held.numbers.outer_stride * sizeof *row);
    uint8_t *all = calloc(size + 1, 1);
    rt_status status = row == NULL || all == NULL ? RT_FAIL_MEMORY(error) : RT_OK;
    for (int64_t output = 0; status == RT_OK && output < weight->outputs; output++) {
        const int64_t gate = held.is_interleaved ? output % half : 0;
        const int64_t column =
            held.is_interleaved ? 2 * gate - gate % GATE_RUN + output / half * GATE_RUN : output;
        weight->read_row(weight, output, row);
        memset(row + weight->inputs, 0,
               (size_t)(held.numbers.outer_stride - weight->inputs) * sizeof *row);
        pack_row(&held, column, row, all);
    }
    status = status == RT_OK ? cuda_write(context, buffer, offset, all, size, error) : status;
    free(all);
    free(row);
    return status;
}

/* Using them */

held_weight weight_of(const rt_step *step) {
    const rt_tensor *weight = &step->inputs[RT_LINEAR_WEIGHT];
    const int64_t *extent = weight->shape.extent;
    if (weight->layout != RT_LAYOUT_BACKEND) {
        const rt_tensor lines = as_rows(weight);
        return (held_weight){operand_of(weight, matrix_of(&lines)), .columns = extent[0],
                             .depth = extent[1]};
    }
    held_weight held = packed_layout_of(step);
    held.numbers.data = data_of(weight);
    if (weight->dtype == RT_R8 && weight->buffer != NULL) {
        held.steps = address_of(weight->buffer, weight->offset + number_bytes(&held));
    }
    return held;
}

uint64_t packed_number_bytes(const rt_step *step) {
    const held_weight held = weight_of(step);
    return number_bytes(&held);
}

void emit_widened(emitter *to, const rt_tensor *weight, held_weight *held, char **workspace) {
    if (weight->dtype == RT_Q8) {
        widen_arguments arguments = {data_of(weight), *workspace,
                                     (int64_t)number_bytes(held) / BYTE_WIDTH};
        LAUNCH(to, "widen", grid_of_threads(2 * arguments.pieces), arguments);
        held->numbers.data = *workspace;
        held->numbers.dtype = RT_BF16;
        *workspace += widened_bytes(weight);
    }
}
