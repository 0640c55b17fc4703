/* A table of whole numbers: one a line, or each with its count or share.
 *
 * Columns are parted by a comma, a semicolon, tabs or spaces. Blank lines, '#' comments and titles
 * are passed over. With no header, the first column has the numbers and any second one the counts.
 * A header may name them in any order, among others.
 */
#ifndef RT_COMMON_HISTOGRAM_H
#define RT_COMMON_HISTOGRAM_H

#include "rt/status.h"

#include <stdint.h>

/* Adds each number's weight to weights[number], which has most + 1 places. A number outside
 * [1, most] is an error unless its weight is 0. `what` names the numbers, as in "length". */
rt_status histogram_read(const char *path, const char *what, int64_t most, double *weights,
                         rt_error *error);

#endif
