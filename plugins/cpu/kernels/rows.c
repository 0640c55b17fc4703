/* The composites that work within each row. Each is bound by the cache that holds the rows. */
#include "kernels/functions.h"
#include "kernels/level.h"

enum { NORM_ROWS = 4 };

INLINE void norm_rows(const cpu_step *step, int64_t first, int64_t rows) {
    const int64_t width = step->out.extent[1];
    const float *gain = step->in[1].data;
    const float *bias = step->in[2].data;
    const float *x[NORM_ROWS];
    row_scale scales[NORM_ROWS];
    UNROLLED for (int64_t row = 0; row < rows; row++) {
        x[row] = row_of(&step->in[0], first + row);
    }
    find_row_scales(x, rows, width, NORM_SPAN, &step->attributes, scales);
    const int64_t ahead = bytes_to_next_rows(&step->in[0], (cpu_range){first, first + rows});
    for (int64_t row = 0; row < rows; row++) {
        const row_scale norm = scales[row];
        const float *from = x[row];
        float *out = row_of(&step->out, first + row);
        for (int64_t i = 0; i < width; i += LANES) {
            PREFETCH(from + i, ahead, TO_L2);
            vec y = (load_up_to(from + i, width - i, 0) - norm.mean) * norm.factor;
            y = gain != NULL ? y * load_up_to(gain + i, width - i, 0) : y;
            y = bias != NULL ? y + load_up_to(bias + i, width - i, 0) : y;
            store_up_to(out + i, width - i, y);
        }
    }
}

void ON_VECTORS(norm)(const cpu_step *step, cpu_worker *worker) {
    const cpu_range share = team_share(worker, step->out.extent[0]);
    int64_t row = share.begin;
    for (; row + NORM_ROWS <= share.end; row += NORM_ROWS) {
        norm_rows(step, row, NORM_ROWS);
    }
    for (; row < share.end; row++) {
        norm_rows(step, row, 1);
    }
}

static void glu_row(const cpu_step *step, const float *x, int64_t width, float *out) {
    for (int64_t i = 0; i < width; i += LANES) {
        const vec gate = activate(load_up_to(x + i, width - i, 0), step->attributes.glu);
        store_up_to(out + i, width - i, gate * load_up_to(x + width + i, width - i, 0));
    }
}

static void softmax_row(const cpu_step *step, const float *x, int64_t width, float *out) {
    (void)step;
    const float factor = 1 / softmax_weights(x, width, out);
    for (int64_t i = 0; i < width; i += LANES) {
        store_up_to(out + i, width - i, load_up_to(out + i, width - i, 0) * factor);
    }
}

#define BY_ROWS(op)                                                                                \
    void ON_VECTORS(op)(const cpu_step *step, cpu_worker *worker) {                                \
        const cpu_range share = team_share(worker, step->out.extent[0]);                           \
        for (int64_t row = share.begin; row < share.end; row++) {                                  \
            op##_row(step, row_of(&step->in[0], row), step->out.extent[1],                         \
                     row_of(&step->out, row));                                                     \
        }                                                                                          \
    }

BY_ROWS(glu)
BY_ROWS(softmax)

void ON_VECTORS(gate)(const cpu_step *step, cpu_worker *worker) {
    const cpu_tensor *in = step->in;
    const int64_t width = step->out.extent[1];
    const cpu_range share = team_share(worker, step->out.extent[0]);
    for (int64_t row = share.begin; row < share.end; row++) {
        for (int64_t i = 0; i < width; i += LANES) {
            vec y = sigmoid(load_up_to(row_of(&in[0], row) + i, width - i, 0)) *
                    load_up_to(row_of(&in[1], row) + i, width - i, 0);
            y = in[2].data != NULL ? y + load_up_to(row_of(&in[2], row) + i, width - i, 0) : y;
            store_up_to(row_of(&step->out, row) + i, width - i, y);
        }
    }
}

static void rope_row(const cpu_step *step, int64_t row, cpu_range heads) {
    enum { WRITE_AHEAD = 1024 /* bytes */ };
    const cpu_tensor *table = &step->in[2];
    const int64_t half = step->out.extent[2] / 2;
    const int64_t x_step = step->in[0].stride[1];
    const int32_t position = index_at(&step->in[1], row);
    const float *x = row_of(&step->in[0], row) + heads.begin * x_step;
    float *out = (float *)step->out.data + (row * step->out.extent[1] + heads.begin) * 2 * half;
    if (position < 0 || position >= table->extent[0]) {
        memset(out, 0, (size_t)((heads.end - heads.begin) * 2 * half) * sizeof *out);
        return;
    }
    const float *angles = row_of(table, position);
    const int64_t next_row = 4 * step->in[0].stride[0];
    for (int64_t head = heads.begin; head < heads.end; head++, x += x_step, out += 2 * half) {
        for (int64_t i = 0; i < half; i += LANES) {
            PREFETCH(x + i, next_row, TO_L2);
            PREFETCH(x + half + i, next_row, TO_L2);
            PREFETCH_TO_WRITE(out + 2 * i, WRITE_AHEAD);
            PREFETCH_TO_WRITE(out + 2 * i + LANES, WRITE_AHEAD);
            vec low = load_up_to(x + i, half - i, 0);
            vec high = load_up_to(x + half + i, half - i, 0);
            turn_pairs(&low, &high, angles, half, i);
            store_up_to(out + i, half - i, low);
            store_up_to(out + half + i, half - i, high);
        }
    }
}

void ON_VECTORS(rope)(const cpu_step *step, cpu_worker *worker) {
    const int64_t heads = step->out.extent[1];
    const cpu_range share = team_share(worker, step->out.extent[0] * heads);
    for (int64_t item = share.begin; item < share.end;) {
        const int64_t first = item % heads;
        const int64_t count = smaller(heads - first, share.end - item);
        rope_row(step, item / heads, (cpu_range){first, first + count});
        item += count;
    }
}
