/* Compares the state.safetensors of two runs of one step with --beta1 0, after which the
 * optimiser's means are the gradients. scripts/gpu-check runs it where there is no Python. */
#include "rt/checkpoint.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct distance {
    const char *name;
    double error, norm;
} distance;

static rt_status measure(rt_checkpoint *found, rt_checkpoint *expected, distance *tensor,
                         rt_error *error) {
    const rt_shape shape = *rt_checkpoint_shape(expected, tensor->name);
    const size_t count = (size_t)rt_shape_count(&shape);
    float *values = calloc(2 * count, sizeof *values);
    if (values == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    rt_status status = rt_checkpoint_read(expected, tensor->name, shape, values, error);
    if (status == RT_OK) {
        status = rt_checkpoint_read(found, tensor->name, shape, values + count, error);
    }
    for (size_t i = 0; i < count; i++) {
        const double right = values[i];
        tensor->error += pow((double)values[count + i] - right, 2);
        tensor->norm += right * right;
    }
    tensor->error = isnan(tensor->error) ? HUGE_VAL : sqrt(tensor->error);
    tensor->norm = sqrt(tensor->norm);
    free(values);
    return status;
}

static bool is_gradient(const distance *tensor) { return strncmp(tensor->name, "mean.", 5) == 0; }

/* Prints the worst error of the gradients, or of the weights, each against its own norm. A tensor
 * that should be 0, such as the gradient of a key's bias, is held to a thousandth of the largest
 * norm. */
static bool are_within(const distance *all, size_t count, bool gradients, double bound) {
    double least_norm = 0;
    for (size_t i = 0; i < count; i++) {
        least_norm = fmax(least_norm, is_gradient(&all[i]) == gradients ? all[i].norm / 1000 : 0);
    }
    double worst = 0;
    const char *name = "all";
    for (size_t i = 0; i < count; i++) {
        const double share = all[i].error / fmax(all[i].norm, least_norm);
        if (is_gradient(&all[i]) == gradients && share > worst) {
            worst = share;
            name = all[i].name;
        }
    }
    printf("%s err by %.3g (%s)%s", gradients ? "gradients" : "weights", worst, name,
           gradients ? ", " : "\n");
    return least_norm > 0 && worst < bound;
}

static rt_status compare(rt_checkpoint *found, rt_checkpoint *expected, double bound, bool *agree,
                         rt_error *error) {
    size_t tensors = 0;
    while (rt_checkpoint_unused(expected, tensors) != NULL) {
        tensors++;
    }
    distance *all = calloc(tensors + 1, sizeof *all);
    if (all == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    size_t count = 0;
    for (size_t i = 0; i < tensors; i++) {
        const char *name = rt_checkpoint_unused(expected, i);
        if (strncmp(name, "square.", 7) != 0) {
            all[count++].name = name;
        }
    }
    rt_status status = RT_OK;
    for (size_t i = 0; i < count && status == RT_OK; i++) {
        status = measure(found, expected, &all[i], error);
    }
    if (status == RT_OK) {
        const bool gradients_agree = are_within(all, count, true, bound);
        *agree = are_within(all, count, false, bound) && gradients_agree;
    }
    free(all);
    return status;
}

int main(int count, char **words) {
    if (count != 4) {
        fputs("Usage: compare-states FOUND.safetensors EXPECTED.safetensors BOUND\n", stderr);
        return 2;
    }
    rt_error error;
    rt_checkpoint *found = NULL;
    rt_checkpoint *expected = NULL;
    bool agree = false;
    if (rt_checkpoint_open(words[1], &found, &error) != RT_OK ||
        rt_checkpoint_open(words[2], &expected, &error) != RT_OK ||
        compare(found, expected, strtod(words[3], NULL), &agree, &error) != RT_OK) {
        fprintf(stderr, "%s\n", error.message);
    }
    rt_checkpoint_close(found);
    rt_checkpoint_close(expected);
    return agree ? 0 : 1;
}
