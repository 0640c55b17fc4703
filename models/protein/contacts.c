/* ESM-2's contact head. With A a head's attention among the residues, r the row sums of A + Aᵀ, and
 * w the head's weight, the logit is the bias plus Σ w (A + Aᵀ − r rᵀ / Σ r). Half of that sum is
 * kept, a few heads at a time, so memory does not grow with the number of heads or layers. */
#include "forward.h"

#include "rt/ops.h"

#include <math.h>

enum { MOST_SCORES = 1 << 22 };

/* query and key: [heads, tokens, size]; weights: [heads] */
static rt_value half_sum(rt_graph *graph, rt_value query, rt_value key, rt_value weights) {
    const int64_t heads = rt_extent(graph, query, 0);
    const int64_t tokens = rt_extent(graph, query, 1);
    const int64_t length = tokens - 2;
    rt_value maps =
        rt_matmul(graph, rt_slice(graph, query, 1, 1, length), rt_transpose(graph, key, 1, 2));
    maps = rt_softmax(graph, rt_reshape(graph, maps, RT_SHAPE(heads * length, tokens)));
    const rt_value among =
        rt_slice(graph, rt_reshape(graph, maps, RT_SHAPE(heads, length, tokens)), 2, 1, length);

    const rt_value ones = RT_ADD_OP(
        graph, RT_OP_IOTA, (.iota = {RT_F32, RT_SHAPE(heads, 1, length), 0, 1, 0}), RT_NONE);
    const rt_value down = rt_reshape(graph, rt_matmul(graph, ones, among), RT_SHAPE(heads, length));
    const rt_value along =
        rt_reshape(graph, rt_reduce(graph, RT_BINARY_ADD, among), RT_SHAPE(heads, length));
    const rt_value sums = rt_add(graph, along, down);
    const rt_value total = rt_reduce(graph, RT_BINARY_ADD, sums);
    const rt_value shares =
        rt_divide(graph, rt_column(graph, weights), rt_add(graph, total, total));
    const rt_value correction =
        rt_matmul(graph, rt_transpose(graph, rt_multiply(graph, sums, shares), 0, 1), sums);

    rt_value weighted = rt_matmul(graph, rt_reshape(graph, weights, RT_SHAPE(1, heads)),
                                  rt_reshape(graph, maps, RT_SHAPE(heads, length * tokens)));
    weighted = rt_slice(graph, rt_reshape(graph, weighted, RT_SHAPE(length, tokens)), 1, 1, length);
    return rt_subtract(graph, weighted, correction);
}

rt_value contacts_add_layer(rt_graph *graph, const rt_network *network, int64_t layer,
                            rt_value query, rt_value key, rt_value sum) {
    const dimensions *size = &network->size;
    const int64_t tokens = rt_extent(graph, query, 0);
    const int64_t at_once = 1 + MOST_SCORES / (tokens * tokens);
    const rt_value weights = rt_reshape(graph, rt_graph_stored(graph, network->contact.weight),
                                        RT_SHAPE(size->layers * size->heads));
    query = rt_multiply(graph, query, rt_float(graph, 1 / sqrtf((float)size->head_size)));
    query = rt_transpose(graph, query, 0, 1);
    key = rt_transpose(graph, key, 0, 1);
    for (int64_t head = 0; head < size->heads; head += at_once) {
        const int64_t count = at_once < size->heads - head ? at_once : size->heads - head;
        const rt_value term = half_sum(
            graph, rt_slice(graph, query, 0, head, count), rt_slice(graph, key, 0, head, count),
            rt_slice(graph, weights, 0, layer * size->heads + head, count));
        sum = sum != RT_NONE ? rt_add(graph, sum, term) : term;
    }
    return sum;
}

rt_value contacts_conclude(rt_graph *graph, const rt_network *network, rt_value sum) {
    const rt_value one = rt_float(graph, 1);
    rt_value logits = rt_add(graph, sum, rt_transpose(graph, sum, 0, 1));
    logits = rt_add(graph, logits, rt_graph_stored(graph, network->contact.bias));
    const rt_value odds_against =
        rt_unary(graph, RT_UNARY_EXP, rt_unary(graph, RT_UNARY_NEGATE, logits));
    return rt_divide(graph, one, rt_add(graph, one, odds_against));
}
