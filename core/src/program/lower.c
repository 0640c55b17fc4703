/* Lowering: a graph becomes one that a given device can run. */
#include "device/device.h"
#include "program/plan.h"
#include "rt/ops.h"

#include <stdlib.h>

static bool is_loose(const rt_tensor *tensor) {
    return tensor->layout == RT_LAYOUT_STRIDED && !rt_tensor_is_dense(tensor);
}

static bool is_accepted(const op_call *call, bool with_dense_inputs) {
    rt_step step = {.size = sizeof step, .op = call->node.op, .attributes = call->node.attributes};
    for (int32_t i = 0; i < RT_MAX_INPUTS; i++) {
        const rt_tensor *in = &call->in[i];
        step.inputs[i] =
            with_dense_inputs && is_loose(in) ? tensor_dense(in->dtype, in->shape) : *in;
    }
    for (int32_t i = 0; i < RT_MAX_OUTPUTS; i++) {
        step.outputs[i] = call->results[i].tensor;
    }
    return device_accepts(call->graph->target, &step);
}

static void expand(op_call *call) {
    rt_graph *graph = call->graph;
    for (int32_t i = 0; i < RT_MAX_INPUTS; i++) {
        if (call->in[i].layout == RT_LAYOUT_BACKEND && !call->definition->is_fusion) {
            op_fail_input(call, i,
                          "is in the backend's own layout, yet the backend declines the op");
            return;
        }
    }
    if (!call->definition->is_fusion) {
        device_report_expansion(graph->target, call->node.op, call->definition->name);
    }
    call->definition->decompose(graph, &call->node);
    /* Later views count on the strides that the check promised. */
    for (int32_t i = 0; i < RT_MAX_OUTPUTS && !graph_failed(graph); i++) {
        const rt_value result = call->node.outputs[i];
        if (result != RT_NONE && is_loose(&graph_value_of(graph, result)->tensor)) {
            call->node.outputs[i] = rt_copy(graph, result, rt_graph_dtype(graph, result));
        }
    }
}

/* A profile reads them after the run, which may have written a state by then. */
static void copy_stored_reach_inputs(op_call *call) {
    for (int32_t i = OP_REACH_INPUT; i <= OP_REACH_INPUT + 1; i++) {
        if (op_stored(call, i) != NULL) {
            op_replace(call, i, rt_copy(call->graph, call->node.inputs[i], RT_I32));
        }
    }
}

static bool substitute(op_call *call) {
    if (call->graph->target->profile != NULL && call->definition->is_attention) {
        copy_stored_reach_inputs(call);
    }
    if (is_accepted(call, false)) {
        return false;
    }
    if (!is_accepted(call, true)) {
        expand(call);
        return true;
    }
    for (int32_t i = 0; i < RT_MAX_INPUTS; i++) {
        if (is_loose(&call->in[i])) {
            op_replace(call, i, rt_copy(call->graph, call->node.inputs[i], call->in[i].dtype));
        }
    }
    return false;
}

/* Builders make the same small constant, table or rounded weight again and again, and each would be
 * a step. Lowering keeps the first. It leaves alone what depends on an input, since a recomputed
 * block is repeated on purpose. */

typedef struct value_note {
    rt_value lowered;
    rt_value first; /* the first value that equals it; RT_NONE if it is never shared */
    /* A list of the shared nodes whose first input is this value. Each link is an index + 1. */
    size_t last_reader, earlier_reader;
} value_note;

static bool may_be_shared(const rt_graph *graph, const value_note *notes, const graph_node *node) {
    enum { MOST_BYTES = 1 << 20 };
    for (int32_t i = 0; i < RT_MAX_INPUTS; i++) {
        if (node->inputs[i] != RT_NONE && notes[node->inputs[i]].first == RT_NONE) {
            return false;
        }
    }
    return node->kind == NODE_VIEW ||
           (node->kind == NODE_OP && node->op <= RT_OP_SELECT &&
            graph_value_of(graph, node->outputs[0])->tensor.bytes <= MOST_BYTES);
}

static bool are_equal(const rt_graph *graph, const value_note *notes, const graph_node *a,
                      const graph_node *b) {
    const rt_tensor *x = &graph_value_of(graph, a->outputs[0])->tensor;
    const rt_tensor *y = &graph_value_of(graph, b->outputs[0])->tensor;
    bool are_alike = a->op == b->op && x->dtype == y->dtype && x->offset == y->offset &&
                     rt_shape_equal(&x->shape, &y->shape);
    for (int32_t axis = 0; are_alike && axis < x->shape.rank; axis++) {
        are_alike = x->stride[axis] == y->stride[axis];
    }
    for (int32_t i = 0; are_alike && i < RT_MAX_INPUTS; i++) {
        are_alike = notes[a->inputs[i]].first == notes[b->inputs[i]].first;
    }
    const rt_attributes *p = &a->attributes;
    const rt_attributes *q = &b->attributes;
    return are_alike && (a->op != RT_OP_UNARY || p->unary == q->unary) &&
           (a->op != RT_OP_BINARY || p->binary == q->binary) &&
           (a->op != RT_OP_IOTA ||
            (p->iota.axis == q->iota.axis && p->iota.start == q->iota.start &&
             p->iota.step == q->iota.step));
}

/* If an earlier node equals this one, it stands in. Otherwise this one is noted for later ones. */
static bool share(const rt_graph *graph, value_note *notes, size_t at) {
    const graph_node *node = &graph->nodes.items[at];
    value_note *note = &notes[node->outputs[0]];
    if (!may_be_shared(graph, notes, node)) {
        note->first = node->kind == NODE_STORED ? node->outputs[0] : RT_NONE;
        return false;
    }
    value_note *input = &notes[notes[node->inputs[0]].first];
    for (size_t link = input->last_reader; link > 0;) {
        const graph_node *other = &graph->nodes.items[link - 1];
        const value_note *found = &notes[other->outputs[0]];
        if (are_equal(graph, notes, node, other)) {
            *note = (value_note){.lowered = found->lowered, .first = found->first};
            return true;
        }
        link = found->earlier_reader;
    }
    *note = (value_note){.first = node->outputs[0], .earlier_reader = input->last_reader};
    input->last_reader = at + 1;
    return false;
}

static void lower_node(const rt_graph *graph, value_note *notes, const graph_node *node,
                       rt_graph *lowered) {
    const graph_value *first = graph_value_of(graph, node->outputs[0]);
    graph_node copy = *node;
    copy.recomputed_after = RT_NONE;
    if (node->kind == NODE_INPUT) {
        copy.outputs[0] = rt_graph_input(lowered, first->tensor.dtype, first->tensor.shape);
    } else if (node->kind == NODE_STORED) {
        copy.outputs[0] = rt_graph_stored(lowered, graph->storages.items[first->storage].stored);
    } else {
        for (int32_t i = 0; i < RT_MAX_INPUTS; i++) {
            copy.inputs[i] = notes[node->inputs[i]].lowered;
        }
        graph_add(lowered, &copy);
    }
    for (int32_t i = 0; i < RT_MAX_OUTPUTS && node->outputs[i] != RT_NONE; i++) {
        notes[node->outputs[i]].lowered = copy.outputs[i];
    }
}

void graph_lower(const rt_graph *graph, rt_device *device, rt_graph *lowered) {
    value_note *notes = calloc(graph->values.count + 1, sizeof *notes);
    if (notes == NULL) {
        rt_error_set(&lowered->error, RT_ERROR_MEMORY, "out of memory");
        return;
    }
    lowered->target = device;
    lowered->substitute = substitute;
    for (size_t at = 0; at < graph->nodes.count; at++) {
        if (!share(graph, notes, at)) {
            lower_node(graph, notes, &graph->nodes.items[at], lowered);
        }
    }
    for (size_t i = 0; i < graph->outputs.count; i++) {
        rt_graph_output(lowered, notes[graph->outputs.items[i]].lowered);
    }
    free(notes);
}
