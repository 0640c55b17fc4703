#ifndef RT_CHECK_TIMING_H
#define RT_CHECK_TIMING_H

#include "rt/rt.h"

/* Times the op on the checker's device, at a size that a model would use. */
void time_op(rt_op op, rt_precision precision, rt_check *result);

#endif
