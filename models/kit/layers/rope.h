/* Tables for the rope and cached attention ops. Making them on the host gives every backend the
 * same sines. Angles are rounded to f32 as PyTorch rounds them. */
#ifndef RT_KIT_ROPE_H
#define RT_KIT_ROPE_H

#include "rt/store.h"

/* Channel pair j turns by base^(−2j / head_size) for each position. */
void rope_frequencies(int64_t head_size, float base, float *frequencies);

/* Fills rows [first, end) of a table. */
void rope_fill(const float *frequencies, int64_t head_size, int64_t first, int64_t end,
               float *table);

/* Declares a whole table. */
rt_status rope_table(rt_store *store, int64_t positions, int64_t head_size, float base,
                     const rt_stored **table, rt_error *error);

#endif
