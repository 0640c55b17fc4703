/* A bf16 product on a card whose cuBLASLt has none. Panels of both operands are widened, which is
 * exact, and multiplied in f32. So bf16 saves such a card memory and traffic, and no arithmetic. */
#include "ops/emit.h"

enum { X, WEIGHT, SUMS, PANELS };

/* A panel's product has several tiles for each multiprocessor. */
static int64_t panel_floats(const card *device) { return (int64_t)device->multiprocessors << 18; }

uint64_t panel_bytes(const card *device) {
    return has_bf16_arithmetic(device) ? 0
                                       : PANELS * (uint64_t)panel_floats(device) * sizeof(float);
}

static float *panel(const rt_context *context, int32_t which) {
    return (float *)address_of(context->workspace, WORKSPACE_BYTES) +
           which * panel_floats(&context->device);
}

/* How many of `count` lines of that length go in a panel: whole tiles, if not all. */
static int64_t lines_at_once(const rt_context *context, int64_t count, int64_t length) {
    enum { TILE = 128 };
    const int64_t most = panel_floats(&context->device) / length;
    return count <= most ? count : most < TILE ? most : most - most % TILE;
}

/* The panel is dense along the same axis as the operand, unless it has only one line. */
static matmul_operand widen(emitter *to, const matmul_operand *whole, int64_t first, int64_t count,
                            int64_t depth, void *floats) {
    const bool is_turned = whole->inner_stride != 1;
    const matrix from = {(uint16_t *)whole->data + first * whole->outer_stride,
                         is_turned ? whole->inner_stride : whole->outer_stride, true};
    const int64_t width = is_turned ? count : depth;
    emit_copy(to, from, (matrix){.data = NULL}, (matrix){floats, width, false},
              is_turned ? depth : count, width);
    return is_turned && count > 1 ? (matmul_operand){floats, 1, count, RT_F32}
                                  : (matmul_operand){floats, depth, 1, RT_F32};
}

static matrix part_of(matrix whole, int64_t row, int64_t column) {
    const int64_t bytes = (row * whole.stride + column) * (whole.narrow ? 2 : 4);
    whole.data = whole.data != NULL ? (char *)whole.data + bytes : NULL;
    return whole;
}

/* `part` has its columns and their weights. */
static bool multiply_rows(emitter *to, const product *whole, product part, int64_t column,
                          int32_t rank) {
    const rt_context *context = to->context;
    const bool is_narrow = whole->out.narrow;
    const int64_t step = lines_at_once(
        context, whole->rows, is_narrow && part.columns > part.depth ? part.columns : part.depth);
    for (int64_t row = 0; row < whole->rows; row += step) {
        const matrix out = part_of(whole->out, row, column);
        part.rows = smaller(step, whole->rows - row);
        part.x = widen(to, &whole->x, row, part.rows, part.depth, panel(context, X));
        part.residual = part_of(whole->residual, row, column);
        part.out = is_narrow ? (matrix){panel(context, SUMS), part.columns, false} : out;
        if (!emit_product(to, &part, rank)) {
            return false;
        }
        if (is_narrow) {
            emit_copy(to, part.out, (matrix){.data = NULL}, out, part.rows, part.columns);
        }
    }
    return true;
}

bool emit_in_panels(emitter *to, const product *wanted, int32_t rank) {
    const int64_t step = lines_at_once(to->context, wanted->columns, wanted->depth);
    bool suits = step > 0 && wanted->batches <= 1 &&
                 !(wanted->out.narrow && (wanted->bias != NULL || wanted->residual.data != NULL));
    for (int64_t column = 0; suits && column < wanted->columns; column += step) {
        product part = *wanted;
        part.columns = smaller(step, wanted->columns - column);
        part.weight = widen(to, &wanted->weight, column, part.columns, part.depth,
                            panel(to->context, WEIGHT));
        part.bias = wanted->bias != NULL ? (const float *)wanted->bias + column : NULL;
        suits = multiply_rows(to, wanted, part, column, rank);
    }
    return suits;
}
