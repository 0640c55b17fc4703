/* Graphs: a computation with concrete shapes. rt/ops.h has a builder for each op.
 *
 * Errors are sticky. After the first, every call does nothing and yields RT_NONE, and the error
 * comes back from the rt_program call that asked for the graph.
 */
#ifndef RT_GRAPH_H
#define RT_GRAPH_H

#include "rt/op.h"
#include "rt/status.h"

typedef struct rt_graph rt_graph;
typedef struct rt_stored rt_stored;

/* A value in one graph. */
typedef int32_t rt_value;
#define RT_NONE 0

/* Declares the next input. Its contents are given anew for every run. */
RT_API rt_value rt_graph_input(rt_graph *graph, rt_dtype dtype, rt_shape shape);

/* Declares the next output. */
RT_API void rt_graph_output(rt_graph *graph, rt_value value);

/* A weight, or a state as the ops added so far have left it; RT_NONE for NULL. It is the same value
 * each time, until a write to the state yields a new one. Using an older one after that is an
 * error. */
RT_API rt_value rt_graph_stored(rt_graph *graph, const rt_stored *stored);

/* Checks and adds an op, and yields its first output; any others are the next numbers. `inputs`
 * holds RT_NONE for an optional one that is left out, and may stop before trailing ones. */
RT_API rt_value rt_graph_add(rt_graph *graph, rt_op op, const rt_value *inputs, int32_t count,
                             const rt_attributes *attributes);

/* Adds the ops that give the gradient of the sum of `loss` with respect to each variable, in f32.
 * A variable is any real value, such as an input or a tensor stored for any use. Integers, DETACH,
 * FLOOR and comparisons pass no gradient, and rounding to bf16 passes it unchanged. It is an error
 * if one would have to pass a packed weight's product, or a write to a state. */
RT_API void rt_graph_gradients(rt_graph *graph, rt_value loss, const rt_value *variables,
                               int32_t count, rt_value *gradients);

/* Trades time for memory: rt_graph_gradients computes again the values that were made after
 * `after`, up to and including `last`, so that they need not be kept. Spans must not overlap. */
RT_API void rt_graph_recompute(rt_graph *graph, rt_value after, rt_value last);

/* The elements in the weights of the linear ops added so far, counted once for each op. A row that
 * goes through all of them costs twice as many FLOPs. */
RT_API double rt_graph_linear_weights(const rt_graph *graph);

/* After an error the shape has rank 0 and every extent is 1, so arithmetic on it is harmless. */
RT_API rt_shape rt_graph_shape(const rt_graph *graph, rt_value value);
RT_API rt_dtype rt_graph_dtype(const rt_graph *graph, rt_value value);

#endif
