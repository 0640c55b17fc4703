/* Medians and quartiles, for the library's reports and the program's comparisons. */
#ifndef RT_BENCH_QUANTILE_H
#define RT_BENCH_QUANTILE_H

#include <stdlib.h>

static inline int quantile_order(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static inline void quantile_sort(double *values, size_t count) {
    qsort(values, count, sizeof *values, quantile_order);
}

/* Of one or more sorted values, by linear interpolation. */
static inline double quantile_of(const double *sorted, size_t count, double share) {
    const double place = share * (double)(count - 1);
    const size_t below = (size_t)place;
    return below + 1 == count
               ? sorted[below]
               : sorted[below] + (place - (double)below) * (sorted[below + 1] - sorted[below]);
}

#endif
