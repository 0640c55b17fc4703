/* What the core knows about each op. A composite's file holds its check, its decomposition, which
 * is its definition, its cost, and any rule for its gradient. */
#ifndef RT_OPS_OPS_H
#define RT_OPS_OPS_H

#include "graph/graph.h"
#include "ops/cost.h"
#include "rt/ops.h"

/* Given the gradient of the node's result, sets those of its real inputs, each in f32 and in the
 * input's shape. One that is left as RT_NONE is zero. */
#define OP_GRADIENT(name)                                                                          \
    void name(rt_graph *graph, const graph_node *node, rt_value gradient, rt_value *of_inputs)
typedef OP_GRADIENT(op_gradient);

typedef struct op_definition {
    const char *name;
    const char *inputs[RT_MAX_INPUTS]; /* a '?' ends the name of an optional one */
    bool takes_role[RT_MAX_INPUTS];    /* the input may be a linear weight or a cache */
    bool is_fusion; /* its decomposition is in composites, which take its packed weights */
    bool (*check)(op_call *call);
    void (*decompose)(rt_graph *graph, graph_node *node); /* sets node->outputs */
    /* The decomposition gives the gradient if there is no rule, or if the rule lacks one that is
     * wanted. `wanted` has a bit for each input. */
    op_gradient *differentiate;
    bool (*rule_lacks)(const rt_graph *graph, const graph_node *node, uint32_t wanted);

    op_category category;
    void (*count)(op_tally *tally); /* NULL if the tally is right as it comes */
    /* An attention op's cost depends on the contents of two i32 vectors, its inputs OP_REACH_INPUT
     * and the next. They are given dense, and may hold anything. */
    op_reach (*reach)(const rt_step *step, const int32_t *first, const int32_t *second);
} op_definition;

enum { OP_REACH_INPUT = RT_ATTENTION_QUERY_OFFSETS };
_Static_assert(OP_REACH_INPUT == (int)RT_CACHED_SLOTS, "both kinds of attention have them there");

/* X(ID, name): RT_OP_ID is defined by op_name. */
#define OP_TABLE(X)                                                                                \
    X(COPY, copy)                                                                                  \
    X(IOTA, iota)                                                                                  \
    X(UNARY, unary)                                                                                \
    X(BINARY, binary)                                                                              \
    X(SELECT, select)                                                                              \
    X(REDUCE, reduce)                                                                              \
    X(PREFIX_SUM, prefix_sum)                                                                      \
    X(ARGSORT, argsort)                                                                            \
    X(MATMUL, matmul)                                                                              \
    X(GATHER, gather)                                                                              \
    X(SCATTER, scatter)                                                                            \
    X(RANDOM, random)                                                                              \
    X(LINEAR, linear)                                                                              \
    X(NORM, norm)                                                                                  \
    X(ROPE, rope)                                                                                  \
    X(GLU, glu)                                                                                    \
    X(SOFTMAX, softmax)                                                                            \
    X(ATTENTION, attention)                                                                        \
    X(CACHED_ATTENTION, cached_attention)                                                          \
    X(SAMPLE, sample)                                                                              \
    X(ACTIVATE, activate)                                                                          \
    X(DROPOUT, dropout)                                                                            \
    X(ACTIVATE_GRADIENT, activate_gradient)                                                        \
    X(NORM_GRADIENT, norm_gradient)                                                                \
    X(ATTENTION_GRADIENT, attention_gradient)                                                      \
    X(ACCUMULATE, accumulate)                                                                      \
    X(ADAMW, adamw)                                                                                \
    X(BIASED_ATTENTION_GRADIENT, biased_attention_gradient)                                        \
    X(LOG_PROBABILITY, log_probability)                                                            \
    X(JOIN, join)                                                                                  \
    X(GET_ROWS, get_rows)                                                                          \
    X(PAIR_UPDATE, pair_update)                                                                    \
    X(RESHAPE, reshape)                                                                            \
    X(BROADCAST, broadcast)                                                                        \
    X(TRANSPOSE, transpose)                                                                        \
    X(SLICE, slice)                                                                                \
    X(DETACH, detach)

#define OP_DECLARE(id, name) extern const op_definition op_##name;
OP_TABLE(OP_DECLARE)

#define OP_ID_LIMIT 128

/* NULL for an unknown id. */
const op_definition *op_find(rt_op op);

/* For checks. Those that return a bool return false once the graph has failed. */

static inline bool dtype_is_valid(rt_dtype dtype) { return (uint32_t)dtype <= RT_I32; }

bool op_fail(op_call *call, const char *reason);
bool op_fail_input(op_call *call, int32_t input, const char *reason);
bool op_require(op_call *call, bool condition, const char *reason);

/* Passes if the input is left out. An extent of ANY matches all. */
#define ANY (-1)
bool op_expect(op_call *call, int32_t input, rt_dtype dtype, rt_shape shape);

static inline int64_t op_extent(const op_call *call, int32_t input, int32_t axis) {
    return call->in[input].shape.extent[axis];
}

/* The stored tensor that an input looks into, or NULL. */
const rt_stored *op_stored(const op_call *call, int32_t input);

bool op_replace(op_call *call, int32_t input, rt_value value);

/* Replaces `count` inputs from `first` on with views of one shape. */
bool op_broadcast_inputs(op_call *call, int32_t first, int32_t count);

/* Sets the first result: a new dense tensor. */
bool op_yield(op_call *call, rt_dtype dtype, rt_shape shape);

/* For decompositions */

bool activation_is_valid(rt_activation activation);
rt_value activate(rt_graph *graph, rt_value x, rt_activation activation);

/* i32 1 where 0 ≤ index < limit. */
rt_value is_within(rt_graph *graph, rt_value index, int64_t limit);

/* The softmax along the last axis over the places where `visible` is not 0; zeros if there is none.
 */
rt_value masked_softmax(rt_graph *graph, rt_value scores, rt_value visible);

/* For gradients */

/* f32, in x's shape */
rt_value filled_like(rt_graph *graph, rt_value x, float number);

/* i32 start + step × (the index along the axis), in x's shape */
rt_value index_along(rt_graph *graph, rt_value x, int32_t axis, int64_t start, int64_t step);

/* x with zeros round it along the axis, so that it starts at `start` in `shape` */
rt_value padded_to(rt_graph *graph, rt_value x, int32_t axis, int64_t start, rt_shape shape);

/* Sums over the axes that a broadcast from `shape` would add or stretch. */
rt_value sum_to(rt_graph *graph, rt_value x, rt_shape shape);

/* The gradient of x [rows, width], from that of its activation, or if `gated` of its GLU. */
rt_value before_activation(rt_graph *graph, rt_value gradient, rt_value x, rt_activation activation,
                           bool gated);

#endif
