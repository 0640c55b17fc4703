#include "warm_start.h"

#include "training/parameters.h"

#include <inttypes.h>

/* An axis is `outer` runs, each of up to MOST_PARTS parts, each `groups` groups of `size`. Two axes
 * share the places whose four indices they both have. */
enum { MOST_PARTS = 6 };
typedef struct axis {
    int64_t outer;
    struct {
        int64_t groups, size;
    } parts[MOST_PARTS];
    bool is_by_group; /* the groups enclose the parts, which each have that many */
} axis;

static axis rows_of(const char *name, const dimensions *sizes, int64_t extent) {
    const int64_t heads = sizes->heads;
    if (strstr(name, ".in_proj_") != NULL) {
        return (axis){3, .parts = {{BLOCK_HEADS, sizes->width / BLOCK_HEADS}}};
    }
    if (strstr(name, ".linear_q_points.") != NULL) {
        return (axis){3, .parts = {{heads, sizes->key_points}}};
    }
    if (strstr(name, ".linear_kv_points.") != NULL) {
        return (axis){3, {{heads, sizes->key_points}, {heads, sizes->value_points}}, true};
    }
    return (axis){1, .parts = {{1, extent}}};
}

static axis columns_of(const char *name, const dimensions *sizes, int64_t extent) {
    const int64_t heads = sizes->heads;
    const int64_t points = sizes->value_points;
    if (strstr(name, ".out_proj.weight") != NULL) {
        return (axis){1, .parts = {{BLOCK_HEADS, sizes->width / BLOCK_HEADS}}};
    }
    if (strstr(name, ".pair_update_mlp.0.weight") != NULL) {
        return (axis){1, .parts = {{2, sizes->width}, {1, sizes->pair_width}}};
    }
    if (strstr(name, ".ipa.linear_out.weight") != NULL) {
        return (axis){1, .parts = {{heads, POINT_HEAD_SIZE},
                                   {heads, points},
                                   {heads, points},
                                   {heads, points},
                                   {heads, points},
                                   {heads, PAIR_WIDTH}}};
    }
    return (axis){1, .parts = {{1, extent}}};
}

static int64_t place_in(const axis *of, int64_t outer, int32_t part, int64_t group, int64_t index) {
    int64_t run = 0;
    int64_t before = 0;
    int64_t widths = 0;
    for (int32_t i = 0; i < MOST_PARTS; i++) {
        run += of->parts[i].groups * of->parts[i].size;
        before += i < part ? (of->is_by_group ? 1 : of->parts[i].groups) * of->parts[i].size : 0;
        widths += of->parts[i].size;
    }
    return outer * run + before + group * (of->is_by_group ? widths : of->parts[part].size) + index;
}

/* For each place of the new axis, the old one's, or −1 */
static void map_axis(axis old, axis target, int64_t *places) {
    for (int64_t outer = 0; outer < target.outer; outer++) {
        for (int32_t part = 0; part < MOST_PARTS; part++) {
            for (int64_t i = 0; i < target.parts[part].groups * target.parts[part].size; i++) {
                const int64_t group = i / target.parts[part].size;
                const int64_t index = i % target.parts[part].size;
                const bool is_shared =
                    group < old.parts[part].groups && index < old.parts[part].size;
                places[place_in(&target, outer, part, group, index)] =
                    is_shared ? place_in(&old, outer, part, group, index) : -1;
            }
        }
    }
}

typedef struct copying {
    const rt_network *old, *target;
    rt_checkpoint *checkpoint;
    int32_t whole, partial, fresh; /* tensors */
    int64_t copied, total;         /* numbers */
} copying;

static void copy_shared(copying *state, const saved_tensor *tensor, const rt_shape *had,
                        const float *from, float *to, int64_t *places) {
    const rt_shape *shape = &tensor->of->shape;
    const int64_t rows = shape->extent[0];
    const int64_t columns = rt_shape_count(shape) / rows;
    const int64_t old_columns = rt_shape_count(had) / had->extent[0];
    const dimensions *old = &state->old->sizes;
    const dimensions *target = &state->target->sizes;
    map_axis(rows_of(tensor->name, old, had->extent[0]), rows_of(tensor->name, target, rows),
             places);
    map_axis(columns_of(tensor->name, old, old_columns), columns_of(tensor->name, target, columns),
             places + rows);
    for (int64_t i = 0; i < rows * columns; i++) {
        const int64_t row = places[i / columns];
        const int64_t column = places[rows + i % columns];
        to[i] = row < 0 ? to[i] : column < 0 ? 0 : from[row * old_columns + column];
        state->copied += row >= 0 && column >= 0;
    }
}

static rt_status copy_tensor(void *context, const saved_tensor *tensor, rt_error *error) {
    copying *state = context;
    const rt_shape *shape = &tensor->of->shape;
    const rt_shape *had = rt_checkpoint_shape(state->checkpoint, tensor->name);
    state->total += rt_shape_count(shape);
    *(had == NULL                  ? &state->fresh
      : rt_shape_equal(had, shape) ? &state->whole
                                   : &state->partial) += 1;
    if (had == NULL) {
        return RT_OK;
    }
    float *from = malloc((size_t)rt_shape_count(had) * sizeof *from);
    float *to = malloc(tensor->bytes);
    int64_t *places = calloc((size_t)(shape->extent[0] + rt_shape_count(shape) / shape->extent[0]),
                             sizeof *places);
    rt_status status = from == NULL || to == NULL || places == NULL
                           ? RT_FAIL_MEMORY(error)
                           : rt_checkpoint_read(state->checkpoint, tensor->name, *had, from, error);
    if (status == RT_OK) {
        status = rt_store_read(tensor->store, tensor->stored, 0, to, tensor->bytes, error);
    }
    if (status == RT_OK) {
        copy_shared(state, tensor, had, from, to, places);
        status = rt_store_write(tensor->store, tensor->stored, 0, to, tensor->bytes, error);
    }
    free(from);
    free(to);
    free(places);
    return status;
}

rt_status warm_start(const rt_network *old, const rt_network *target, const rt_observer *observer,
                     rt_error *error) {
    copying state = {.old = old, .target = target};
    RT_TRY(rt_checkpoint_open(old->weights->path, &state.checkpoint, error));
    const rt_status status = parameters_each(target->weights, false, copy_tensor, &state, error);
    rt_checkpoint_close(state.checkpoint);
    if (status == RT_OK) {
        rt_say(observer, RT_NOTICE,
               "%s has other sizes: copied %d tensors whole and %d in part, and %d start anew; "
               "that is %" PRId64 " of the %" PRId64 " numbers",
               old->weights->path, state.whole, state.partial, state.fresh, state.copied,
               state.total);
    }
    return status;
}
