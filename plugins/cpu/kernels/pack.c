/* Packs a weight into panels. Bound by reading the checkpoint: a panel's rows are converted into a
 * buffer that stays in cache, and turned from there. */
#include "kernels/panel.h"

#include <stdlib.h>

uint64_t AT_LEVEL(packed_bytes)(const rt_matrix *matrix) {
    return (uint64_t)(panel_count(matrix->outputs) * panel_depth(matrix->inputs, matrix->dtype)) *
           PANEL * sizeof(uint32_t);
}

/* The row of the matrix that a panel's column holds, or −1 for padding. */
static int64_t source_row(const rt_matrix *matrix, int64_t panel, int64_t column) {
    const int64_t parts = matrix->gated ? 2 : 1;
    const int64_t width = PANEL / parts;
    const int64_t output = panel * width + column % width;
    const int64_t outputs = matrix->outputs / parts;
    return output < outputs ? column / width * outputs + output : -1;
}

/* `rows` has room for LANES rows, `stride` apart. */
static void pack_columns(const rt_matrix *matrix, int64_t panel, int64_t first, float *rows,
                         int64_t stride, char *packed) {
    for (int64_t lane = 0; lane < LANES; lane++) {
        float *row = rows + lane * stride;
        const int64_t source = source_row(matrix, panel, first + lane);
        const int64_t filled = source < 0 ? 0 : matrix->inputs;
        if (source >= 0) {
            matrix->read_row(matrix, source, row);
        }
        memset(row + filled, 0, (size_t)(stride - filled) * sizeof *row);
        for (int64_t i = 0; matrix->dtype == RT_BF16 && i < stride; i += LANES) {
            store_as_bf16((char *)row + 2 * i, load(row + i));
        }
        if (block_groups(matrix->dtype) > 1) {
            AT_LEVEL(quantise_long_weights)(row, matrix->inputs, matrix->dtype);
        } else if (rt_dtype_is_quantised(matrix->dtype)) {
            AT_LEVEL(quantise_weights)(row, matrix->inputs, matrix->dtype);
        }
    }
    const int64_t depth = panel_depth(matrix->inputs, matrix->dtype);
    char *out = packed + (size_t)(panel * depth * PANEL + first) * sizeof(uint32_t);
    for (int64_t at = 0; at < depth; at++, out += PANEL * sizeof(uint32_t)) {
        UNROLLED for (int64_t lane = 0; lane < LANES; lane++) {
            memcpy(out + 4 * lane, rows + lane * stride + at, sizeof(uint32_t));
        }
    }
}

typedef struct packing {
    const rt_matrix *matrix;
    char *packed;
    float *rows; /* LANES for each share */
    int64_t stride;
} packing;

static void pack_panels(void *context, cpu_worker *worker) {
    const packing *job = context;
    float *rows = job->rows + job->stride * LANES * worker->index;
    cpu_queue queue = queue_open(worker, panel_count(job->matrix->outputs));
    for (int64_t panel; queue_take(&queue, &panel);) {
        for (int64_t first = 0; first < PANEL; first += LANES) {
            pack_columns(job->matrix, panel, first, rows, job->stride, job->packed);
        }
    }
}

bool AT_LEVEL(pack)(const rt_context *context, const rt_matrix *matrix, void *packed) {
    /* An odd number of cache lines, so that the rows do not compete for the same sets. */
    const int64_t stride = round_up(matrix->inputs, GROUP_BYTES) + 16;
    float *rows = malloc((size_t)(stride * LANES * context->threads) * sizeof *rows);
    if (rows == NULL) {
        return false;
    }
    team_run(context->team, pack_panels, &(packing){matrix, packed, rows, stride}, 1);
    free(rows);
    return true;
}
