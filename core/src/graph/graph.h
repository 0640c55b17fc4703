#ifndef RT_GRAPH_GRAPH_H
#define RT_GRAPH_GRAPH_H

#include "base/support.h"
#include "rt/backend.h"
#include "rt/device.h"
#include "rt/graph.h"

/* A piece of memory that values look into: a stored tensor, or else scratch. */
typedef struct graph_storage {
    const rt_stored *stored;
    uint64_t bytes;
    int32_t version; /* counts the writes to a state */
    rt_value whole;  /* what rt_graph_stored last gave */
} graph_storage;

typedef struct graph_value {
    rt_tensor tensor; /* with no buffer, and an offset from the start of its storage */
    size_t storage;
    int32_t version; /* the storage's, when the value was made */
} graph_value;

typedef enum node_kind { NODE_INPUT, NODE_STORED, NODE_VIEW, NODE_OP } node_kind;

typedef struct graph_node {
    node_kind kind;
    rt_op op;
    rt_attributes attributes;
    rt_value inputs[RT_MAX_INPUTS];
    rt_value outputs[RT_MAX_OUTPUTS];
    rt_value recomputed_after; /* on the last node of a span: see rt_graph_recompute */
} graph_node;

/* Nodes are in the order they were added, which is an order they can run in. */
struct rt_graph {
    LIST(graph_node) nodes;
    LIST(graph_value) values; /* value v is item v − 1 */
    LIST(graph_storage) storages;
    LIST(rt_value) outputs;
    rt_device *target; /* if set, composites that it declines are expanded as they are added */
    rt_error error;
};

void graph_free(rt_graph *graph);

static inline bool graph_failed(const rt_graph *graph) { return graph->error.status != RT_OK; }

#define GRAPH_FAIL(graph, ...)                                                                     \
    (graph_failed(graph) ? (void)0 : rt_error_set(&(graph)->error, RT_ERROR_INTERNAL, __VA_ARGS__))

/* Fails the graph if `item` is NULL. It returns false once the graph has failed. */
bool graph_check_allocated(rt_graph *graph, const void *item);

bool graph_has_value(const rt_graph *graph, rt_value value);

static inline const graph_value *graph_value_of(const rt_graph *graph, rt_value value) {
    return &graph->values.items[value - 1];
}

/* An op on its way into a graph. Its check fills in the results. */
typedef struct op_call {
    rt_graph *graph;
    const struct op_definition *definition;
    graph_node node;
    rt_tensor in[RT_MAX_INPUTS];
    struct {
        rt_tensor tensor;
        int32_t shares; /* the input whose storage it views or overwrites, or −1 for new storage */
    } results[RT_MAX_OUTPUTS];
} op_call;

/* Checks and adds node->op, and sets node->outputs. */
void graph_add(rt_graph *graph, graph_node *node);

/* Asks graph->target about a checked composite. Returns false if the call should be added as it is;
 * otherwise it has added something equal, and set call->node.outputs. */
bool graph_substitute(op_call *call);

/* Rebuilds `graph` in the empty `lowered`, with only ops that `device` runs. */
void graph_lower(const rt_graph *graph, rt_device *device, rt_graph *lowered);

/* Changes to bf16 those values of a lowered graph that are only ever read rounded to it. */
void graph_narrow(rt_graph *graph);

/* A node as its backend sees it, with offsets from the start of each storage and no buffers. */
rt_step graph_step(const rt_graph *graph, const graph_node *node);

#endif
