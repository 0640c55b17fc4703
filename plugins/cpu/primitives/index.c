/* Gather and scatter. */
#include "primitives/walk.h"

/* Where a run of indices points in the indexed tensor. */
typedef struct target {
    char *base;
    int64_t along_run, along_axis; /* in bytes */
    int64_t limit;
    size_t size;
} target;

static target target_of(const cpu_step *step, const cpu_tensor *tensor, run at) {
    const int32_t axis = step->attributes.index.axis;
    const int64_t size = (int64_t)rt_dtype_size(tensor->dtype);
    at.index[axis] = 0;
    return (target){address_of(tensor, at.index),
                    axis == tensor->rank - 1 ? 0 : size * last_stride(tensor),
                    size * tensor->stride[axis], tensor->extent[axis], (size_t)size};
}

/* NULL if the index is out of range. */
static char *locate(const target *place, int64_t i, int32_t index) {
    const bool is_inside = index >= 0 && index < place->limit;
    return is_inside ? place->base + i * place->along_run + index * place->along_axis : NULL;
}

/* Where the run starts, if its indices name neighbours, as those that take a row or join columns
 * do; else NULL. */
static char *locate_line(const target *place, const int32_t *index, int64_t stride, int64_t count) {
    if (stride == 0) {
        return place->along_run == (int64_t)place->size ? locate(place, 0, index[0]) : NULL;
    }
    if (stride != 1 || place->along_run != 0 || place->along_axis != (int64_t)place->size ||
        index[0] > place->limit - count) {
        return NULL;
    }
    uint32_t gaps = 0;
    for (uint32_t i = 0; i < (uint32_t)count; i++) {
        gaps |= (uint32_t)index[i] - (uint32_t)index[0] - i;
    }
    return gaps == 0 ? locate(place, 0, index[0]) : NULL;
}

static void move_element(char *to, const char *from, size_t size) {
    static const char zeros[4] = {0};
    from = from != NULL ? from : zeros;
    if (size == 2) {
        memcpy(to, from, 2);
    } else {
        memcpy(to, from, 4);
    }
}

static void gather_run(const cpu_step *step, const run *at) {
    const target from = target_of(step, &step->in[0], *at);
    const int32_t *index = address_of(&step->in[1], at->index);
    const int64_t index_stride = last_stride(&step->in[1]);
    char *out = address_of(&step->out, at->index);
    const char *line = locate_line(&from, index, index_stride, at->count);
    if (line != NULL) {
        memcpy(out, line, (size_t)at->count * from.size);
        return;
    }
    if (index_stride == 0 && locate(&from, 0, index[0]) == NULL) {
        memset(out, 0, (size_t)at->count * from.size);
        return;
    }
    for (int64_t i = 0; i < at->count; i++) {
        move_element(out + (size_t)i * from.size, locate(&from, i, index[i * index_stride]),
                     from.size);
    }
}

/* The gradient of a slice of heads is such a gather: each index takes a whole short line. */
static bool takes_lines(const cpu_step *step) {
    const cpu_tensor *x = &step->in[0];
    return x->rank == 3 && step->attributes.index.axis == 1 && x->dtype != RT_BF16 &&
           x->stride[2] == 1 && step->in[1].stride[2] == 0;
}

static void gather_lines(const cpu_step *step, const cpu_worker *worker) {
    const cpu_tensor *x = &step->in[0];
    const cpu_tensor *indices = &step->in[1];
    const size_t bytes = (size_t)x->extent[2] * sizeof(float);
    const cpu_range share = team_share(worker, x->extent[0]);
    for (int64_t row = share.begin; row < share.end; row++) {
        for (int64_t line = 0; line < indices->extent[1]; line++) {
            const int32_t index =
                ((const int32_t *)
                     indices->data)[row * indices->stride[0] + line * indices->stride[1]];
            float *out = row_of(&step->out, row) + line * x->extent[2];
            if (index >= 0 && index < x->extent[1]) {
                memcpy(out, row_of(x, row) + index * x->stride[1], bytes);
            } else {
                memset(out, 0, bytes);
            }
        }
    }
}

void cpu_gather(const cpu_step *step, cpu_worker *worker) {
    if (takes_lines(step)) {
        gather_lines(step, worker);
    } else {
        for_each_run(step, worker, gather_run);
    }
}

static void scatter_run(const cpu_step *step, const run *at) {
    const target to = target_of(step, &step->out, *at);
    const int32_t *index = address_of(&step->in[1], at->index);
    const char *updates = address_of(&step->in[2], at->index);
    void *line = last_stride(&step->in[2]) == 1
                     ? locate_line(&to, index, last_stride(&step->in[1]), at->count)
                     : NULL;
    if (line != NULL && step->attributes.index.accumulate) {
        for (int64_t i = 0; i < at->count; i++) {
            ((float *)line)[i] += ((const float *)(const void *)updates)[i];
        }
        return;
    }
    if (line != NULL) {
        memmove(line, updates, (size_t)at->count * to.size);
        return;
    }
    for (int64_t i = 0; i < at->count; i++) {
        char *place = locate(&to, i, index[i * last_stride(&step->in[1])]);
        const void *update = updates + (size_t)(i * last_stride(&step->in[2])) * to.size;
        if (place != NULL && step->attributes.index.accumulate) {
            *(float *)(void *)place += *(const float *)update;
        } else if (place != NULL) {
            move_element(place, update, to.size);
        }
    }
}

/* One thread takes all the updates along the axis, in order, since they may collide. */
void cpu_scatter(const cpu_step *step, cpu_worker *worker) {
    if (worker->phase == 0 && step->out.data != step->in[0].data) {
        cpu_copy(step, worker);
        worker->has_more = true;
        return;
    }
    const int32_t axis = step->attributes.index.axis;
    cpu_tensor across = step->in[1];
    const int64_t length = across.extent[axis];
    const int64_t stride = axis == across.rank - 1 ? RUN : 1;
    across.extent[axis] = 1;
    const cpu_range share = team_share(worker, count_runs(&across));
    for (int64_t number = share.begin; number < share.end; number++) {
        run at = run_at(&across, number);
        for (; at.index[axis] < length; at.index[axis] += stride) {
            at.count = stride == RUN ? smaller(RUN, length - at.index[axis]) : at.count;
            scatter_run(step, &at);
        }
    }
}
