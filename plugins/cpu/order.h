/* Ranks a row of numbers, largest first, without allocating. */
#ifndef RT_CPU_ORDER_H
#define RT_CPU_ORDER_H

#include <stdint.h>

/* Afterwards the low half of ranked[r] is the index of rank r. Ties keep their order; NaN is last.
 */
void order_descending(const float *values, int64_t stride, int64_t count, uint64_t *ranked);

#endif
