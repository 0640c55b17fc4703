#include "ops/ops.h"

#include <math.h>

/* Along a broadcast axis there is only one. */
static double distinct_elements(const rt_tensor *tensor) {
    double count = tensor->layout != RT_LAYOUT_ABSENT;
    for (int32_t axis = 0; axis < tensor->shape.rank; axis++) {
        const int64_t extent = tensor->shape.extent[axis];
        count *= tensor->stride[axis] == 0 && extent > 1 ? 1 : (double)extent;
    }
    return count;
}

double op_bytes_of_some(const rt_tensor *tensor, double count) {
    const double all = distinct_elements(tensor);
    const double each = rt_dtype_is_quantised(tensor->dtype) ? (double)tensor->bytes / all
                                                             : (double)rt_dtype_size(tensor->dtype);
    return each * fmin(count, all);
}

rt_precision op_precision_of(const rt_tensor *weight) {
    static const rt_precision precisions[] = {[RT_BF16] = RT_PRECISION_BF16,
                                              [RT_Q8] = RT_PRECISION_INT8,
                                              [RT_Q4] = RT_PRECISION_INT4,
                                              [RT_R8] = RT_PRECISION_INT8};
    return precisions[weight->dtype];
}

op_cost op_cost_of(const op_use *use, const op_reach *reach) {
    const rt_step *step = &use->step;
    const op_definition *definition = op_find(step->op);
    op_tally tally = {.use = use, .in = step->inputs, .reach = reach};
    for (int32_t i = 0; i < RT_MAX_INPUTS; i++) {
        tally.read[i] = op_bytes_of_some(&step->inputs[i], INFINITY);
    }
    for (int32_t i = 0; i < RT_MAX_OUTPUTS; i++) {
        tally.written[i] = op_bytes_of_some(&step->outputs[i], INFINITY);
    }
    if (definition->category == OP_ELEMENTWISE) {
        tally.flops = distinct_elements(&step->outputs[0]);
        for (int32_t i = 0; i < RT_MAX_INPUTS; i++) {
            tally.flops = fmax(tally.flops, distinct_elements(&step->inputs[i]));
        }
    }
    if (definition->count != NULL) {
        definition->count(&tally);
    }

    op_cost cost = {definition->category, tally.precision, tally.flops, {0}};
    for (int32_t i = 0; i < RT_MAX_INPUTS; i++) {
        cost.bytes[use->inputs[i]] += tally.read[i];
    }
    for (int32_t i = 0; i < RT_MAX_OUTPUTS; i++) {
        cost.bytes[use->outputs[i]] += tally.written[i];
    }
    return cost;
}
