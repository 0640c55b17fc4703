/* How far one set of samples lies above another, by ranks. Nothing is assumed of the noise's shape,
 * and a few wild samples move nothing. */
#ifndef RT_CLI_SHIFT_H
#define RT_CLI_SHIFT_H

#include "rt/status.h"

#include <stdbool.h>

/* The ends are infinite if there are too few samples for the confidence. */
typedef struct shift {
    double estimate, least, most;
} shift;

/* Two-sided points of the normal distribution */
#define CONFIDENCE_95 1.959964
#define CONFIDENCE_99_9 3.290527

/* The Hodges–Lehmann estimate of b − a, with the interval of Wilcoxon's signed-rank test for pairs,
 * or else of the Mann–Whitney test. Pairs need equal counts, and no count may be 0. */
rt_status shift_between(const double *a, size_t a_count, const double *b, size_t b_count,
                        bool are_pairs, double confidence, shift *found, rt_error *error);

#endif
