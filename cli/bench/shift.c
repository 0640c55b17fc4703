#include "shift.h"

#include "bench/quantile.h"

#include <math.h>

rt_status shift_between(const double *a, size_t a_count, const double *b, size_t b_count,
                        bool are_pairs, double confidence, shift *found, rt_error *error) {
    double *values = malloc(a_count * b_count * sizeof *values);
    if (values == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    size_t count = 0;
    for (size_t i = 0; i < a_count; i++) {
        for (size_t k = are_pairs ? i : 0; k < b_count; k++) {
            values[count++] = are_pairs ? (b[i] - a[i] + b[k] - a[k]) / 2 : b[k] - a[i];
        }
    }
    quantile_sort(values, count);

    /* The test's critical value, by the normal approximation with a correction for continuity */
    const double variance = are_pairs ? (double)count * (double)(2 * a_count + 1) / 12
                                      : (double)count * (double)(a_count + b_count + 1) / 12;
    const double outside = floor((double)count / 2 - confidence * sqrt(variance) - 0.5);
    *found = (shift){quantile_of(values, count, 0.5), -INFINITY, INFINITY};
    if (outside >= 0) {
        found->least = values[(size_t)outside];
        found->most = values[count - 1 - (size_t)outside];
    }
    free(values);
    return RT_OK;
}
