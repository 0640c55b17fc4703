/* Packing a linear op's weight, as shaders/linear.glsl describes. */
#include "common/magnitudes.h"
#include "ops/emit.h"

#include <math.h>
#include <stdlib.h>

shelving strips_of(const rt_context *context, int64_t columns, int64_t depth, rt_dtype dtype) {
    const int64_t numbers = round_up(depth, DEPTH_UNIT) * bytes_of_number(dtype);
    return shelve(context, STRIP * (numbers + (int64_t)sizeof(float)), divide_up(columns, STRIP));
}

uint64_t vulkan_packed_bytes(rt_context *context, const rt_matrix *matrix) {
    return shelved_bytes(strips_of(context, matrix->outputs, matrix->inputs, matrix->dtype));
}

/* For bf16, the power of two that brings the largest number just under 2¹⁵. */
static float step_for(float largest, rt_dtype dtype) {
    if (dtype == RT_Q8) {
        return largest / 127;
    }
    return dtype == RT_BF16 && isnormal(largest)
               ? ldexpf(1, -(int)smaller(14 - ilogbf(largest), 126))
               : 1;
}

/* To fp16, for a number of bf16's few digits. The factor gives it fp16's exponent. */
static uint16_t half_of(float x) {
    const float lowered = fabsf(x) * 0x1p-112F;
    uint32_t bits;
    memcpy(&bits, &lowered, sizeof bits);
    const uint32_t magnitude = isnan(x) ? 0x7E00 : fabsf(x) >= 0x1p16F ? 0x7C00 : bits >> 13;
    return (uint16_t)(magnitude | (signbit(x) ? 0x8000 : 0));
}

static void pack_column(const rt_matrix *matrix, int64_t column, float *row, void *strip,
                        float *steps) {
    const int64_t source = matrix->gated ? column / 2 + column % 2 * (matrix->outputs / 2) : column;
    matrix->read_row(matrix, source, row);
    const float step = step_for(largest_magnitude(row, matrix->inputs), matrix->dtype);
    for (int64_t k = 0, at = column % STRIP; k < matrix->inputs; k++, at += STRIP) {
        if (matrix->dtype == RT_Q8) {
            ((int8_t *)strip)[at] = count_steps(row[k], step);
        } else if (matrix->dtype == RT_BF16) {
            ((uint16_t *)strip)[at] = half_of(rt_bf16_widen(rt_bf16_round(row[k])) / step);
        } else {
            ((float *)strip)[at] = row[k];
        }
    }
    steps[column % STRIP] = step;
}

rt_status vulkan_pack(rt_context *context, const rt_matrix *matrix, rt_buffer *buffer,
                      uint64_t offset, rt_error *error) {
    const shelving layout = strips_of(context, matrix->outputs, matrix->inputs, matrix->dtype);
    const size_t bytes = (size_t)layout.unit_bytes;
    float *strip = malloc(bytes + (size_t)matrix->inputs * sizeof(float));
    if (strip == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    float *row = strip + bytes / sizeof(float);
    rt_status status = RT_OK;
    for (int64_t i = 0; i < layout.units && status == RT_OK; i++) {
        memset(strip, 0, bytes);
        for (int64_t column = i * STRIP; column < smaller((i + 1) * STRIP, matrix->outputs);
             column++) {
            pack_column(matrix, column, row, strip, row - STRIP);
        }
        status =
            vulkan_write(context, buffer, offset + unit_offset(layout, i), strip, bytes, error);
    }
    free(strip);
    return status;
}
