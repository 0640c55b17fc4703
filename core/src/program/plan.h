/* The memory planner: which ops run, and where in one block of scratch memory each value lies. */
#ifndef RT_PROGRAM_PLAN_H
#define RT_PROGRAM_PLAN_H

#include "graph/graph.h"

typedef struct plan_step {
    size_t node;
    uint64_t workspace_offset, workspace_bytes;
} plan_step;

typedef struct plan {
    rt_graph graph; /* lowered */
    LIST(plan_step) steps;
    uint64_t *offsets; /* of each scratch storage */
    uint64_t bytes;
} plan;

/* Rebuilds `graph` in the empty `lowered`, with only ops that `device` runs. */
void graph_lower(const rt_graph *graph, rt_device *device, rt_graph *lowered);

/* Changes to bf16 those values of a lowered graph that are only ever read rounded to it. */
void graph_narrow(rt_graph *graph);

/* Lowers and plans. Free the zeroed `result` whether or not this succeeds. */
rt_status plan_make(const rt_graph *graph, rt_device *device, plan *result, rt_error *error);
void plan_free(plan *result);

/* A value or a step at its place, given the scratch buffer. */
rt_tensor plan_tensor(const plan *result, rt_value value, rt_buffer *scratch);
void plan_bind(const plan *result, const plan_step *planned, rt_buffer *scratch, rt_step *step);

#endif
