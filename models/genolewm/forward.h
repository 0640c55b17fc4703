/* The graphs. Their context is the network. */
#ifndef RT_GENOLEWM_FORWARD_H
#define RT_GENOLEWM_FORWARD_H

#include "rt/program.h"

/* Sizes {actions, alleles}. Positions' sines and cosines [actions, position]; i32 [actions, 3] of
 * the type and each allele's row; the alleles' 6-mers, i32 [alleles × slots] → [actions, action].
 */
void build_encoder(rt_graph *graph, const rt_shape *sizes, const void *context);

/* Sizes {candidates, steps}. States [candidates, state], encoded actions [candidates × steps,
 * action] → the state after each candidate's last step, [candidates, state]. */
void build_predictor(rt_graph *graph, const rt_shape *sizes, const void *context);

#endif
