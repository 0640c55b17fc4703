#ifndef RT_COMMON_ROPE_H
#define RT_COMMON_ROPE_H

#include "rt/store.h"

/* Declares the table for the rope and cached attention ops: channel pair j turns by
 * position × base^(−2j / head_size). The angle is rounded to f32 as PyTorch rounds it. Making the
 * table on the host gives every backend the same sines. */
rt_status rope_table(rt_store *store, int64_t positions, int64_t head_size, float base,
                     const rt_stored **table, rt_error *error);

#endif
