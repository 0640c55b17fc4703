/* What an estimate assumes of a card: the CUDA backend's policy, and the kernels that its tuner
 * usually chooses. */
#ifndef RT_ESTIMATE_CARD_H
#define RT_ESTIMATE_CARD_H

#include "cost/cost.h"
#include "estimate/table.h"

/* Only the functions that answer the planner's questions, which take any context. */
extern const rt_backend card_backend;

rt_device_info card_info(const machine *card);

/* A step, and those on either side of it in its program, which may be NULL. */
typedef struct neighbours {
    const op_use *before, *current, *after;
} neighbours;

/* The kernels that a step takes, and the bytes that they move beyond the step's own tensors, or
 * short of them. */
typedef struct card_kernels {
    double count, further_bytes;
} card_kernels;

card_kernels card_kernels_of(const machine *card, neighbours steps);

#endif
