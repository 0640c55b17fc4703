#ifndef RT_GRAPH_GRAPH_H
#define RT_GRAPH_GRAPH_H

#include "base/support.h"
#include "rt/backend.h"
#include "rt/device.h"
#include "rt/graph.h"
#include "rt/store.h"

/* Which op may use a stored tensor. */
typedef enum stored_role {
    ROLE_ANY = RT_WEIGHT_ANY,
    ROLE_LINEAR = RT_WEIGHT_LINEAR,
    ROLE_GATED = RT_WEIGHT_GATED,
    ROLE_CACHE,
} stored_role;

struct rt_stored {
    rt_tensor tensor; /* with no buffer or offset */
    stored_role role;
    bool is_state;

    /* Set by the commit */
    rt_buffer *buffer;
    uint64_t offset;

    /* A weight's contents, until the commit: its parts in order, and a constant's own copy */
    struct source_tensor *parts;
    int32_t part_count;
    float *copy;

    struct rt_stored *next;
};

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

struct op_call;

/* Nodes are in the order they were added, which is an order they can run in. */
struct rt_graph {
    LIST(graph_node) nodes;
    LIST(graph_value) values; /* value v is item v − 1 */
    LIST(graph_storage) storages;
    LIST(rt_value) outputs;

    /* Set while a graph is lowered for a device. `substitute` is offered each checked composite. It
     * returns false to have it added as it is, or else adds an equivalent and sets its outputs. */
    rt_device *target;
    bool (*substitute)(struct op_call *call);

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

/* A node as its backend sees it, with offsets from the start of each storage and no buffers. */
rt_step graph_step(const rt_graph *graph, const graph_node *node);

#endif
