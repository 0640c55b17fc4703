/* From a step's FLOPs and bytes to its seconds on a device. Every assumed efficiency is here. */
#ifndef RT_ESTIMATE_TIMING_H
#define RT_ESTIMATE_TIMING_H

#include "estimate/card.h"

typedef enum tally_part {
    /* Seconds, by what limits them */
    TALLY_ARITHMETIC,
    TALLY_BANDWIDTH,
    TALLY_LAUNCHES,
    TALLY_HOST,
    /* Counts. The FLOPs are those of products and attention, and the bytes go by op_home. */
    TALLY_FLOPS,
    TALLY_BYTES,
    TALLY_KERNELS = TALLY_BYTES + HOME_COUNT,
    TALLY_SIZE,
} tally_part;

/* Some work on one device. */
typedef struct tally {
    double of[TALLY_SIZE];
} tally;

void tally_add(tally *sum, const tally *more, double times);

/* `reach` is as for op_cost_of, and `program_bytes` the size of the weights that the step's program
 * reads. */
void tally_step(tally *sum, const machine *on, neighbours steps, const op_reach *reach,
                double program_bytes);

/* What the host does around the device. */
typedef struct host_work {
    double runs, planned_steps, copied_bytes, generated_tokens, records;
} host_work;

double host_seconds(host_work done);

/* From the first step to the last. */
double tally_seconds(const tally *work, const machine *on);

/* The least time by the rule of rt bench. */
double ceiling_seconds(const machine *on, rt_precision precision, double flops, double weight_bytes,
                       double cache_bytes);

/* Before the first step: opening the device, loading so many weights, and allocating. */
double start_seconds(const machine *on, double weights, double bytes);

#endif
