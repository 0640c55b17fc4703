/* Reverse-mode gradients: a walk back over the nodes, which adds more nodes to the same graph.
 *
 * An op with no rule of its own is added again as its decomposition, and a span that is marked for
 * recomputation as a copy. The walk then goes back over those new nodes in place of the old.
 *
 * The gradients of a value's slices wait until the walk reaches the value. Slices that cover it, as
 * query, key and value do, are then joined, where each would else be padded and added. */
#include "ops/ops.h"

#include <stdlib.h>

typedef struct value_note {
    bool varies;       /* it depends on a value whose gradient is wanted */
    rt_value gradient; /* the sum so far */
    rt_value copy;     /* once it has been recomputed; that holds the gradient from then on */
    size_t last_slice; /* of those that wait; 0 for none */
} value_note;

typedef struct slice_note {
    int32_t axis;
    int64_t start, end;
    rt_value gradient; /* RT_NONE once it has been added */
    size_t earlier;    /* the same value's slice before it */
} slice_note;

typedef struct walk {
    rt_graph *graph;
    LIST(slice_note) slices; /* slice n is item n − 1 */
    LIST(value_note) notes;  /* by value, from RT_NONE on */
} walk;

static value_note *note_of(const walk *at, rt_value value) { return &at->notes.items[value]; }

static rt_value latest(const walk *at, rt_value value) {
    while (note_of(at, value)->copy != RT_NONE) {
        value = note_of(at, value)->copy;
    }
    return value;
}

/* Gives every value a note. It returns false once the graph has failed. */
static bool extend_notes(walk *at) {
    while (at->notes.count <= at->graph->values.count &&
           graph_check_allocated(at->graph, LIST_PUSH(&at->notes))) {
    }
    return !graph_failed(at->graph);
}

/* The output that is a state, written in place, or RT_NONE. */
static rt_value state_written(const rt_graph *graph, const graph_node *node) {
    for (int32_t i = 0; i < RT_MAX_OUTPUTS && node->outputs[i] != RT_NONE; i++) {
        const size_t storage = graph_value_of(graph, node->outputs[i])->storage;
        if (node->kind == NODE_OP && graph->storages.items[storage].stored != NULL) {
            return node->outputs[i];
        }
    }
    return RT_NONE;
}

static bool was_written_from_what_varies(const walk *at, rt_value stored) {
    const graph_value *value_info = graph_value_of(at->graph, stored);
    for (rt_value earlier = 1; value_info->version > 0 && earlier < stored; earlier++) {
        if (note_of(at, earlier)->varies &&
            graph_value_of(at->graph, earlier)->storage == value_info->storage) {
            return true;
        }
    }
    return false;
}

static void find_what_varies(walk *at, size_t first) {
    for (size_t index = first; extend_notes(at) && index < at->graph->nodes.count; index++) {
        const graph_node *node = &at->graph->nodes.items[index];
        bool varies =
            node->kind == NODE_STORED && was_written_from_what_varies(at, node->outputs[0]);
        for (int32_t i = 0; i < RT_MAX_INPUTS; i++) {
            varies = varies || note_of(at, node->inputs[i])->varies;
        }
        for (int32_t i = 0; i < RT_MAX_OUTPUTS && node->outputs[i] != RT_NONE; i++) {
            note_of(at, node->outputs[i])->varies |=
                varies && rt_graph_dtype(at->graph, node->outputs[i]) != RT_I32;
        }
    }
}

static void contribute(const walk *at, rt_value value, rt_value gradient) {
    value_note *note = note_of(at, value);
    if (note->varies && gradient != RT_NONE) {
        /* A rule's constants have one axis, which a value with none would gain. */
        if (rt_graph_shape(at->graph, value).rank == 0) {
            gradient = rt_reshape(at->graph, gradient, rt_graph_shape(at->graph, value));
        }
        note->gradient =
            note->gradient == RT_NONE ? gradient : rt_add(at->graph, note->gradient, gradient);
    }
}

static void note_slice(walk *at, const graph_node *node, rt_value gradient) {
    value_note *whole = note_of(at, node->inputs[0]);
    const int64_t start = node->attributes.view.start;
    slice_note *slice = LIST_PUSH(&at->slices);
    if (graph_check_allocated(at->graph, slice)) {
        *slice = (slice_note){node->attributes.view.axis, start,
                              start + node->attributes.view.count, gradient, whole->last_slice};
        whole->last_slice = at->slices.count;
    }
}

/* A waiting slice, not empty, that starts there; or NULL */
static slice_note *slice_at(const walk *at, rt_value value, int32_t axis, int64_t start) {
    for (size_t n = note_of(at, value)->last_slice; n > 0; n = at->slices.items[n - 1].earlier) {
        slice_note *each = &at->slices.items[n - 1];
        if (each->gradient != RT_NONE && each->axis == axis && each->start == start &&
            each->end > start) {
            return each;
        }
    }
    return NULL;
}

/* Takes waiting slices that cover the value along the axis, if there are such. */
static bool join_slices(const walk *at, rt_value value, int32_t axis) {
    enum { MOST_PARTS = 64 };
    slice_note *found[MOST_PARTS];
    rt_value parts[MOST_PARTS];
    int32_t count = 0;
    for (int64_t start = 0; start < rt_extent(at->graph, value, axis);
         start = found[count++]->end) {
        if (count == MOST_PARTS || (found[count] = slice_at(at, value, axis, start)) == NULL) {
            return false;
        }
    }
    for (int32_t i = 0; i < count; i++) {
        parts[i] = found[i]->gradient;
        found[i]->gradient = RT_NONE;
    }
    contribute(at, value, rt_join(at->graph, parts, count, axis));
    return count > 0;
}

/* Once nothing more can be contributed */
static rt_value whole_gradient(const walk *at, rt_value value) {
    value_note *note = note_of(at, value);
    const rt_shape shape = rt_graph_shape(at->graph, value);
    for (int32_t axis = 0; note->last_slice > 0 && axis < shape.rank; axis++) {
        while (join_slices(at, value, axis)) {
        }
    }
    while (note->last_slice > 0) {
        const slice_note *each = &at->slices.items[note->last_slice - 1];
        if (each->gradient != RT_NONE) {
            contribute(at, value,
                       padded_to(at->graph, each->gradient, each->axis, each->start, shape));
        }
        note->last_slice = each->earlier;
    }
    return note->gradient;
}

static void hand_over(const walk *at, rt_value original, rt_value copy) {
    value_note *old = note_of(at, original);
    note_of(at, copy)->varies |= old->varies;
    note_of(at, copy)->last_slice = old->last_slice;
    contribute(at, copy, old->gradient);
    *old = (value_note){.varies = old->varies, .copy = copy};
}

/* Copies the span that ends with node `last`, and returns its first node. */
static size_t copy_span(walk *at, size_t last) {
    rt_graph *graph = at->graph;
    const rt_value before = graph->nodes.items[last].recomputed_after;
    size_t first = last;
    while (first > 0 && graph->nodes.items[first - 1].outputs[0] > before) {
        first--;
    }
    for (size_t index = first; index <= last && !graph_failed(graph); index++) {
        graph_node node = graph->nodes.items[index];
        const graph_node original = node;
        if ((node.kind == NODE_OP || node.kind == NODE_VIEW) &&
            state_written(graph, &node) == RT_NONE) {
            for (int32_t i = 0; i < RT_MAX_INPUTS; i++) {
                node.inputs[i] = latest(at, node.inputs[i]);
            }
            node.recomputed_after = RT_NONE;
            graph_add(graph, &node);
            for (int32_t i = 0;
                 i < RT_MAX_OUTPUTS && node.outputs[i] != RT_NONE && extend_notes(at); i++) {
                hand_over(at, original.outputs[i], node.outputs[i]);
            }
        }
    }
    return first;
}

/* It recurses only into a decomposition or a copy that it has just added, so it ends. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void walk_back(walk *at, size_t first) {
    rt_graph *graph = at->graph;
    find_what_varies(at, first);
    for (size_t index = graph->nodes.count; index-- > first && !graph_failed(graph);) {
        graph_node node = graph->nodes.items[index];
        const size_t end = graph->nodes.count;
        if (node.recomputed_after != RT_NONE) {
            index = copy_span(at, index);
            walk_back(at, end);
            continue;
        }
        rt_value gradients[RT_MAX_OUTPUTS];
        uint32_t wanted = 0;
        bool is_reached = false;
        for (int32_t i = 0; i < RT_MAX_OUTPUTS; i++) {
            gradients[i] = whole_gradient(at, node.outputs[i]);
            is_reached = is_reached || gradients[i] != RT_NONE;
        }
        for (int32_t i = 0; i < RT_MAX_INPUTS; i++) {
            wanted |= (uint32_t)note_of(at, node.inputs[i])->varies << i;
        }
        if (!is_reached || wanted == 0 || state_written(graph, &node) != RT_NONE) {
            continue;
        }
        const op_definition *definition = op_find(node.op);
        if (node.op == RT_OP_SLICE) {
            note_slice(at, &node, gradients[0]);
        } else if (definition->differentiate != NULL &&
                   (definition->rule_lacks == NULL ||
                    !definition->rule_lacks(graph, &node, wanted))) {
            rt_value of_inputs[RT_MAX_INPUTS] = {RT_NONE};
            definition->differentiate(graph, &node, gradients[0], of_inputs);
            for (int32_t i = 0; i < RT_MAX_INPUTS; i++) {
                contribute(at, node.inputs[i], of_inputs[i]);
            }
        } else if (definition->decompose != NULL) {
            definition->decompose(graph, &node);
            find_what_varies(at, end);
            for (int32_t i = 0; i < RT_MAX_OUTPUTS && !graph_failed(graph); i++) {
                contribute(at, node.outputs[i], gradients[i]);
            }
            walk_back(at, end);
        }
    }
}

/* A gradient cannot pass a write to a state, so this is an error rather than a silent zero. */
static void refuse_written_states(const walk *at, size_t count) {
    for (size_t index = 0; index < count && !graph_failed(at->graph); index++) {
        const graph_node *node = &at->graph->nodes.items[index];
        const bool is_barrier = node->kind == NODE_STORED
                                    ? was_written_from_what_varies(at, node->outputs[0])
                                    : state_written(at->graph, node) != RT_NONE;
        for (int32_t i = 0; is_barrier && i < RT_MAX_OUTPUTS; i++) {
            if (note_of(at, node->outputs[i])->gradient != RT_NONE) {
                GRAPH_FAIL(at->graph, "no gradient goes back through a write to a state");
            }
        }
    }
}

static bool has_gradient(rt_graph *graph, rt_value value) {
    if (!graph_has_value(graph, value) || rt_graph_dtype(graph, value) == RT_I32) {
        GRAPH_FAIL(graph, "a gradient needs a loss and variables that are real numbers");
    }
    return !graph_failed(graph);
}

void rt_graph_gradients(rt_graph *graph, rt_value loss, const rt_value *variables, int32_t count,
                        rt_value *gradients) {
    walk at = {.graph = graph};
    const size_t nodes = graph->nodes.count;
    size_t first = nodes; /* nothing before the first variable matters */
    for (int32_t i = 0; i < count && has_gradient(graph, variables[i]) && extend_notes(&at); i++) {
        note_of(&at, variables[i])->varies = true;
        while (first > 0 && graph->nodes.items[first - 1].outputs[0] >= variables[i]) {
            first--;
        }
    }
    if (has_gradient(graph, loss) && extend_notes(&at)) {
        note_of(&at, loss)->gradient = filled_like(graph, loss, 1);
        walk_back(&at, first);
        refuse_written_states(&at, nodes);
    }
    for (int32_t i = 0; i < count; i++) {
        const rt_value found =
            graph_failed(graph) ? RT_NONE : whole_gradient(&at, latest(&at, variables[i]));
        gradients[i] = found != RT_NONE ? found : filled_like(graph, variables[i], 0);
    }
    free(at.notes.items);
    free(at.slices.items);
}

void rt_graph_recompute(rt_graph *graph, rt_value after, rt_value last) {
    if (!graph_has_value(graph, after) || !graph_has_value(graph, last) || after >= last) {
        GRAPH_FAIL(graph, "a span to recompute must end after it starts");
        return;
    }
    size_t index = graph->nodes.count - 1;
    while (graph->nodes.items[index].outputs[0] > last) {
        index--;
    }
    graph->nodes.items[index].recomputed_after = after;
}
