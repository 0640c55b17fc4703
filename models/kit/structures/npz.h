/* Arrays of numbers from NumPy's .npz files. Nothing is unpickled. */
#ifndef RT_KIT_NPZ_H
#define RT_KIT_NPZ_H

#include "rt/status.h"
#include "rt/tensor.h"

#include <stdbool.h>

/* Reads the array `name`, which must have `shape`, of rank 1 or 2, into `values`. A
 * NaN gives 0. If the file has no such array, *found is false. */
rt_status npz_read(const char *path, const char *name, rt_shape shape, float *values, bool *found,
                   rt_error *error);

#endif
