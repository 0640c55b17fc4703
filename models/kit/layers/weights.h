/* A model's weights, declared once for both uses. To run, they are packed in the chosen precision.
 * To train, they are f32 states, which are rounded for each product. */
#ifndef RT_KIT_WEIGHTS_H
#define RT_KIT_WEIGHTS_H

#include "formats/buffer.h"
#include "rt/family.h"
#include "rt/ops.h"
#include "rt/store.h"

enum { WEIGHT_MOST_PARTS = 3, WEIGHT_NAME_SIZE = 128 };

/* The numbers of a new model: centre + spread × noise, which is uniform in ±1 or standard normal.
 */
typedef struct weight_start {
    float centre, spread;
    bool is_normal;
    void (*fill)(rt_shape shape, float *values); /* in place of all that; or NULL */
} weight_start;

typedef struct weight_spec {
    const char *prefix;
    const char *names[WEIGHT_MOST_PARTS]; /* joined along the first axis */
    rt_shape shape;                       /* of each */
    rt_weight_use use;
    rt_precision precision;
    weight_start start;
    bool is_frozen;         /* saved with the rest, but not trained */
    const char *other_name; /* static; what a checkpoint may call it instead, or NULL */
} weight_spec;

typedef struct parameter {
    char names[WEIGHT_MOST_PARTS][WEIGHT_NAME_SIZE];
    const char *other_name;
    int32_t parts;
    rt_shape shape; /* of each part */
    rt_precision precision;
    weight_start start;
    bool is_frozen;
    int32_t group;
    const rt_stored *value;
    const rt_stored *gradient, *mean, *square; /* NULL if frozen */
} parameter;

typedef struct weight_set {
    rt_store *store;
    rt_checkpoint *checkpoint; /* while they are declared to run */
    bool is_trained;
    int32_t group;     /* of those declared next. Each group's gradient is clipped by itself. */
    buffer parameters; /* if trained */
} weight_set;

const rt_stored *weights_declare(weight_set *all, weight_spec spec);
rt_status weights_check(const weight_set *all, rt_error *error);
void weights_free(weight_set *all);

/* Ends a load. A trainer declares the weights anew, so a load for that has only checked them. */
rt_status weights_commit(weight_set *all, const rt_load *request, rt_error *error);

/* A copy of the path that a trainer would start from; NULL for a random checkpoint. */
rt_status weights_keep_path(const rt_checkpoint *checkpoint, char **path, rt_error *error);

/* `name`, or the other name if the checkpoint has only that. */
const char *parameter_name(const parameter *of, const rt_checkpoint *checkpoint, const char *name);

static inline size_t parameter_count(const weight_set *all) {
    return all->parameters.size / sizeof(parameter);
}

static inline const parameter *parameter_at(const weight_set *all, size_t index) {
    return (const parameter *)(const void *)all->parameters.data + index;
}

/* What a graph needs besides the weights to be a pass of training. As zeros, it is one to run. */
typedef struct training_pass {
    rt_value key, step; /* for noise; RT_NONE in validation */
    rt_value ids;       /* of the rows, for dropout. The model sets it. */
    float dropout;
    int32_t sites; /* of noise, so far */
    bool recomputes;
} training_pass;

rt_value layer_linear(rt_graph *graph, const weight_set *all, rt_value x, const rt_stored *weight,
                      rt_epilogue then);

/* The same, with dropout before the residual. */
rt_value layer_dropped(rt_graph *graph, const weight_set *all, training_pass *pass, rt_value x,
                       const rt_stored *weight, rt_epilogue then);

/* Rows of a table, as an embedding takes them */
rt_value layer_rows(rt_graph *graph, const weight_set *all, rt_value table, rt_value picks);

rt_value layer_dropout(rt_graph *graph, training_pass *pass, rt_value x);

/* Marks a block for recomputation, if the pass has that. */
void layer_end_block(rt_graph *graph, const training_pass *pass, rt_value input, rt_value output);

/* Of each row */
rt_value layer_log_softmax(rt_graph *graph, rt_value x);

/* [rows], from x [rows, width] and a column for each row. One that is out of range gives 0. */
rt_value layer_pick(rt_graph *graph, rt_value x, rt_value columns);

/* [1] */
rt_value layer_total(rt_graph *graph, rt_value x);

#endif
