/* The operands of a linear op, as the backend rounds them.
 *
 * How it quantises is the backend's choice, so those are read back from it, by a product with the
 * identity, and held to the limits of rt/op.h. Any other product must then agree with them in f64.
 */
#ifndef RT_CHECK_ROUNDING_H
#define RT_CHECK_ROUNDING_H

#include "check/reference.h"

/* Both take and give [rows, inputs]. */
double *rounded_inputs(const float *x, int64_t rows, int64_t inputs, rt_precision precision);
double *rounded_weights(const float *weight, int64_t rows, int64_t inputs, rt_precision precision);

#endif
