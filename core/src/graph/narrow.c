/* A value that every reader rounds to bf16 can be written as bf16 in the first place. That halves
 * its traffic and spares the backend a pass to round it. */
#include "device/device.h"

#include <stdlib.h>

/* USE_ROUGH: some reader does not round it, but rounds what it makes of it. */
typedef enum storage_use { USE_UNKNOWN, USE_ROUGH, USE_WIDE, USE_NARROW } storage_use;

static bool rounds_input(const rt_graph *graph, const graph_node *node, int32_t input) {
    if (node->op == RT_OP_LINEAR) {
        const rt_dtype weight = rt_graph_dtype(graph, node->inputs[RT_LINEAR_WEIGHT]);
        return input == RT_LINEAR_X &&
               (weight == RT_BF16 || (weight != RT_F32 && graph->target->info.widens_inputs));
    }
    return node->op == RT_OP_ATTENTION && input <= RT_ATTENTION_VALUE &&
           node->attributes.attention.precision == RT_PRECISION_BF16;
}

static storage_use use_by(const rt_graph *graph, const graph_node *node, int32_t input,
                          storage_use result) {
    if (rounds_input(graph, node, input)) {
        return USE_UNKNOWN;
    }
    const bool is_rough = node->op == RT_OP_CACHED_ATTENTION
                              ? input <= RT_CACHED_VALUE &&
                                    rt_graph_dtype(graph, node->inputs[RT_CACHED_CACHE]) != RT_F32
                              : (node->op == RT_OP_NORM || node->op == RT_OP_ROPE) && input == 0 &&
                                    result == USE_NARROW;
    return is_rough && graph->target->info.widens_inputs ? USE_ROUGH : USE_WIDE;
}

/* The residual stream stays f32. */
static bool may_be_rough(const rt_graph *graph, const graph_node *node) {
    return node->op == RT_OP_NORM ||
           (node->op == RT_OP_LINEAR && node->inputs[RT_LINEAR_RESIDUAL] == RT_NONE &&
            rounds_input(graph, node, RT_LINEAR_X));
}

static bool can_write_narrow(const rt_graph *graph, const graph_node *node) {
    if (op_find(node->op)->decompose == NULL || rt_graph_dtype(graph, node->outputs[0]) != RT_F32) {
        return false;
    }
    const rt_step step = graph_step(graph, node);
    return device_narrows(graph->target, &step);
}

/* Going backwards, a storage's readers all come before its writer. */
static void find_uses(const rt_graph *graph, storage_use *uses) {
    for (size_t i = 0; i < graph->outputs.count; i++) {
        uses[graph_value_of(graph, graph->outputs.items[i])->storage] = USE_WIDE;
    }
    for (size_t at = graph->nodes.count; at-- > 0;) {
        const graph_node *node = &graph->nodes.items[at];
        if (node->kind != NODE_OP) {
            continue;
        }
        storage_use *result = &uses[graph_value_of(graph, node->outputs[0])->storage];
        if ((*result == USE_UNKNOWN || (*result == USE_ROUGH && may_be_rough(graph, node))) &&
            can_write_narrow(graph, node)) {
            *result = USE_NARROW;
        }
        for (int32_t i = 0; i < RT_MAX_INPUTS; i++) {
            if (node->inputs[i] != RT_NONE) {
                storage_use *use = &uses[graph_value_of(graph, node->inputs[i])->storage];
                const storage_use own = use_by(graph, node, i, *result);
                *use = own > *use ? own : *use;
            }
        }
    }
}

void graph_narrow(rt_graph *graph) {
    if (graph_failed(graph)) {
        return;
    }
    storage_use *uses = calloc(graph->storages.count + 1, sizeof *uses);
    if (uses == NULL) {
        rt_error_set(&graph->error, RT_ERROR_MEMORY, "out of memory");
        return;
    }
    find_uses(graph, uses);
    for (size_t i = 0; i < graph->values.count; i++) {
        graph_value *value = &graph->values.items[i];
        if (uses[value->storage] == USE_NARROW) {
            value->tensor.dtype = RT_BF16;
            value->tensor.offset /= 2;
            value->tensor.bytes /= 2;
        }
    }
    for (size_t i = 0; i < graph->storages.count; i++) {
        graph->storages.items[i].bytes /= uses[i] == USE_NARROW ? 2 : 1;
    }
    free(uses);
}
