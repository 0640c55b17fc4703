/* Building a graph. */
#include "graph/definition.h"
#include "rt/ops.h"

#include <stdlib.h>

void graph_free(rt_graph *graph) {
    free(graph->nodes.items);
    free(graph->values.items);
    free(graph->storages.items);
    free(graph->outputs.items);
}

bool graph_check_allocated(rt_graph *graph, const void *item) {
    if (item == NULL && !graph_failed(graph)) {
        rt_error_set(&graph->error, RT_ERROR_MEMORY, "out of memory");
    }
    return !graph_failed(graph);
}

static size_t add_storage(rt_graph *graph, const rt_stored *stored, uint64_t bytes) {
    graph_storage *storage = LIST_PUSH(&graph->storages);
    if (graph_check_allocated(graph, storage)) {
        *storage = (graph_storage){.stored = stored, .bytes = bytes};
    }
    return graph->storages.count - 1;
}

static rt_value add_value(rt_graph *graph, const rt_tensor *tensor, size_t storage) {
    graph_value *value = LIST_PUSH(&graph->values);
    if (!graph_check_allocated(graph, value)) {
        return RT_NONE;
    }
    *value = (graph_value){*tensor, storage, graph->storages.items[storage].version};
    return (rt_value)graph->values.count;
}

static rt_value add_node(rt_graph *graph, const graph_node *node) {
    graph_node *place = LIST_PUSH(&graph->nodes);
    if (!graph_check_allocated(graph, place)) {
        return RT_NONE;
    }
    *place = *node;
    return node->outputs[0];
}

bool graph_has_value(const rt_graph *graph, rt_value value) {
    return value > 0 && (size_t)value <= graph->values.count;
}

/* What is wrong with using the value now, or NULL. */
static const char *fault_of(const rt_graph *graph, rt_value value) {
    if (!graph_has_value(graph, value)) {
        return "is missing";
    }
    const graph_value *found = graph_value_of(graph, value);
    const bool is_stale = found->version != graph->storages.items[found->storage].version;
    return is_stale ? "is a state from before its last write" : NULL;
}

rt_value rt_graph_input(rt_graph *graph, rt_dtype dtype, rt_shape shape) {
    if (!shape_is_valid(&shape) || !dtype_is_valid(dtype)) {
        GRAPH_FAIL(graph, "a graph input has a bad shape or type");
    }
    if (graph_failed(graph)) {
        return RT_NONE;
    }
    const rt_tensor tensor = tensor_dense(dtype, shape);
    const rt_value value = add_value(graph, &tensor, add_storage(graph, NULL, tensor.bytes));
    return add_node(graph, &(graph_node){.kind = NODE_INPUT, .outputs = {value}});
}

rt_value rt_graph_stored(rt_graph *graph, const rt_stored *stored) {
    if (stored == NULL || graph_failed(graph)) {
        return RT_NONE;
    }
    size_t storage = 0;
    while (storage < graph->storages.count && graph->storages.items[storage].stored != stored) {
        storage++;
    }
    if (storage == graph->storages.count) {
        add_storage(graph, stored, stored->tensor.bytes);
    }
    if (graph_failed(graph)) {
        return RT_NONE;
    }
    rt_value *whole = &graph->storages.items[storage].whole;
    if (fault_of(graph, *whole) != NULL) {
        *whole = add_value(graph, &stored->tensor, storage);
        add_node(graph, &(graph_node){.kind = NODE_STORED, .outputs = {*whole}});
    }
    return *whole;
}

void rt_graph_output(rt_graph *graph, rt_value value) {
    if (fault_of(graph, value) != NULL) {
        GRAPH_FAIL(graph, "a graph output %s", fault_of(graph, value));
        return;
    }
    const graph_value *found = graph_value_of(graph, value);
    if (!rt_tensor_is_dense(&found->tensor) ||
        graph->storages.items[found->storage].stored != NULL) {
        value = rt_copy(graph, value, found->tensor.dtype);
    }
    rt_value *place = LIST_PUSH(&graph->outputs);
    if (graph_check_allocated(graph, place)) {
        *place = value;
    }
}

static bool gather_inputs(op_call *call) {
    const op_definition *definition = call->definition;
    for (int32_t i = 0; i < RT_MAX_INPUTS; i++) {
        const rt_value value = call->node.inputs[i];
        const char *name = definition->inputs[i];
        if (value == RT_NONE && (name == NULL || strchr(name, '?') != NULL)) {
            continue;
        }
        if (name == NULL) {
            return op_fail(call, "too many inputs");
        }
        if (fault_of(call->graph, value) != NULL) {
            return op_fail_input(call, i, fault_of(call->graph, value));
        }
        call->in[i] = graph_value_of(call->graph, value)->tensor;
        const rt_stored *stored = op_stored(call, i);
        /* Roles are checked in a model's graph, whatever the backend, but not while lowering it. */
        if (stored != NULL && stored->role != ROLE_ANY && !definition->takes_role[i] &&
            call->graph->target == NULL) {
            return op_fail_input(call, i, "was stored for another use");
        }
    }
    return true;
}

static void commit(op_call *call) {
    rt_graph *graph = call->graph;
    for (int32_t i = 0; i < RT_MAX_OUTPUTS && !graph_failed(graph); i++) {
        const rt_tensor *tensor = &call->results[i].tensor;
        const int32_t shares = call->results[i].shares;
        if (tensor->layout == RT_LAYOUT_ABSENT) {
            break;
        }
        const size_t storage = shares < 0
                                   ? add_storage(graph, NULL, tensor->bytes)
                                   : graph_value_of(graph, call->node.inputs[shares])->storage;
        if (shares >= 0 && call->node.kind == NODE_OP) {
            graph->storages.items[storage].version++;
        }
        call->node.outputs[i] = add_value(graph, tensor, storage);
    }
    add_node(graph, &call->node);
}

void graph_add(rt_graph *graph, graph_node *node) {
    memset(node->outputs, 0, sizeof node->outputs);
    op_call call = {.graph = graph, .definition = op_find(node->op), .node = *node};
    if (call.definition == NULL) {
        GRAPH_FAIL(graph, "unknown op %d", (int)node->op);
        return;
    }
    call.node.kind = node->op >= RT_OP_RESHAPE ? NODE_VIEW : NODE_OP;
    if (graph_failed(graph) || !gather_inputs(&call) || !call.definition->check(&call)) {
        return;
    }
    if (graph->target == NULL || call.definition->decompose == NULL || !graph->substitute(&call)) {
        commit(&call);
    }
    if (!graph_failed(graph)) {
        memcpy(node->outputs, call.node.outputs, sizeof node->outputs);
    }
}

rt_value rt_graph_add(rt_graph *graph, rt_op op, const rt_value *inputs, int32_t count,
                      const rt_attributes *attributes) {
    if (count < 0 || count > RT_MAX_INPUTS) {
        GRAPH_FAIL(graph, "an op takes at most %d inputs", RT_MAX_INPUTS);
        return RT_NONE;
    }
    graph_node node = {.op = op, .attributes = *attributes};
    for (int32_t i = 0; i < count; i++) {
        node.inputs[i] = inputs[i];
    }
    graph_add(graph, &node);
    return node.outputs[0];
}

rt_step graph_step(const rt_graph *graph, const graph_node *node) {
    rt_step step = {.size = sizeof step, .op = node->op, .attributes = node->attributes};
    for (int32_t i = 0; i < RT_MAX_INPUTS; i++) {
        if (node->inputs[i] != RT_NONE) {
            step.inputs[i] = graph_value_of(graph, node->inputs[i])->tensor;
        }
    }
    for (int32_t i = 0; i < RT_MAX_OUTPUTS && node->outputs[i] != RT_NONE; i++) {
        step.outputs[i] = graph_value_of(graph, node->outputs[i])->tensor;
    }
    return step;
}

rt_shape rt_graph_shape(const rt_graph *graph, rt_value value) {
    return graph_has_value(graph, value) ? graph_value_of(graph, value)->tensor.shape
                                         : (rt_shape){0, {1, 1, 1, 1, 1, 1}};
}

rt_dtype rt_graph_dtype(const rt_graph *graph, rt_value value) {
    return graph_has_value(graph, value) ? graph_value_of(graph, value)->tensor.dtype : RT_F32;
}

double rt_graph_linear_weights(const rt_graph *graph) {
    double count = 0;
    for (size_t i = 0; !graph_failed(graph) && i < graph->nodes.count; i++) {
        const graph_node *node = &graph->nodes.items[i];
        if (node->kind == NODE_OP && node->op == RT_OP_LINEAR) {
            const rt_shape shape = rt_graph_shape(graph, node->inputs[RT_LINEAR_WEIGHT]);
            count += (double)rt_shape_count(&shape);
        }
    }
    return count;
}
