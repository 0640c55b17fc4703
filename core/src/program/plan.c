#include "program/plan.h"

#include "device/device.h"

#include <stdlib.h>

/* Scratch memory that is in use up to and including node `last`. */
typedef struct block {
    uint64_t offset, bytes;
    size_t last;
} block;

typedef struct planner {
    plan *result;
    size_t *last_use;   /* of each storage: a node's index + 1, or 0 if nothing needs it */
    LIST(block) blocks; /* by offset */
} planner;

static size_t storage_of(const rt_graph *graph, rt_value value) {
    return graph_value_of(graph, value)->storage;
}

/* An op runs if it writes a state, or something later needs its result. */
static bool is_needed(const planner *state, const graph_node *node) {
    const rt_graph *graph = &state->result->graph;
    if (node->kind != NODE_OP || graph_value_of(graph, node->outputs[0])->tensor.bytes == 0) {
        return false;
    }
    for (int32_t i = 0; i < RT_MAX_OUTPUTS && node->outputs[i] != RT_NONE; i++) {
        const size_t storage = storage_of(graph, node->outputs[i]);
        if (state->last_use[storage] > 0 || graph->storages.items[storage].stored != NULL) {
            return true;
        }
    }
    return false;
}

static void find_last_uses(planner *state) {
    const rt_graph *graph = &state->result->graph;
    for (size_t i = 0; i < graph->outputs.count; i++) {
        state->last_use[storage_of(graph, graph->outputs.items[i])] = SIZE_MAX;
    }
    for (size_t at = graph->nodes.count; at-- > 0;) {
        const graph_node *node = &graph->nodes.items[at];
        if (!is_needed(state, node)) {
            continue;
        }
        for (int32_t i = 0; i < RT_MAX_INPUTS; i++) {
            if (node->inputs[i] != RT_NONE) {
                size_t *last = &state->last_use[storage_of(graph, node->inputs[i])];
                *last = *last > 0 ? *last : at + 1;
            }
        }
    }
}

/* A profile reads, after a run, what decided the cost of its attention. */
static void keep_reach_inputs(planner *state) {
    const rt_graph *graph = &state->result->graph;
    for (const graph_node *node = graph->nodes.items;
         node < graph->nodes.items + graph->nodes.count; node++) {
        if (is_needed(state, node) && op_find(node->op)->is_attention) {
            state->last_use[storage_of(graph, node->inputs[OP_REACH_INPUT])] = SIZE_MAX;
            state->last_use[storage_of(graph, node->inputs[OP_REACH_INPUT + 1])] = SIZE_MAX;
        }
    }
}

static void release_before(planner *state, size_t node) {
    size_t kept = 0;
    for (size_t i = 0; i < state->blocks.count; i++) {
        if (state->blocks.items[i].last >= node) {
            state->blocks.items[kept++] = state->blocks.items[i];
        }
    }
    state->blocks.count = kept;
}

/* Takes the lowest gap that fits. */
static rt_status place(planner *state, uint64_t bytes, size_t last, uint64_t *offset,
                       rt_error *error) {
    block wanted = {0, align_up(bytes, RT_ALIGNMENT), last};
    size_t at = 0;
    for (; at < state->blocks.count; at++) {
        const block *next = &state->blocks.items[at];
        if (next->offset - wanted.offset >= wanted.bytes) {
            break;
        }
        wanted.offset = next->offset + next->bytes;
    }
    if (wanted.offset > UINT64_MAX / 4 || LIST_PUSH(&state->blocks) == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    block *blocks = state->blocks.items;
    memmove(blocks + at + 1, blocks + at, (state->blocks.count - 1 - at) * sizeof *blocks);
    blocks[at] = wanted;
    *offset = wanted.offset;
    if (wanted.offset + wanted.bytes > state->result->bytes) {
        state->result->bytes = wanted.offset + wanted.bytes;
    }
    return RT_OK;
}

/* A scatter that is the last to need a whole tensor writes in its memory, and so copies nothing. */
static bool place_over_input(const planner *state, size_t at) {
    const rt_graph *graph = &state->result->graph;
    const graph_node *node = &graph->nodes.items[at];
    if (node->kind != NODE_OP || node->op != RT_OP_SCATTER) {
        return false;
    }
    const graph_value *x = graph_value_of(graph, node->inputs[0]);
    const graph_storage *old = &graph->storages.items[x->storage];
    if (old->stored != NULL || state->last_use[x->storage] != at + 1 ||
        !rt_tensor_is_dense(&x->tensor) || x->tensor.bytes != old->bytes ||
        storage_of(graph, node->inputs[1]) == x->storage ||
        storage_of(graph, node->inputs[2]) == x->storage) {
        return false;
    }
    const size_t output = storage_of(graph, node->outputs[0]);
    state->result->offsets[output] = state->result->offsets[x->storage];
    for (block *each = state->blocks.items; each < state->blocks.items + state->blocks.count;
         each++) {
        if (each->offset == state->result->offsets[output] && each->bytes > 0) {
            each->last = state->last_use[output] - 1;
        }
    }
    return true;
}

static rt_status place_outputs(planner *state, size_t at, rt_error *error) {
    const rt_graph *graph = &state->result->graph;
    const graph_node *node = &graph->nodes.items[at];
    if (place_over_input(state, at)) {
        return RT_OK;
    }
    for (int32_t i = 0; i < RT_MAX_OUTPUTS && node->outputs[i] != RT_NONE; i++) {
        const size_t index = storage_of(graph, node->outputs[i]);
        const graph_storage *storage = &graph->storages.items[index];
        const size_t last = state->last_use[index] > 0 ? state->last_use[index] - 1 : at;
        if (storage->stored == NULL) {
            RT_TRY(place(state, storage->bytes, last, &state->result->offsets[index], error));
        }
    }
    return RT_OK;
}

static rt_status place_all(planner *state, rt_device *device, rt_error *error) {
    plan *result = state->result;
    const rt_graph *graph = &result->graph;
    /* Every input is written before the first op runs. */
    for (size_t at = 0; at < graph->nodes.count; at++) {
        if (graph->nodes.items[at].kind == NODE_INPUT) {
            RT_TRY(place_outputs(state, at, error));
        }
    }
    for (size_t at = 0; at < graph->nodes.count; at++) {
        if (!is_needed(state, &graph->nodes.items[at])) {
            continue;
        }
        const size_t count = result->steps.count;
        const bool may_join = device->info.joins_steps && count > 0;
        release_before(state, may_join ? result->steps.items[count - 1].node : at);
        RT_TRY(place_outputs(state, at, error));
        plan_step *planned = LIST_PUSH(&result->steps);
        if (planned == NULL) {
            return RT_FAIL_MEMORY(error);
        }
        planned->node = at;
        const rt_step step = graph_step(graph, &graph->nodes.items[at]);
        planned->workspace_bytes = device_workspace_bytes(device, &step);
        RT_TRY(place(state, planned->workspace_bytes, at, &planned->workspace_offset, error));
    }
    return RT_OK;
}

rt_status plan_make(const rt_graph *graph, rt_device *device, plan *result, rt_error *error) {
    const rt_graph *checked = graph;
    if (!graph_failed(graph)) {
        graph_lower(graph, device, &result->graph);
        graph_narrow(&result->graph);
        checked = &result->graph;
    }
    if (graph_failed(checked)) {
        *error = checked->error;
        return error->status;
    }
    const size_t storages = result->graph.storages.count + 1;
    planner state = {.result = result, .last_use = calloc(storages, sizeof(size_t))};
    result->offsets = calloc(storages, sizeof(uint64_t));
    rt_status status;
    if (state.last_use == NULL || result->offsets == NULL) {
        status = RT_FAIL_MEMORY(error);
    } else {
        find_last_uses(&state);
        if (device->profile != NULL) {
            keep_reach_inputs(&state);
        }
        status = place_all(&state, device, error);
    }
    free(state.last_use);
    free(state.blocks.items);
    return status;
}

void plan_free(plan *result) {
    graph_free(&result->graph);
    free(result->steps.items);
    free(result->offsets);
}

rt_tensor plan_tensor(const plan *result, rt_value value, rt_buffer *scratch) {
    if (value == RT_NONE) {
        return (rt_tensor){.layout = RT_LAYOUT_ABSENT};
    }
    const graph_value *found = graph_value_of(&result->graph, value);
    const rt_stored *stored = result->graph.storages.items[found->storage].stored;
    rt_tensor tensor = found->tensor;
    tensor.buffer = stored != NULL ? stored->buffer : scratch;
    tensor.offset += stored != NULL ? stored->offset : result->offsets[found->storage];
    return tensor;
}

void plan_bind(const plan *result, const plan_step *planned, rt_buffer *scratch, rt_step *step) {
    const graph_node *node = &result->graph.nodes.items[planned->node];
    *step = (rt_step){.size = sizeof *step, .op = node->op, .attributes = node->attributes};
    for (int32_t i = 0; i < RT_MAX_INPUTS; i++) {
        step->inputs[i] = plan_tensor(result, node->inputs[i], scratch);
    }
    for (int32_t i = 0; i < RT_MAX_OUTPUTS; i++) {
        step->outputs[i] = plan_tensor(result, node->outputs[i], scratch);
    }
    step->workspace.buffer = scratch;
    step->workspace.offset = planned->workspace_offset;
    step->workspace.bytes = planned->workspace_bytes;
}
