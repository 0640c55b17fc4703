/* What a step costs: its arithmetic, and the bytes that it must move.
 *
 * A product counts a multiply and an add for each term, padding rows included. An element-wise op
 * counts one operation for each element of its largest tensor, and a copy none. Each byte that a
 * step needs is counted once, however often a kernel loads it. */
#ifndef RT_COST_COST_H
#define RT_COST_COST_H

#include "graph/definition.h"

typedef enum op_category { OP_ELEMENTWISE, OP_PRODUCT, OP_ATTENTION, OP_COPY } op_category;

/* Where a tensor lives. A state, such as an optimiser's moments, counts with the weights. */
typedef enum op_home { HOME_ACTIVATIONS, HOME_WEIGHTS, HOME_CACHE, HOME_COUNT } op_home;

typedef struct op_cost {
    op_category category;
    rt_precision precision; /* of the arithmetic */
    double flops;
    double bytes[HOME_COUNT]; /* read and written */
} op_cost;

/* The work that its offsets, or its slots and positions, give an attention op. */
typedef struct op_reach {
    double queries; /* that are not padding */
    double keys;    /* that any query sees, each counted once */
    double pairs;   /* of a query and a key that it sees */
} op_reach;

/* From the contents of its inputs OP_REACH_INPUT and the next, which are dense and may hold
 * anything. */
op_reach op_reach_of(const rt_step *step, const int32_t *first, const int32_t *second);

/* A step, with what its cost needs besides. */
typedef struct op_use {
    rt_step step;
    op_home inputs[RT_MAX_INPUTS], outputs[RT_MAX_OUTPUTS];
    bool in_place; /* the first output is the first input's memory */
} op_use;

/* Of a step that is bound to its buffers. */
op_use op_use_of(const rt_step *step);

/* Only attention ops read `reach`. For the others it may be NULL. */
op_cost op_cost_of(const op_use *use, const op_reach *reach);

static inline double op_cost_bytes(const op_cost *cost) {
    return cost->bytes[HOME_ACTIVATIONS] + cost->bytes[HOME_WEIGHTS] + cost->bytes[HOME_CACHE];
}

/* The precision in which a weight or a cache is held. */
rt_precision op_precision_of(const rt_tensor *weight);

#endif
