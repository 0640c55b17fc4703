#ifndef RT_PLUGINS_LAYOUTS_H
#define RT_PLUGINS_LAYOUTS_H

#include "rt/backend.h"

/* Only the first axis may have a stride of its own, and rows must not overlap. */
bool is_rows(const rt_tensor *tensor);

/* Whether it is a matrix that is not rows, and then its transpose, which may be. */
bool is_transposed(const rt_tensor *tensor);
rt_tensor as_rows(const rt_tensor *tensor);

/* Whether each strided input is rows, or else integers, and kernels can count its rows and columns
 * in 32 bits. */
bool has_row_inputs(const rt_step *step);

#endif
